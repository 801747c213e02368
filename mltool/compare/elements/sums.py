"""A fast path to the measures of two flat float arrays, which is most of the work of comparing a fine-tune.

The general path, `tolerance.gaps`, allocates a dozen arrays for each piece. This one reuses a few buffers, which stay
in the cache, and declines wherever its sums might be wrong.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from mltool.arrays.dtypes import DType
from mltool.arrays.widening import widen_in_any_order
from mltool.compare.elements.measures import Measures
from mltool.support.lazy import Array, np

FEWEST = 1 << 12  # With fewer elements, little time is saved, and the rounding errors of the sums do not even out.
_BLOCK_BYTES = 1 << 20  # Smaller blocks fit the cache better, but the threads then queue for Python.
_ROW = 512  # A sum in float32 stays this short. Sums of rows are added in float64.
_SAFE_SQUARES = (1e-24, 1e30)  # Between these, no term of a sum overflowed, and none that matters vanished.
_LARGEST_NORM_RATIO = 4  # Past it, the law of cosines loses digits.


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


def sums_of(expected: Array, actual: Array, dtype: DType) -> Sums:
    """Both arrays are flat and not widened. Every unequal element counts as a mismatch."""
    wide = np.dtype(np.float32 if dtype.bits <= 16 else np.float64)  # A square is exact in a type twice as wide.
    step = min(_BLOCK_BYTES // wide.itemsize, _in_whole_rows(len(expected)))
    sides = np.empty((2, step), wide)
    rows = sides.reshape(2, -1, _ROW)
    starts = range(0, len(expected), step)
    squares = np.empty((len(starts), 3, step // _ROW), wide)  # Expected, actual and error, for each row of each block.
    extremes = np.empty((len(starts), 2), wide)
    unequal = 0
    for block, start in enumerate(starts):
        count = min(step, len(expected) - start)
        if count < step:
            sides[:, count:] = 0  # The rest of the buffer must add nothing to the sums.
        widen_in_any_order(expected[start : start + count], dtype, sides[0, :count])
        widen_in_any_order(actual[start : start + count], dtype, sides[1, :count])
        np.vecdot(rows, rows, out=squares[block, :2])
        errors = sides[1, :count]
        errors -= sides[0, :count]
        np.vecdot(rows[1], rows[1], out=squares[block, 2])
        extremes[block] = errors.min(), errors.max()
        unequal += int(np.count_nonzero(errors != 0))
    of_expected, of_actual, of_errors = squares.sum(axis=(0, 2), dtype=np.float64).tolist()
    return Sums(of_expected, of_actual, of_errors, float(extremes.min()), float(extremes.max()), unequal)


def _in_whole_rows(count: int) -> int:
    return -(-count // _ROW) * _ROW


def sum_of_squares(values: Array) -> float:
    rows = values.reshape(-1, math.gcd(values.size, _ROW))
    return float(np.vecdot(rows, rows).sum(dtype=np.float64))
