"""A fast path to the measures of two stored float tensors, which is most of the work of comparing a fine-tune.

The general path, `tolerance.gaps`, allocates a dozen arrays for each piece. This one reads to `buffers` and works
there, and declines wherever its sums might be wrong.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from mltool.arrays import dtypes, streaming
from mltool.arrays.dtypes import DType
from mltool.arrays.streaming import ElementSpan
from mltool.arrays.tensor import Tensor
from mltool.compare.elements.buffers import ROW, buffers_for, capacity
from mltool.compare.elements.measures import Element, Measures
from mltool.support import progress
from mltool.support.lazy import Array, np

FEWEST = 1 << 12  # With fewer elements, little time is saved, and the rounding errors of the sums do not even out.
_SAFE_SQUARES = (1e-24, 1e30)  # Between these, no term of a sum overflowed, and none that matters vanished.
_LARGEST_NORM_RATIO = 4  # Past it, the law of cosines loses digits.
_PAST_FLOAT16 = 65536.0
_BLOCKS_AT_ONCE = 256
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


class _Block(NamedTuple):
    """What was found in one span of both sides."""

    span: ElementSpan
    squares: Array  # Of expected, of actual and of the errors: the sum for each row.
    lowest: float
    highest: float
    mismatches: int


def can_sum(expected: Tensor, actual: Tensor) -> bool:
    """Whether they are large tensors of one float type. A fill is left to the general path, which never expands it."""
    dtype = expected.dtype
    if dtype != actual.dtype or dtype.kind != "float" or dtype.bits > 32 or expected.elements < FEWEST:
        return False
    return expected.repeats_from() is None and actual.repeats_from() is None


def measures_by_sums(expected: Tensor, actual: Tensor) -> Measures | None:
    """Every unequal element counts as a mismatch. None where the general path must judge."""
    blocks = _blocks(expected, actual)
    squares = np.zeros(3)
    lowest, highest, mismatches = math.inf, -math.inf, 0
    first = None
    while batch := list(itertools.islice(blocks, _BLOCKS_AT_ONCE)):
        of_rows = np.concatenate([block.squares for block in batch], axis=1)
        if not of_rows.max() < _most_in_a_row(expected.dtype):
            return None
        squares += of_rows.sum(axis=1, dtype=np.float64)
        for block in batch:
            lowest = min(lowest, block.lowest)
            highest = max(highest, block.highest)
            mismatches += block.mismatches
            if block.mismatches and not first:
                first = _first_mismatch(expected, actual, block.span)
    of_expected, of_actual, of_errors = squares.tolist()
    measures = Sums(of_expected, of_actual, of_errors, lowest, highest, mismatches).measures()
    return measures and dataclasses.replace(measures, first=first)


def _most_in_a_row(dtype: DType) -> float:
    """A sum of squares from here up may have a term that is not finite."""
    if dtype is dtypes.FLOAT16:
        return _PAST_FLOAT16**2
    return math.inf


def _blocks(expected: Tensor, actual: Tensor) -> Iterator[_Block]:
    dtype = expected.dtype
    left, right = expected.as_bits(), actual.as_bits()
    listener = progress.listener()

    def measure(span: ElementSpan) -> _Block:
        expected.report_progress(span, listener)
        buffers = buffers_for(dtype, span.stop - span.start)
        left.read_into(span.start, buffers.stored[0])
        right.read_into(span.start, buffers.stored[1])
        with np.errstate(all="ignore"):
            buffers.widen()
            rows = buffers.rows
            squares = np.empty((3, rows.shape[1]), rows.dtype)
            np.vecdot(rows, rows, squares[:2])
            errors = np.subtract(buffers.actual, buffers.expected, buffers.actual)
            np.vecdot(rows[1], rows[1], squares[2])
            # These two are quicker than min and max.
            lowest, highest = errors.item(errors.argmin()), errors.item(errors.argmax())
            unequal = np.count_nonzero(np.not_equal(errors, 0, buffers.flags))
        return _Block(span, squares, lowest, highest, int(unequal))

    for tensor in (expected, actual):
        tensor.require_expandable()
        tensor.begin_pass()
    most = capacity(dtype)
    spans = streaming.spans(expected.elements, None, lambda _: most, expected.most_at_once, actual.most_at_once)
    return streaming.in_parallel(measure, spans)


def _first_mismatch(expected: Tensor, actual: Tensor, span: ElementSpan) -> Element | None:
    """After training, it is nearly always among the first few."""
    for stop in (min(span.stop, span.start + _FIRST_FEW), span.stop):
        e, a = (side.read_widened(span.start, stop) for side in (expected, actual))
        index = int((e != a).argmax())
        if e[index] != a[index]:
            return Element(span.start + index, e.item(index), a.item(index))
    return None


def sum_of_squares(values: Array) -> float:
    rows = values.reshape(-1, math.gcd(values.size, ROW))
    return float(np.vecdot(rows, rows).sum(dtype=np.float64))
