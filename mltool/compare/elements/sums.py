"""A fast path to the measures of two stored float tensors, which is most of the work of comparing a fine-tune.

The general path, `tolerance.gaps`, allocates a dozen arrays for each piece. This one reads to `buffers` and works
there, and declines wherever its sums might be wrong.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.streaming import ElementSpan
from mltool.arrays.tensor import Tensor
from mltool.compare.elements.buffers import ROW, Run, Side, buffers_for, can_hold, capacity, for_each_span, runs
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

    def joined(self, other: Sums) -> Sums:
        return Sums(
            self.expected + other.expected,
            self.actual + other.actual,
            self.error + other.error,
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            self.mismatches + other.mismatches,
        )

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
    return expected.dtype.kind == "float" and expected.dtype.bits <= 32 and can_hold(expected, actual)


def measures_by_sums(expected: Tensor, actual: Tensor) -> Measures | None:
    """Every unequal element counts as a mismatch. None where the general path must judge."""
    sides = _Sides(expected.as_bits(), actual.as_bits(), expected.dtype, capacity(expected.dtype))
    parts = for_each_span(expected, actual, sides.sums_in)
    measures = functools.reduce(Sums.joined, parts.values()).measures()
    if measures is None or not measures.mismatches:
        return measures
    span = next(span for span, part in parts.items() if part.mismatches)
    return dataclasses.replace(measures, first=_first_mismatch(span, expected, actual))


class _Sides(NamedTuple):
    """The bits of two tensors of `dtype`, which are summed `block` elements at a time."""

    expected: Tensor
    actual: Tensor
    dtype: DType
    block: int

    def sums_in(self, span: ElementSpan) -> Sums:
        squares, extremes, counts = zip(*map(self._of_run, runs(span, self.block)), strict=True)
        of_rows = np.concatenate(squares, axis=-1)
        if self.dtype is dtypes.FLOAT16:
            of_rows[of_rows >= _PAST_FLOAT16**2] = np.inf  # Such a row may hold a value that is not finite.
        of_expected, of_actual, of_errors = of_rows.reshape(3, -1).astype(np.float64).sum(axis=1).tolist()
        return Sums(of_expected, of_actual, of_errors, min(map(min, extremes)), max(map(max, extremes)), sum(counts))

    def _of_run(self, run: Run) -> tuple[Array, list[float], int]:
        """The squares of each row of both sides and of the errors, some errors that include the extremes, and a count
        of the unequal elements. All the time of a large comparison is spent in this loop.
        """
        e, a, rows, flags = buffers_for(self.dtype, run.length)
        _, planes, height, _ = rows.shape
        squares = np.empty((3, planes, run.times, height), rows.dtype)
        by_block = np.moveaxis(squares, 2, 0)
        errors, rows_of_errors = a.wide, rows[1]  # They replace the values of ACTUAL.
        zero = np.zeros((), errors.dtype)
        extremes, unequal = [], 0
        fills = (
            _widening(self.expected.fill_in_turn(run.start, e.stored, run.times), e),
            _widening(self.actual.fill_in_turn(run.start, a.stored, run.times), a),
        )
        for _, _, of_sides, of_errors in zip(*fills, by_block[:, :2], by_block[:, 2], strict=True):
            np.vecdot(rows, rows, of_sides)
            np.subtract(a.wide, e.wide, errors)
            np.vecdot(rows_of_errors, rows_of_errors, of_errors)
            differing = int(np.count_nonzero(np.not_equal(errors, zero, flags)))
            unequal += differing
            real = errors
            if differing == run.length < len(errors):
                real = errors[flags]  # Only the padding is 0, and that must not pass for an extreme.
            extremes += [real.item(real.argmin()), real.item(real.argmax())]  # Quicker than min and max.
        return squares.reshape(3, planes, -1), extremes, unequal


def _widening(fills: Iterable[None], side: Side) -> Iterator[None]:
    for _ in fills:
        side.widen()
        yield


def _first_mismatch(span: ElementSpan, expected: Tensor, actual: Tensor) -> Element | None:
    """After training, it is nearly always among the first few."""
    for stop in (min(span.stop, span.start + _FIRST_FEW), span.stop):
        e, a = (side.read_widened(span.start, stop) for side in (expected, actual))
        index = int((e != a).argmax())
        if e[index] != a[index]:
            return Element(span.start + index, e.item(index), a.item(index))
    return None


def sums_by_block(parts: Iterable[tuple[Array, Array]], length: int) -> tuple[Sums, Array, Array]:
    """Each part has flat float32 of both sides, at most `IN_CACHE` of them. The expected ones are overwritten.

    Also gives, for each block of `length` elements, the sums of the squares of the expected values and of the errors.
    No mismatches are counted.
    """
    of_expected, of_actual, of_errors, extremes = [], [], [], []
    ones = np.ones(length, np.float32)
    for expected, actual in parts:
        of_actual.append(_squares_of_rows(actual, math.gcd(len(actual), ROW)))
        of_expected.append(_squares_of_rows(expected, length))
        gaps = np.subtract(actual, expected, expected)
        extremes += [gaps.item(gaps.argmin()), gaps.item(gaps.argmax())]
        of_errors.append(np.square(gaps, gaps).reshape(-1, length) @ ones)  # Quicker, where it may overwrite.
    sizes, errors = np.hstack(of_expected), np.hstack(of_errors)
    sums = Sums(_total(sizes), _total(np.hstack(of_actual)), _total(errors), min(extremes), max(extremes))
    return sums, sizes, errors


def _total(squares: Array) -> float:
    return float(squares.sum(dtype=np.float64))


def _squares_of_rows(values: Array, length: int) -> Array:
    rows = values.reshape(-1, length)
    squares: Array = np.vecdot(rows, rows)
    return squares
