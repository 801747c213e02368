"""ONNX ops that compute shapes, indices and masks from small constants. They are worked out at once, with numpy.

No formula could show them, so they are not applied to weights: the result would no longer say where it came from.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from mltool.arrays import dtypes
from mltool.arrays.tensor import Tensor, tensor_of
from mltool.formats.computations import Computation, Inputs, setting
from mltool.formulas.expr import Expr, FormulaError, Stored
from mltool.model.graph import Constant, Value
from mltool.support.lazy import Array, np

_LARGEST = 1 << 20


def _require_small(elements: float) -> None:
    if not elements <= _LARGEST:
        raise FormulaError("too large to be worked out at once")


def holds_no_weight(expr: Expr) -> bool:
    stored = (leaf for leaf in expr.leaves() if isinstance(leaf.constant, Constant))
    return not any(leaf.elements > 1 and (leaf.dtype.is_inexact or leaf.quantization) for leaf in stored)


def at_once(function: Callable[..., Any]) -> Computation:
    """`function` gets the value that is wanted, and an array or None for each input."""

    def compute(value: Value, inputs: Inputs) -> Expr:
        given = [each for each in inputs if each is not None]
        if not all(map(holds_no_weight, given)):
            raise FormulaError("not followed")
        _require_small(max(each.elements for each in given))
        with np.errstate(all="ignore"):
            arrays = [None if each is None else _array(each) for each in inputs]
            return Stored(tensor_of(value.name, function(value, *arrays)))

    return compute


def _array(expr: Expr) -> Array:
    """Formulas compute in float64, also with integers."""
    if all(leaf.dtype.kind == "int" for leaf in expr.leaves()):
        return expr.array().astype(np.int64)
    return expr.array()


def _each_element(name: str) -> Computation:
    def apply(_: Value, *arrays: Array) -> Any:
        _require_small(math.prod(np.broadcast_shapes(*(each.shape for each in arrays))))
        function = getattr(np, name)
        if name in ("minimum", "maximum"):  # ONNX's take any number of inputs, and numpy's two.
            return functools.reduce(function, arrays)
        return function(*arrays)

    return at_once(apply)


def _filled(value: Value, shape: Array) -> Array:
    _require_small(math.prod(shape.tolist()))
    fill = setting(value, "value")
    if isinstance(fill, Tensor):
        return np.full(shape.tolist(), fill.numpy().reshape(()))
    return np.full(shape.tolist(), np.float32(0))


def _range(_: Value, start: Array, stop: Array, step: Array) -> Array:
    _require_small((stop.item() - start.item()) / step.item())
    return np.arange(start.item(), stop.item(), step.item())


def cast(value: Value, data: Array) -> Array:
    target = dtypes.BY_NAME[str(setting(value, "to"))]
    if target is dtypes.BOOL:
        return data.astype(bool)
    return data.astype(np.int64).astype(target.numpy).astype(np.int64)  # A narrow type keeps only the low bits.


def quotient(_: Value, left: Array, right: Array) -> Array:
    """Of integers, towards zero."""
    _require_small(math.prod(np.broadcast_shapes(left.shape, right.shape)))
    return np.trunc(left / right).astype(np.int64)


_OF_NUMPY = {
    "Equal": "equal",
    "Less": "less",
    "Greater": "greater",
    "LessOrEqual": "less_equal",
    "GreaterOrEqual": "greater_equal",
    "Not": "logical_not",
    "And": "logical_and",
    "Or": "logical_or",
    "Where": "where",
    "Min": "minimum",
    "Max": "maximum",
    "Floor": "floor",
    "Ceil": "ceil",
}

INDEX_ARITHMETIC: dict[str, Computation] = {
    **{op: _each_element(name) for op, name in _OF_NUMPY.items()},
    "ConstantOfShape": at_once(_filled),
    "Range": at_once(_range),
}
