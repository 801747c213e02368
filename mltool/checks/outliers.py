"""The rule `outlier`: values that only damage explains.

Training leaves outliers too, of up to about a hundred times the size of the rest. A flipped exponent bit gives
65,536 times in float16, and far more in other types.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from mltool import progress
from mltool.arrays import dtypes
from mltool.arrays.arithmetic import widened
from mltool.arrays.streaming import Span
from mltool.checks.elements import count_where, first_where
from mltool.checks.findings import Finding, about_constant
from mltool.lazy import Array, np
from mltool.model.graph import Constant
from mltool.tensors.statistics import Extremes
from mltool.wording import counted

_LEAST_OUTLIER = 256  # Where most channels have died, the living ones are far above the rest, but still small.
_TIMES_IN_A_MATRIX = 2.0**12
_TIMES_IN_A_VECTOR = 2.0**20  # A variance is a square, and so spreads further.
_FEWEST_OTHERS = 16
_SHARE_OF_THE_REST = 0.9
_DEAD = -20  # Values under 2 to this power say nothing about the size of the living ones.
_EXPONENTS = 1025 - _DEAD


def outlier_findings(tensor: Constant, ends: Extremes) -> Iterator[Finding]:
    if ends.min is None or ends.max is None:
        return
    is_masked = _is_a_mask(ends.min)
    largest = ends.max if is_masked else max(ends.max, -ends.min)
    is_a_bound = _is_a_mask(-largest)  # The same numbers stand for "no limit".
    if largest < _LEAST_OUTLIER or is_a_bound or not (usual := _size_of_the_rest(tensor)):
        return
    is_matrix = sum(size > 1 for size in tensor.shape) > 1
    limit = max(_LEAST_OUTLIER, usual * (_TIMES_IN_A_MATRIX if is_matrix else _TIMES_IN_A_VECTOR))
    if largest < limit:
        return

    def is_outlier(values: Array) -> Array:
        sizes = values if is_masked else np.abs(values)
        found: Array = np.isfinite(values) & (sizes >= np.float64(limit))
        return found

    count = counted(count_where(tensor, is_outlier), "value")
    cause = f"holds {count} of a size up to {largest:.3g}, where nine in ten are under {usual:.3g}"
    yield about_constant(tensor, "outlier", "warning", cause, first_where(tensor, is_outlier))


def _is_a_mask(value: float) -> bool:
    """People mask with -1e4, -1e9 and the like, or with a type's lowest number. A bias may have been added."""
    if value > -_LEAST_OUTLIER:
        return False
    types = (dtypes.FLOAT16, dtypes.FLOAT32, dtypes.FLOAT64)
    usual = [10.0 ** round(math.log10(-value)), *(float(dtype.float_info.max) for dtype in types)]
    return any(math.isclose(-value, each, rel_tol=0.005) for each in usual)


def _size_of_the_rest(tensor: Constant) -> float | None:
    """The power of two that most living values are under. None if there are too few to tell."""

    def histogram(chunk: Array, span: Span) -> Array:
        sizes = np.abs(widened(chunk, tensor.dtype))
        exponents = np.frexp(sizes[np.isfinite(sizes) & (sizes >= 2.0**_DEAD)])[1]
        return np.bincount(exponents - _DEAD, minlength=_EXPONENTS) * float(span.repeat)

    with progress.unreported():
        up_to = np.cumsum(sum(tensor.scan(histogram)))
    if up_to[-1] <= _FEWEST_OTHERS:
        return None
    exponent = int(np.searchsorted(up_to, _SHARE_OF_THE_REST * up_to[-1])) + _DEAD
    return 2.0 ** min(exponent, 1023)
