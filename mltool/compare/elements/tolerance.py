"""When two numbers count as the same. diff-const and the test helpers share this arithmetic."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.errors import OptionError
from mltool.support.lazy import Array, np

_LARGEST_UINT64 = (1 << 64) - 1
_LARGEST_FLOAT_IN_UINT64 = 2.0**64 - 2048


@dataclass(frozen=True)
class Tolerance:
    """What the user allows: for each element, or with `rel_l2` for a tensor as a whole."""

    atol: float = 0.0
    rtol: float = 0.0
    ulps: int = 0
    nan_equal: bool = True
    rel_l2: float = 0.0

    def __post_init__(self) -> None:
        for name, value in (("atol", self.atol), ("rtol", self.rtol), ("ulps", self.ulps), ("rel_l2", self.rel_l2)):
            if not 0 <= value < math.inf:
                raise OptionError(f"{name} must be a finite number from 0 up, not {value}")

    @property
    def is_exact(self) -> bool:
        """Whether no single element may be off. `rel_l2` may still excuse the tensor as a whole."""
        return not (self.atol or self.rtol or self.ulps)


class Gaps(NamedTuple):
    """How two flat arrays differ, element by element. Where either is not finite, the first three fields hold 0."""

    expected: Array
    actual: Array
    sizes: Array  # The absolute errors.
    largest: float  # Of the sizes. Infinite if something that is not finite differs.
    unequal: Array
    beyond: Array  # Unequal, and neither within the tolerance nor within the bound.
    both_nan: int
    shifts: tuple[float, float] = (-math.inf, math.inf)  # Bounds on actual - expected.


def gaps(expected: Array, actual: Array, tolerance: Tolerance, steps_of: DType, bound: Array | None = None) -> Gaps:
    """ULPs are counted in `steps_of`. `bound` is the error that a conversion explains."""
    is_complex = "c" in (expected.dtype.kind, actual.dtype.kind)
    wide = np.complex128 if is_complex else np.float64
    e, a = expected.astype(wide, copy=False), actual.astype(wide, copy=False)
    has_long_integers = any(side.dtype.kind in "iu" and side.itemsize == 8 for side in (expected, actual))

    shifts = -math.inf, math.inf
    if is_complex:
        sizes = exact_sizes = np.abs(a - e)
    elif has_long_integers:
        exact_sizes = _exact_sizes(expected, actual)
        sizes = exact_sizes.astype(np.float64)
    else:
        errors = a - e
        if errors.size:
            shifts = float(errors.min()), float(errors.max())
        sizes = exact_sizes = np.abs(errors, out=errors)

    unequal = _unequal(expected, actual, sizes)
    beyond = unequal
    if not tolerance.is_exact:
        beyond = beyond & ~_tolerated(e, a, exact_sizes, tolerance, steps_of)
    if bound is not None:
        beyond = beyond & ~((sizes <= bound) & (bound < np.inf))

    largest = max(map(abs, shifts))
    if not math.isfinite(sum(shifts)):  # The shifts do not tell, so it takes another pass.
        largest = float(sizes.max(initial=0))
    found = Gaps(e, a, sizes, largest, unequal, beyond, 0, shifts)
    if math.isfinite(largest):
        return found
    return _with_non_finite_judged(found, tolerance.nan_equal)


def _unequal(expected: Array, actual: Array, sizes: Array) -> Array:
    if expected.dtype == actual.dtype:
        unequal: Array = expected != actual
    else:
        unequal = sizes != 0
    return unequal


def _with_non_finite_judged(found: Gaps, nan_equal: bool) -> Gaps:
    """Where either side is infinite or NaN, no tolerance or bound applies: both must be the same."""
    e, a = found.expected, found.actual
    finite = np.isfinite(e) & np.isfinite(a)
    both_nan = np.isnan(e) & np.isnan(a)
    same = _same_or_nan(e, a) if nan_equal else e == a
    differs = ~finite & ~same
    e, a, sizes = (np.where(finite, values, 0) for values in (e, a, found.sizes))
    largest = math.inf
    if not differs.any():
        largest = float(sizes.max(initial=0))
    unequal = (found.unequal & finite) | differs
    beyond = (found.beyond & finite) | differs
    return Gaps(e, a, sizes, largest, unequal, beyond, int(both_nan.sum()))


def _same_or_nan(e: Array, a: Array) -> Array:
    if e.dtype.kind == "c":
        return _same_or_nan(e.real, a.real) & _same_or_nan(e.imag, a.imag)
    same: Array = (e == a) | (np.isnan(e) & np.isnan(a))
    return same


def _exact_sizes(expected: Array, actual: Array) -> Array:
    """The absolute errors of 64-bit integers. float64 would not do: it cannot tell 2^53 from the next integer."""
    common = np.result_type(expected, actual)
    if common.kind in "iu":
        return _distance(expected.astype(common), actual.astype(common))
    # No numpy type holds both sides, but Python subtracts any two integers exactly.
    pairs = zip(expected.tolist(), actual.tolist(), strict=True)
    return np.array([abs(int(a) - int(e)) if e % 1 == a % 1 == 0 else abs(a - e) for e, a in pairs], dtype=object)


def _distance(left: Array, right: Array) -> Array:
    distance: Array = np.maximum(left, right).astype(np.uint64) - np.minimum(left, right).astype(np.uint64)
    return distance


def _tolerated(e: Array, a: Array, sizes: Array, tolerance: Tolerance, steps_of: DType) -> Array:
    allowed: Array | np.float64 = np.float64(tolerance.atol)
    if tolerance.rtol:
        allowed = tolerance.atol + tolerance.rtol * np.abs(e)
    if sizes.dtype == np.uint64:  # These are compared as integers, so that they stay exact.
        within = (allowed >= 2.0**64) | (sizes <= np.minimum(allowed, _LARGEST_FLOAT_IN_UINT64).astype(np.uint64))
    else:
        within = sizes <= allowed
    if tolerance.ulps:
        ulps = min(int(tolerance.ulps), _LARGEST_UINT64)
        if steps_of.is_inexact:
            within |= _within_steps(e, a, steps_of, ulps)
        else:
            within |= sizes <= ulps
    result: Array = within
    return result


def _within_steps(e: Array, a: Array, dtype: DType, ulps: int) -> Array:
    if e.dtype.kind == "c":
        part = dtypes.of_parts(dtype)
        return _within_steps(e.real, a.real, part, ulps) & _within_steps(e.imag, a.imag, part, ulps)
    in_range = np.maximum(np.abs(e), np.abs(a)) <= dtype.float_info.max
    within: Array = in_range & (_distance(_rank(e, dtype), _rank(a, dtype)) <= ulps)
    return within


def _rank(values: Array, dtype: DType) -> Array:
    """The place of each value among all the numbers of `dtype`, with both zeros at 0."""
    stored = np.abs(values).astype(dtype.numpy)
    magnitudes = stored.view(f"u{stored.itemsize}").astype(np.int64)
    return np.where(values < 0, -magnitudes, magnitudes)
