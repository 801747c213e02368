"""The rule `outlier`: values that only damage explains.

Training leaves outliers too, of up to about a hundred times the size of the rest. A flipped exponent bit gives
65,536 times in float16, and far more in other types.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator

from mltool.arrays.streaming import ElementSpan
from mltool.checks.elements import count_where, first_where
from mltool.checks.findings import Finding, about_constant
from mltool.model.graph import Constant
from mltool.support import progress
from mltool.support.lazy import Array, np
from mltool.support.wording import counted
from mltool.tensors.statistics import Extremes

_LEAST_OUTLIER = 256  # Where most channels have died, the living ones are far above the rest, but still small.
_TIMES_IN_A_MATRIX = 2.0**12
_TIMES_IN_A_VECTOR = 2.0**20  # A variance is a square, and so spreads further.
_LARGEST_BIAS = 16  # So much may have been added to a mask.
_ENDS_OF_TYPES = (65504, 3.4028234663852886e38, sys.float_info.max)  # float16, float32 and float64.
_FEWEST_OTHERS = 16
_SHARE_OF_THE_REST = 0.9
_DEAD = -20  # Values under 2 to this power say nothing about the size of the living ones.
_LARGEST_EXPONENT = 1024  # That frexp gives for a float64. 2 to this power is itself too large for one.
_EXPONENTS = _LARGEST_EXPONENT - _DEAD + 1


def outlier_findings(tensor: Constant, ends: Extremes) -> Iterator[Finding]:
    if ends.min is None or ends.max is None:
        return
    if max(ends.max, -ends.min) < _LEAST_OUTLIER:
        return
    usual = _size_of_the_rest(tensor)
    if usual is None:
        return
    is_matrix = sum(size > 1 for size in tensor.shape) > 1
    times = _TIMES_IN_A_MATRIX if is_matrix else _TIMES_IN_A_VECTOR
    limit = max(_LEAST_OUTLIER, usual * times)
    far_ends = [end for end in (ends.min, ends.max) if abs(end) >= limit]
    if not far_ends:
        return
    masks = [end for end in far_ends if _is_a_mask(tensor, end)]

    def is_outlier(values: Array) -> Array:
        found: Array = np.isfinite(values) & (np.abs(values) >= np.float64(limit))
        for mask in masks:
            found &= ~_is_near(values, mask)
        return found

    index = first_where(tensor, is_outlier)
    if index is not None:
        count = counted(count_where(tensor, is_outlier), "value")
        position = int(np.ravel_multi_index(index, tensor.shape))
        first = float(tensor.read_widened(position, position + 1)[0])
        cause = f"holds {count} such as {first:.3g}, where nine in ten are under {usual:.3g}"
        yield about_constant(tensor, "outlier", "warning", cause, index)


def _is_a_mask(tensor: Constant, end: float) -> bool:
    """Whether someone chose this extreme value, as a mask or a bound.

    People choose a power of ten, or the end of a type. Any other mask shows by being negative and repeated.
    """
    size = abs(end)
    rounding = 0.0
    if tensor.dtype.kind == "float":
        rounding = tensor.dtype.float_info.eps
    if math.isclose(size, 10.0 ** round(math.log10(size)), rel_tol=rounding, abs_tol=_LARGEST_BIAS):
        return True
    if any(math.isclose(size, largest, rel_tol=1e-7, abs_tol=_LARGEST_BIAS) for largest in _ENDS_OF_TYPES):
        return True
    return end < 0 and count_where(tensor, lambda values: _is_near(values, end)) > 1


def _is_near(values: Array, mask: float) -> Array:
    found: Array = np.abs(values - np.float64(mask)) <= 2 * _LARGEST_BIAS
    return found


def _size_of_the_rest(tensor: Constant) -> float | None:
    """The power of two that most living values are under. None if there are too few to tell."""

    def histogram(chunk: Array, span: ElementSpan) -> Array:
        sizes = np.abs(chunk)
        exponents = np.frexp(sizes[np.isfinite(sizes) & (sizes >= 2.0**_DEAD)])[1]
        return np.bincount(exponents - _DEAD, minlength=_EXPONENTS) * float(span.repeat)

    with progress.unreported():
        up_to = np.cumsum(sum(tensor.scan(histogram)))
    if up_to[-1] <= _FEWEST_OTHERS:
        return None
    exponent = int(np.searchsorted(up_to, _SHARE_OF_THE_REST * up_to[-1])) + _DEAD
    return 2.0 ** min(exponent, _LARGEST_EXPONENT - 1)
