"""How much of a weight its claims stand for.

A mask says which elements of a formula are needed. It has the length 1 along each axis on which it does not vary.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from mltool.arrays.dtypes import DType
from mltool.arrays.tensor import Tensor
from mltool.compare.claims import Claim
from mltool.formulas.arithmetic import Multiplied
from mltool.formulas.expr import Expr, Stored
from mltool.formulas.moves import Joined, Reshaped, Sliced, Taken, Transposed
from mltool.support.lazy import Array, np
from mltool.weights.inventory import Weight


def counts_as_parameters(dtype: DType, elements: int, is_variable: bool, is_quantized: bool = False) -> bool:
    """Whether a tensor counts in "N parameters verified". It needs no look at the graph, which would be slow."""
    is_packed = dtype.kind == "int" and dtype.bits <= 32 and is_variable
    holds_reals = dtype.is_inexact or is_quantized or is_packed
    return holds_reals and (elements > 1 or is_variable)


def covered_elements(weight: Weight, claims: Sequence[Claim]) -> int:
    exprs = [claim.form.expr for claim in claims]
    masks = [mask for expr in exprs for mask in _masks_of(weight.constant, expr, _all_of(expr))]
    if not masks or not weight.elements:
        return 0
    if any(mask.all() for mask in masks):
        return weight.elements
    union: Array = functools.reduce(np.logical_or, masks)
    return int(np.count_nonzero(union)) * (weight.elements // union.size)


def _all_of(expr: Expr) -> Array:
    return np.ones((1,) * len(expr.shape), bool)


def _masks_of(constant: Tensor, expr: Expr, mask: Array) -> Iterator[Array]:
    """One for each place where the constant stands in the formula."""
    if isinstance(expr, Stored) and expr.constant is constant:
        yield mask
    if expr.operands and mask.any():
        for operand, needed in zip(expr.operands, _of_operands(expr, mask), strict=True):
            yield from _masks_of(constant, operand, needed)


def _of_operands(expr: Expr, mask: Array) -> list[Array]:
    """From the elements that are needed of a result to those that are needed of each operand."""
    match expr:
        case Transposed():
            return [mask.transpose(np.argsort(expr.order))]
        case Reshaped():
            if mask.all():
                return [_all_of(expr.inner)]
            return [np.broadcast_to(mask, expr.shape).reshape(expr.inner.shape)]
        case Sliced():
            for axis, (extent, size) in enumerate(zip(expr.selection, expr.inner.shape, strict=True)):
                if extent != range(size):
                    mask = _scattered(mask, axis, extent, size)
            return [mask]
        case Taken():
            return [_scattered(mask, expr.axis, expr.indices, expr.inner.shape[expr.axis])]
        case Joined() if mask.shape[expr.axis] > 1:
            return np.split(mask, np.cumsum([part.shape[expr.axis] for part in expr.operands])[:-1], expr.axis)
        case Multiplied():
            return [np.any(mask, axis=1, keepdims=True), np.any(mask, axis=0, keepdims=True)]
    return [_before_broadcast(mask, operand) for operand in expr.operands]


def _scattered(mask: Array, axis: int, positions: Sequence[int], size: int) -> Array:
    rows = np.moveaxis(mask, axis, 0)
    result = np.zeros((size, *rows.shape[1:]), bool)
    np.logical_or.at(result, np.asarray(positions, np.int64), rows)
    return np.moveaxis(result, 0, axis)


def _before_broadcast(mask: Array, operand: Expr) -> Array:
    added = mask.ndim - len(operand.shape)
    own = np.asarray(np.any(mask, axis=tuple(range(added))))
    return np.asarray(np.any(own, axis=tuple(at for at, size in enumerate(operand.shape) if size == 1), keepdims=True))
