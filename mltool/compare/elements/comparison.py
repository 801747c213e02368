"""Comparing every element of two formulas of one shape."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import Quantization
from mltool.arrays.tensor import Tensor
from mltool.compare.elements import small_floats, sums
from mltool.compare.elements.block_errors import BLOCK_TYPES, blocked
from mltool.compare.elements.block_passes import measures_in_blocks
from mltool.compare.elements.casts import measures_if_nearest
from mltool.compare.elements.equality import are_identical
from mltool.compare.elements.layer_rounding import have_equal_scales
from mltool.compare.elements.measures import Element, Measures, measures_of
from mltool.compare.elements.pieces import Piece, Result, balanced_tile, flat_tensor, piece_at, visit
from mltool.compare.elements.ranges import is_filled_with
from mltool.compare.elements.rounding import MASKING, Rounding, quantization_of
from mltool.compare.elements.tolerance import Gaps, Tolerance, gaps
from mltool.formulas.expr import Expr, Stored, dtype_of
from mltool.support import progress
from mltool.support.lazy import Array, np

SAMPLE = 2048
_IDENTICAL = Measures()
_NEXT_TO_NOTHING = 0.75  # A relative L2 error that leaves less than half of a tensor's energy.


class Comparison(NamedTuple):
    """The outcome of comparing every element. `rounding` holds the two sides, and says what was allowed for."""

    rounding: Rounding
    tolerance: Tolerance
    measures: Measures
    same_scales: bool  # Both sides have one quantization, which then explains no error.

    @property
    def expected(self) -> Expr:
        return self.rounding.expected

    @property
    def actual(self) -> Expr:
        return self.rounding.actual

    @property
    def passes(self) -> bool:
        return not self.measures.mismatches


def are_comparable(expected: DType, actual: DType) -> bool:
    return expected == actual or bool(expected.bits and actual.bits)


def compare(rounding: Rounding, tolerance: Tolerance) -> Comparison:
    expected, actual = rounding.expected, rounding.actual
    same_scales = False
    if isinstance(expected, Stored) and isinstance(actual, Stored) and not expected.is_computed:
        same_scales = _same_quantization(expected.quantization, actual.quantization, tolerance.nan_equal)
        if same_scales and are_identical(Stored(expected.tensor), Stored(actual.tensor), tolerance.nan_equal):
            return Comparison(rounding, tolerance, _IDENTICAL, same_scales)
    is_plain = dtype_of(expected) == dtype_of(actual) and not (expected.is_computed or rounding.is_quantized)
    if is_plain:
        measures = _measure_plain(rounding, tolerance)
    else:
        measures = _measure(rounding, tolerance)
    if not measures.differs:
        return Comparison(rounding, tolerance, measures, same_scales)
    # Each element may be within its bound while the whole tensor is too far off. It is then judged with no such bounds.
    if _keeps_next_to_nothing(rounding, measures):
        rounding = dataclasses.replace(rounding, arithmetic_only=True)
        with progress.unreported():
            measures = _measure(rounding, tolerance)
    elif _fails_only_as_a_whole(rounding, measures):
        with progress.unreported():
            measures = _measure(dataclasses.replace(rounding, arithmetic_only=True), tolerance)
    holds_reals = dtype_of(expected).is_inexact or rounding.is_quantized or expected.is_computed
    if holds_reals and measures.mismatches and 0 < measures.rel_l2 <= tolerance.rel_l2:
        measures = dataclasses.replace(measures, mismatches=0, first=None)
    return Comparison(rounding, tolerance, measures, same_scales)


def _fails_only_as_a_whole(rounding: Rounding, measures: Measures) -> bool:
    """Every block and row is within what its block type explains, but the tensor is not."""
    blocks = blocked(rounding)
    if blocks is None or measures.mismatches:
        return False
    return not blocks.explains(measures, rounding.actual.elements)


def _keeps_next_to_nothing(rounding: Rounding, measures: Measures) -> bool:
    """A result that is all zeros, or has lost most of the tensor, is never excused as rounding.

    The exception is `has_imposed_step`. An int32 bias has its input's scale times its kernel's,
    so it may rightly round to 0.
    """
    if rounding.has_imposed_step or not measures.expected_norm or not (rounding.cast_type or rounding.is_quantized):
        return False
    if not measures.actual_norm:
        return True
    if rounding.cast_type is dtypes.FLOAT16 or measures.max_abs > MASKING / 2:
        return False  # Tiny values were raised to the floor, or a mask was lowered.
    return measures.rel_l2 >= _NEXT_TO_NOTHING


def _same_quantization(left: Quantization | None, right: Quantization | None, nan_equal: bool) -> bool:
    if left is None or right is None or left.codes.dtype != right.codes.dtype:
        return False
    if left.scale.elements > 1 and left.blocks != right.blocks:
        return False
    if left.palette != right.palette or bool(left.groups) != bool(right.groups):
        return False
    if not _same_numbers(left.groups, right.groups):
        return False
    if not _same_numbers(left.zero_point, right.zero_point):
        return False
    if left.layout and right.layout and nan_equal and left.scale.elements == right.scale.elements:
        # A layer with a NaN among its scales still equals itself.
        return have_equal_scales(left, right)
    return _same_numbers(left.scale, right.scale)


def _same_numbers(left: Tensor | None, right: Tensor | None) -> bool:
    """None is a zero point of 0."""
    if left is None or right is None:
        given = left or right
        return given is None or is_filled_with(Stored(given), 0)
    with progress.unreported():
        same_kind = left.elements == right.elements and left.dtype == right.dtype
        return same_kind and are_identical(Stored(left), Stored(right), True)


def visit_both(rounding: Rounding, work: Callable[[Piece], Result]) -> Iterator[Result]:
    """In pieces that `gaps_in` can judge."""
    blocks = blocked(rounding)
    sides = [rounding.expected, rounding.actual]
    if blocks:
        return visit(sides, work, rows_along=blocks.axis)
    return visit(sides, work)


def gaps_in(piece: Piece, rounding: Rounding, tolerance: Tolerance) -> tuple[Array, Array, Gaps]:
    """The flat values of both sides, and how they differ."""
    left, right = (side._replace(values=np.asarray(side.values, order="C")) for side in piece.sides)
    bound = None
    if blocks := blocked(rounding):
        bound = blocks.bound(left.values, right.values).reshape(-1)
    elif rounding.explains_any:
        bound = np.broadcast_to(rounding(left, right), right.values.shape).reshape(-1)
    e, a = left.values.reshape(-1), right.values.reshape(-1)
    steps_of = dtypes.FLOAT32  # It only matters where ULPs are counted.
    if tolerance.ulps:
        steps_of = _steps_of(rounding)
    return e, a, gaps(e, a, tolerance, steps_of, bound)


def _steps_of(rounding: Rounding) -> DType:
    """The type whose ULPs a tolerance counts: the narrower float."""
    types = [_dtype_of_values(side) for side in (rounding.actual, rounding.expected)]
    return min((dtype for dtype in types if dtype.is_inexact), key=lambda dtype: dtype.bits, default=types[0])


def _dtype_of_values(side: Expr) -> DType:
    if quantization_of(side) or dtype_of(side).kind == "block":
        return dtypes.FLOAT32
    return dtype_of(side)


def _measure_plain(rounding: Rounding, tolerance: Tolerance) -> Measures:
    """Both sides have one dtype, and neither is computed or quantized. So they may well be identical."""
    left, right = flat_tensor(rounding.expected), flat_tensor(rounding.actual)
    if tolerance.is_exact and left and right and small_floats.are_small_floats(left, right):
        measures = small_floats.measures_at_once(left, right)
        if measures is not None:
            return measures
    if are_identical(rounding.expected, rounding.actual, tolerance.nan_equal):
        return _IDENTICAL
    return _measure(rounding, tolerance)


def _measure(rounding: Rounding, tolerance: Tolerance) -> Measures:
    left, right = flat_tensor(rounding.expected), flat_tensor(rounding.actual)
    # Between stored floats of one dtype, no rounding explains any error.
    if tolerance.is_exact and left and right and sums.can_sum(left, right):
        total = sums.measures_by_sums(left, right)
        if total is None:
            with progress.unreported():
                total = _measure_pieces(rounding, tolerance)
    else:
        total = _measure_pieces(rounding, tolerance)
    if not total.differs:
        return dataclasses.replace(total, cosine=1.0)
    return total


def _measure_pieces(rounding: Rounding, tolerance: Tolerance) -> Measures:
    dtype = dtype_of(rounding.expected)
    blocks = blocked(rounding)

    def of_numbers(piece: Piece) -> Measures:
        if rounding.cast_type and (measures := measures_if_nearest(piece, rounding.cast_type)):
            return measures
        e, a, found = gaps_in(piece, rounding, tolerance)
        return measures_of(found, _first(piece, found.beyond, e, a), piece.repeat)

    def of_bytes(piece: Piece) -> Measures:
        e, a = (side.values.reshape(-1) for side in piece.sides)
        unequal = e != a
        count = int(np.count_nonzero(unequal)) * piece.repeat
        return Measures(count > 0, count, first=_first(piece, unequal, e, a))

    rounding.prepare()
    if blocks:
        parts = measures_in_blocks(rounding, blocks, of_numbers)
    elif dtype.bits:
        parts = visit_both(rounding, of_numbers)
    else:
        parts = visit_both(rounding, of_bytes)
    total: Measures = functools.reduce(operator.add, parts)
    return total


def _first(piece: Piece, mask: Array, e: Array, a: Array) -> Element | None:
    if not mask.any():
        return None
    index = int(mask.argmax())
    return Element(piece.position_of(index), e[index : index + 1].tolist()[0], a[index : index + 1].tolist()[0])


def sample_error(expected: Expr, actual: Expr, tolerance: Tolerance) -> float:
    """The relative error of a corner of the two, or 0 if nothing there rules out that they agree."""
    axes = range(len(expected.shape))
    box = tuple(map(range, balanced_tile(expected.shape, [(axis,) for axis in axes], SAMPLE)))
    lenient = Rounding(expected, actual, has_imposed_step=True, backwards=True)
    with np.errstate(all="ignore"):
        measures = measures_of(gaps_in(piece_at([expected, actual], box), lenient, tolerance)[2], None, 1)
    if not measures.mismatches:
        return 0.0
    # A corner may be further off than its whole tensor is, so the bounds are generous.
    block_types = [BLOCK_TYPES[dtype] for dtype in map(dtype_of, (expected, actual)) if dtype in BLOCK_TYPES]
    if measures.rel_l2 <= max(4 * tolerance.rel_l2, sum(each.weighted.row for each in block_types)):
        return 0.0
    return measures.rel_l2 or math.inf
