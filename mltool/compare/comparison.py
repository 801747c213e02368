"""Comparing every element of two tensors under one layout."""

from __future__ import annotations

import dataclasses
import functools
import operator
from dataclasses import dataclass

from mltool import progress
from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import Quantization
from mltool.arrays.tensor import Tensor
from mltool.compare.layouts import Layout, unmoved
from mltool.compare.measures import Element, Measures, measures_of
from mltool.compare.operands import Operand
from mltool.compare.pieces import Piece, visit
from mltool.compare.rounding import Bound, explained_error
from mltool.compare.tolerance import Gaps, Tolerance, gaps
from mltool.lazy import Array, np
from mltool.tensors.plots import HeatMap
from mltool.tensors.statistics import holds_only_zeros

_INFINITY_BITS = {dtypes.FLOAT16: 0x7C00, dtypes.BFLOAT16: 0x7F80}
_IDENTICAL = Measures()


@dataclass(frozen=True)
class Comparison:
    expected: Operand
    actual: Operand
    layout: Layout
    tolerance: Tolerance
    measures: Measures
    same_scales: bool  # Both sides have one quantization, which then explains no error.

    @property
    def passes(self) -> bool:
        return not self.measures.mismatches


def are_comparable(expected: DType, actual: DType) -> bool:
    return expected == actual or bool(expected.bits and actual.bits)


def compare(expected: Operand, actual: Operand, layout: Layout, tolerance: Tolerance) -> Comparison:
    same_scales = not expected.is_folded and _same_quantization(expected.quantization, actual.quantization, layout)
    is_plain = same_scales or (expected.dtype == actual.dtype and not _needs_axes(expected, actual))
    if is_plain and are_identical(expected.tensor, actual.tensor, layout, nan_equal=tolerance.nan_equal):
        return Comparison(expected, actual, layout, tolerance, _IDENTICAL, same_scales)
    bound = None if is_plain else explained_error(expected, actual)
    measures = _measure(expected, actual, layout, tolerance, bound)
    # No rounding explains that a whole tensor became zero. An integer bias may: its step is not its own choice.
    keeps_precision = actual.quantization and actual.dtype.bits >= 32
    became_zero = measures.expected_norm and not measures.actual_norm
    if bound and became_zero and not keeps_precision and not expected.term_sizes:
        measures = _measure(expected, actual, layout, tolerance, None)
    return Comparison(expected, actual, layout, tolerance, measures, same_scales)


def _same_quantization(left: Quantization | None, right: Quantization | None, layout: Layout) -> bool:
    if left is None or right is None or left.codes.dtype != right.codes.dtype:
        return False
    if left.scale.elements > 1 and (left.blocks != right.blocks or layout.is_transposed or layout.is_reshaped):
        return False
    return _same_numbers(left.scale, right.scale) and _same_numbers(left.zero_point, right.zero_point)


def _same_numbers(left: Tensor | None, right: Tensor | None) -> bool:
    """None is a zero point of 0."""
    if left is None or right is None:
        given = left or right
        return given is None or holds_only_zeros(given)
    same_kind = left.elements == right.elements and left.dtype == right.dtype
    return same_kind and are_identical(left, right, unmoved(left.shape, right.shape), nan_equal=True)


class _Differs(Exception):
    pass


def are_identical(expected: Tensor, actual: Tensor, layout: Layout, *, nan_equal: bool) -> bool:
    """Whether two tensors of one dtype are equal and free of NaN. That needs no arithmetic, and stops early."""
    if expected.storage.encoded and actual.storage.encoded and layout.keeps_order and nan_equal:
        left, right = expected.encoded_bytes(), actual.encoded_bytes()
        return are_identical(left, right, unmoved(left.shape, right.shape), nan_equal=True)
    infinity = _INFINITY_BITS.get(expected.dtype)

    def require_equal(piece: Piece) -> None:
        left, right = piece.expected.values.transpose(piece.order), piece.actual.values
        if infinity:  # numpy has no fast == for these.
            left, right = left.view(np.uint16), right.view(np.uint16)
            if (right & 0x7FFF).max(initial=0) > infinity:
                raise _Differs
        if not (left == right).all():
            raise _Differs

    try:
        for _ in visit(expected, actual, layout, require_equal, needs_axes=False):
            pass
    except _Differs:
        return False
    return True


def _needs_axes(expected: Operand, actual: Operand) -> bool:
    return bool(expected.quantization or actual.quantization or expected.is_folded)


def _gaps(
    piece: Piece, expected: Operand, actual: Operand, tolerance: Tolerance, bound: Bound | None
) -> tuple[Array, Array, Gaps]:
    left, right = expected.numbers(piece.expected).transposed(piece.order), actual.numbers(piece.actual)
    left = left._replace(values=np.ascontiguousarray(left.values))
    allowed = None if bound is None else np.broadcast_to(bound(left, right), right.values.shape).reshape(-1)
    e, a = left.values.reshape(-1), right.values.reshape(-1)
    return e, a, gaps(e, a, tolerance, _steps_of(expected, actual), allowed)


def _steps_of(expected: Operand, actual: Operand) -> DType:
    """The type whose ULPs a tolerance counts: the narrower float."""
    types = [
        dtypes.FLOAT32 if side.quantization or side.dtype.kind == "block" else side.dtype for side in (actual, expected)
    ]
    return min((dtype for dtype in types if dtype.is_inexact), key=lambda dtype: dtype.bits, default=types[0])


def _measure(expected: Operand, actual: Operand, layout: Layout, tolerance: Tolerance, bound: Bound | None) -> Measures:
    def first(piece: Piece, mask: Array, e: Array, a: Array) -> Element | None:
        if not mask.any():
            return None
        index, position = piece.first_of(mask)
        return Element(position, e[index : index + 1].tolist()[0], a[index : index + 1].tolist()[0])

    def of_numbers(piece: Piece) -> Measures:
        e, a, found = _gaps(piece, expected, actual, tolerance, bound)
        return measures_of(found, first(piece, found.beyond, e, a), piece.repeat)

    def of_bytes(piece: Piece) -> Measures:
        e, a = piece.expected.values.transpose(piece.order).reshape(-1), piece.actual.values.reshape(-1)
        count = int(np.count_nonzero(mask := e != a)) * piece.repeat
        return Measures(count, count, first=first(piece, mask, e, a))

    work = of_numbers if expected.dtype.bits else of_bytes
    results = visit(expected.tensor, actual.tensor, layout, work, needs_axes=_needs_axes(expected, actual))
    total: Measures = functools.reduce(operator.add, results)
    return total if total.unequal else dataclasses.replace(total, cosine=1.0)


def error_map(comparison: Comparison) -> HeatMap:
    """Where in the expected tensor the errors lie. If some are mismatches, only those are shown."""
    expected, actual = comparison.expected, comparison.actual
    result, bound = HeatMap(expected.tensor.shape), explained_error(expected, actual)

    def cells(piece: Piece) -> Array:
        found = _gaps(piece, expected, actual, comparison.tolerance, bound)[2]
        sizes = np.where(found.unequal & (found.sizes == 0), np.inf, found.sizes)
        return result.cells_of(
            piece.positions(), sizes if comparison.passes else np.where(found.beyond, sizes, 0), piece.repeat
        )

    progress.listener().expect(expected.tensor.storage.stored_bytes)
    for part in visit(
        expected.tensor, actual.tensor, comparison.layout, cells, needs_axes=_needs_axes(expected, actual)
    ):
        result.add(part)
    return result
