"""Sums and extremes of one chunk. The sums stay finite and come out the same on every run."""

from __future__ import annotations

import math
from collections.abc import Callable

from mltool.arrays.dtypes import DType
from mltool.support.lazy import Array, np

SAFE_SQUARES = (1e-250, 1e250)  # A sum of squares between these has neither overflowed nor lost digits.
_ROW = 8192  # BLAS splits longer products among its own threads, which changes how they round.
_EXPONENT_BITS = 0x7FF << 52  # Of a float64. Alone they give the power of two at or below its magnitude.


def dot(left: Array, right: Array, row: int = _ROW) -> float:
    """Each `row` products are added up in the arrays' own type, and those sums in float64."""
    if len(left) <= row:
        return float(np.dot(left, right))
    whole = len(left) // row * row
    rows = np.vecdot(left[:whole].reshape(-1, row), right[:whole].reshape(-1, row))
    return float(rows.sum(dtype=np.float64)) + dot(left[whole:], right[whole:], row)


def norm(values: Array) -> float:
    """The root of the sum of squares, even where the squares would overflow or vanish."""
    squares = dot(values, values)
    if SAFE_SQUARES[0] < squares < SAFE_SQUARES[1] or not values.any():
        return math.sqrt(squares)
    largest = float(np.abs(values).max())
    if math.isinf(largest):
        return largest
    return largest * math.sqrt(dot(values / largest, values / largest))


def extremes_finder(values: Array) -> Callable[[], tuple[float, float]]:
    """A function that gives the lowest and the highest of these flat floats, as they are then.

    numpy finds the largest integer sooner than the largest float, and the bits of floats grow with their magnitudes.
    The largest signed integer is a positive float, if there is one, and the largest unsigned one a negative float.
    With a NaN among them the answer means nothing, so a caller must learn of that from a sum.
    """
    signed, unsigned = (values.view(f"{kind}{values.itemsize}") for kind in "iu")

    def find() -> tuple[float, float]:
        lowest, highest = values.item(unsigned.argmax()), values.item(signed.argmax())
        if lowest == highest:  # All have one sign.
            return values.item(values.argmin()), values.item(values.argmax())
        return lowest, highest

    return find


def extremes(values: Array) -> tuple[float, float]:
    return extremes_finder(values)()


def spacing(values: Array, dtype: DType) -> Array:
    """The distance between the numbers of `dtype` at each of the float64 `values`."""
    info = dtype.float_info
    powers = (np.asarray(values, order="C").view(np.uint64) & np.uint64(_EXPONENT_BITS)).view(np.float64)
    steps: Array = np.maximum(powers * info.eps, info.smallest_subnormal)
    return steps
