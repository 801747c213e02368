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

# In these a NaN stands for a missing value, or separates two lists.
_MAY_BE_NAN = {
    *("replaced_value_float", "membership_values", "mask_value"),
    *("keys_floats", "keys_tensor", "values_floats", "values_tensor", "default_float", "default_tensor"),
}


def attribute_findings(model: Model, errors: list[ModelError]) -> Iterator[Finding]:
    for node in model.nodes:
        if node.kind != "op":
            continue
        for key, value in node.attributes.items():
            if key in _MAY_BE_NAN:
                continue
            try:
                index = _first_nan(_in_use(node, key, value))
            except ModelError as error:
                errors.append(error.at(model.path))
                continue
            if index is not None:
                yield _finding(model, node, key, index)


def _finding(model: Model, node: Node, key: str, index: tuple[int, ...]) -> Finding:
    cause = f"has NaN in its attribute {key}"
    message = cause
    if index:
        message += f", first at {list(index)}"
    return Finding(model.path, "nan", "error", node.name, f"{message} ({node.op})", cause, index)


def _in_use(node: Node, key: str, value: Attribute) -> Attribute:
    """A tree's leaves have a place for a threshold, which nothing reads."""
    if key != "nodes_values":
        return value
    modes = node.attributes.get("nodes_modes")
    if isinstance(modes, tuple) and isinstance(value, tuple) and len(modes) == len(value):
        return tuple(None if mode == "LEAF" else threshold for mode, threshold in zip(modes, value, strict=True))
    return value


def _first_nan(value: Attribute) -> tuple[int, ...] | None:
    """Its index, which is () for a single number."""
    if isinstance(value, float) and math.isnan(value):
        return ()
    if isinstance(value, Tensor) and value.dtype.is_inexact:
        return first_where(value, np.isnan)
    if isinstance(value, tuple):
        for position, item in enumerate(value):
            inner = _first_nan(item)
            if inner is not None:
                return (position, *inner)
    return None
