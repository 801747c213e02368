"""Which of a constant's names says where in the model it belongs."""

from __future__ import annotations

from mltool.arrays.tensor import Tensor
from mltool.model.graph import Constant
from mltool.model.semantics import scope_of


def placed_name(tensor: Tensor) -> str:
    """The first alias that has a scope. Many TF2 variables are all called `Variable`, and only their paths differ."""
    if isinstance(tensor, Constant) and tensor.layer:
        return tensor.name  # Its alias is the name of the decoded weight, which has another dtype and shape.
    for alias in tensor.aliases:
        if scope_of(alias):
            return alias
    for alias in reversed(tensor.aliases):
        if tensor.name.startswith(f"{alias}/"):
            return alias  # The path of an object, to which a checkpoint's key adds a fixed ending.
    return tensor.name
