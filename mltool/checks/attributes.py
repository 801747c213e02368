"""The rule `nan`, for the numbers and tensors that nodes have as attributes."""

from __future__ import annotations

import math
from collections.abc import Iterator

from mltool.arrays.tensor import Tensor
from mltool.checks.elements import first_where
from mltool.checks.findings import Finding
from mltool.errors import ModelError
from mltool.model.attributes import Attribute
from mltool.model.graph import Node
from mltool.model.model import Model
from mltool.support.lazy import np

# In these a NaN stands for a missing value, or parts two lists.
_MAY_BE_NAN = {
    *("replaced_value_float", "membership_values", "mask_value"),
    *("keys_floats", "keys_tensor", "values_floats", "values_tensor", "default_float", "default_tensor"),
}


def attribute_findings(model: Model, errors: list[ModelError]) -> Iterator[Finding]:
    for node in model.nodes:
        if node.kind != "op":
            continue
        for key, value in node.attributes.items():
            try:
                index = None if key in _MAY_BE_NAN else _first_nan(_in_use(node, key, value))
            except ModelError as error:
                errors.append(error.at(model.path))
                continue
            if index is not None:
                cause = f"has NaN in its attribute {key}"
                place = f", first at {list(index)}" if index else ""
                yield Finding(model.path, "nan", "error", node.name, f"{cause}{place} ({node.op})", cause, index)


def _in_use(node: Node, key: str, value: Attribute) -> Attribute:
    """A tree's leaves have a place for a threshold, which nothing reads."""
    modes = node.attributes.get("nodes_modes") if key == "nodes_values" else None
    if isinstance(modes, tuple) and isinstance(value, tuple) and len(modes) == len(value):
        return tuple(None if mode == "LEAF" else threshold for mode, threshold in zip(modes, value, strict=True))
    return value


def _first_nan(value: Attribute) -> tuple[int, ...] | None:
    if isinstance(value, float):
        return () if math.isnan(value) else None
    if isinstance(value, Tensor):
        return first_where(value, np.isnan) if value.dtype.is_inexact else None
    for position, item in enumerate(value if isinstance(value, tuple) else ()):
        if (inner := _first_nan(item)) is not None:
            return (position, *inner)
    return None
