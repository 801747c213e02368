"""A fast path to the measures of two stored float tensors, which is most of the work of comparing a fine-tune.

The general path, `tolerance.gaps`, allocates a dozen arrays for each piece. This one reads to `buffers` and works
there, and declines wherever its sums might be wrong.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.floats import dot, extremes, extremes_finder
from mltool.arrays.streaming import CHUNK, ElementSpan
from mltool.arrays.tensor import Tensor
from mltool.compare.elements.buffers import (
    ROW,
    Run,
    buffers_for,
    can_hold,
    cuts,
    for_each_span,
    part_length,
    quickest_span,
    runs,
    shared_span,
    side_by_side,
)
from mltool.compare.elements.measures import Element, Measures
from mltool.support.lazy import Array, np

IN_CACHE = 1 << 17  # Arrays of this many float32 stay in a core's cache from one step to the next.
_SAFE_SQUARES = (1e-24, 1e30)  # Between these, no term of a sum overflowed, and none that matters vanished.
_LARGEST_NORM_RATIO = 4  # Past it, the law of cosines loses digits.
_PAST_FLOAT16 = 65536.0
_FIRST_FEW = 64


class Sums(NamedTuple):
    """The sums of the squares of each side and of the errors, and the extreme errors. An error is actual - expected."""

    expected: float
    actual: float
    error: float
    lowest: float
    highest: float
    mismatches: int = 0

    def measures(self) -> Measures | None:
        """None where the sums cannot be trusted, or something is not finite. The general path must then judge."""
        least, most = _SAFE_SQUARES
        squares = [self.expected, self.actual]
        differs = self.lowest != 0 or self.highest != 0
        if differs:
            squares.append(self.error)
        if not all(least < each < most for each in squares):
            return None
        expected, actual = math.sqrt(self.expected), math.sqrt(self.actual)
        if max(expected, actual) > _LARGEST_NORM_RATIO * min(expected, actual):
            return None
        cosine = 1 - (self.error - (actual - expected) ** 2) / (2 * expected * actual)  # The law of cosines.
        return Measures(
            differs=differs,
            mismatches=self.mismatches,
            max_abs=max(abs(self.lowest), abs(self.highest)),
            expected_norm=expected,
            actual_norm=actual,
            error_norm=math.sqrt(self.error),
            cosine=cosine,
            shifts=(self.lowest, self.highest),
        )


def can_sum(expected: Tensor, actual: Tensor) -> bool:
    return expected.dtype.fits_float32 and can_hold(expected, actual)


def measures_by_sums(expected: Tensor, actual: Tensor) -> Measures | None:
    """Every unequal element counts as a mismatch. None where the general path must judge."""
    dtype = expected.dtype
    sides = _Sides(expected.as_bits(), actual.as_bits(), dtype, part_length(dtype), shared_span(expected, actual))
    by_span = for_each_span(expected, actual, sides.totals_in, quickest_span(expected, actual))
    whole = _joined(by_span.values())
    of_expected, of_actual, of_errors = whole.squares.sum(axis=-1).tolist()
    measures = Sums(of_expected, of_actual, of_errors, whole.lowest, whole.highest, whole.unequal).measures()
    if measures is None or not measures.mismatches:
        return measures
    span = next(span for span, part in by_span.items() if part.unequal)
    return dataclasses.replace(measures, first=_first_mismatch(span, expected, actual))


class _Totals(NamedTuple):
    """Of a stretch of both sides. Along its first axis, `squares` is for EXPECTED, ACTUAL and the errors.

    Along its last one it has sums that are yet to be added up: the order of that must not depend on the threads.
    """

    squares: Array
    lowest: float
    highest: float
    unequal: int


def _joined(parts: Iterable[_Totals]) -> _Totals:
    squares, lowest, highest, unequal = zip(*parts, strict=True)
    return _Totals(np.concatenate(squares, axis=-1), min(lowest), max(highest), sum(unequal))


class _Sides(NamedTuple):
    """The bits of two tensors of `dtype`."""

    expected: Tensor
    actual: Tensor
    dtype: DType
    part_length: int
    shared_span: int

    def totals_in(self, span: ElementSpan) -> _Totals:
        """With one sum for each `shared_span`, also where a single thread took several. So threads change no result."""
        totals = _joined(map(self._of_run, runs(span, self.part_length)))
        of_rows = totals.squares.astype(np.float64)
        if self.dtype is dtypes.FLOAT16:
            of_rows[of_rows >= _PAST_FLOAT16**2] = np.inf  # Such a row may hold a value that is not finite.
        _, planes, height = of_rows.shape
        first_rows = np.arange(0, height, self.shared_span // (planes * ROW))
        return totals._replace(squares=np.add.reduceat(of_rows, first_rows, axis=-1).sum(axis=1))

    def _of_run(self, run: Run) -> _Totals:
        """With a sum for each plane and row. All the time of a large comparison is spent in this loop."""
        e, a, rows, flags = buffers_for(self.dtype, run.length)
        errors, rows_of_errors = a.wide, rows[1]  # They overwrite the values of ACTUAL.
        is_padded = run.length < len(errors)
        values, zero = e.wide, np.zeros((), errors.dtype)
        find_extremes = extremes_finder(errors)
        _, planes, height, _ = rows.shape
        squares = np.empty((run.times, 3, planes, height), rows.dtype)
        found, unequal = [], 0
        with side_by_side(e.load_in_turn(self.expected, run), a.load_in_turn(self.actual, run)) as steps:
            for _, of_sides, of_errors in zip(steps, squares[:, :2], squares[:, 2], strict=True):
                np.vecdot(rows, rows, of_sides)
                np.subtract(errors, values, errors)
                np.vecdot(rows_of_errors, rows_of_errors, of_errors)
                differing = int(np.count_nonzero(np.not_equal(errors, zero, flags)))
                unequal += differing
                if not differing:
                    found.append(0.0)
                elif is_padded and differing == run.length:
                    found += extremes(errors[flags])  # Only the padding is 0, and that must not pass for an extreme.
                else:
                    found += find_extremes()
        return _Totals(np.moveaxis(squares, 0, 2).reshape(3, planes, -1), min(found), max(found), unequal)


def _first_mismatch(span: ElementSpan, expected: Tensor, actual: Tensor) -> Element | None:
    """After training, it is nearly always among the first few."""
    first_few = span.start, min(span.stop, span.start + _FIRST_FEW)
    for start, stop in (first_few, *cuts(span, CHUNK)):
        e, a = (side.read_widened(start, stop) for side in (expected, actual))
        index = int((e != a).argmax())
        if e[index] != a[index]:
            return Element(start + index, e.item(index), a.item(index))
    return None


def sums_of(expected: Array, actual: Array, errors: Array) -> Sums:
    """Of flat float32. No mismatches are counted."""
    of_expected, of_actual, of_errors = (dot(each, each, ROW) for each in (expected, actual, errors))
    return Sums(of_expected, of_actual, of_errors, *extremes(errors))


def sums_by_block(parts: Iterable[tuple[Array, Array]], length: int) -> tuple[Sums, Array, Array]:
    """Each part has flat float32 of both sides, at most `IN_CACHE` of them. The expected ones are overwritten.

    Also gives, for each block of `length` elements, the sums of the squares of the expected values and of the errors.
    No mismatches are counted.
    """
    ones = np.ones(length, np.float32)

    def of_part(expected: Array, actual: Array) -> tuple[float, Array, Array, float, float]:
        of_actual = dot(actual, actual, ROW)
        blocks = expected.reshape(-1, length)
        of_expected = np.vecdot(blocks, blocks)
        errors = np.subtract(actual, expected, expected)
        lowest, highest = extremes(errors)
        of_errors = np.square(errors, errors).reshape(-1, length) @ ones  # Quicker, where it may overwrite.
        return of_actual, of_expected, of_errors, lowest, highest

    # A loop would hold each part while the next is read. This way, the next gets its memory, which is in the cache.
    of_actual, of_expected, of_errors, lowest, highest = zip(*itertools.starmap(of_part, parts), strict=True)
    sizes, errors = (np.concatenate(each, dtype=np.float64) for each in (of_expected, of_errors))
    return Sums(float(sizes.sum()), sum(of_actual), float(errors.sum()), min(lowest), max(highest)), sizes, errors
