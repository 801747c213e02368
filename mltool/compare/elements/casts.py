"""A fast path for a tensor that was only cast to a narrower float, as most released models were."""

from __future__ import annotations

from mltool.arrays.dtypes import DType
from mltool.compare.elements.buffers import FEWEST
from mltool.compare.elements.measures import Measures
from mltool.compare.elements.pieces import Piece
from mltool.compare.elements.sums import sums_of
from mltool.support.lazy import np


def measures_if_nearest(piece: Piece, dtype: DType) -> Measures | None:
    """None unless each error is so small that rounding to the nearest `dtype` could make it.

    That is stricter than `Rounding`, which allows a whole step, and which must judge all else.
    """
    expected, actual = (side.values for side in piece.sides)
    if not expected.dtype == actual.dtype == np.float32 or expected.size < FEWEST:
        return None
    expected, actual = expected.reshape(-1), actual.reshape(-1)
    info = dtype.float_info
    allowed = np.abs(expected)
    if not allowed.max() < info.max:
        return None
    allowed *= np.float32(info.eps / 2)
    np.maximum(allowed, np.float32(info.smallest_subnormal / 2), out=allowed)
    errors = actual - expected  # Exact, for numbers that are this close.
    sums = sums_of(expected, actual, errors)  # First, so that the test may overwrite them. It seldom fails.
    if not (np.abs(errors, out=errors) <= allowed).all():
        return None
    return sums.measures()
