"""What is kept of a comparison: counts and sizes, never values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, final

from mltool.arrays.floats import dot, norm
from mltool.compare.elements.tolerance import Gaps
from mltool.support.lazy import Array, np


class Element(NamedTuple):
    """One mismatch."""

    position: int  # Flat, in the expected tensor.
    expected: Any
    actual: Any


@final
@dataclass(frozen=True)
class Measures:
    """How two tensors, or two pieces of them, differ. The measures of two pieces add up to those of both together."""

    differs: bool = False  # Some element is unequal, even if within what is allowed.
    mismatches: int = 0
    both_nan: int = 0
    first: Element | None = None
    max_abs: float = 0.0
    expected_norm: float = 0.0
    actual_norm: float = 0.0
    error_norm: float = 0.0
    cosine: float = 1.0
    shifts: tuple[float, float] = (0.0, 0.0)  # The lowest and the highest of actual - expected.

    @property
    def rel_l2(self) -> float:
        if math.isinf(self.max_abs) or (self.error_norm and not self.expected_norm):
            return math.inf
        if not self.error_norm:
            return 0.0
        return self.error_norm / self.expected_norm

    def __add__(self, other: Measures) -> Measures:
        expected = math.hypot(self.expected_norm, other.expected_norm)
        actual = math.hypot(self.actual_norm, other.actual_norm)
        cosine: float = 0
        if expected and actual:
            cosine = sum(
                part.cosine * (part.expected_norm / expected) * (part.actual_norm / actual) for part in (self, other)
            )
        return Measures(
            differs=self.differs or other.differs,
            mismatches=self.mismatches + other.mismatches,
            both_nan=self.both_nan + other.both_nan,
            first=min(filter(None, (self.first, other.first)), key=lambda element: element.position, default=None),
            max_abs=max(self.max_abs, other.max_abs),
            expected_norm=expected,
            actual_norm=actual,
            error_norm=math.hypot(self.error_norm, other.error_norm),
            cosine=cosine,
            shifts=(min(self.shifts[0], other.shifts[0]), max(self.shifts[1], other.shifts[1])),
        )


def measures_of(gaps: Gaps, first: Element | None, repeat: int) -> Measures:
    """Each element of the gaps stands for `repeat` equal ones."""
    expected, actual = (_as_real(side) for side in (gaps.expected, gaps.actual))
    expected_norm, actual_norm = norm(expected), norm(actual)
    if not expected_norm or not actual_norm:
        cosine = 0.0
    elif 1e-250 < expected_norm * actual_norm < 1e250:
        cosine = dot(expected, actual) / (expected_norm * actual_norm)
    else:  # The products might overflow or vanish, so each side is normalized first.
        cosine = dot(expected / expected_norm, actual / actual_norm)
    mismatches = unequal = int(np.count_nonzero(gaps.unequal))
    if gaps.beyond is not gaps.unequal:
        mismatches = int(np.count_nonzero(gaps.beyond))
    norm_growth = math.sqrt(repeat)
    return Measures(
        differs=unequal > 0,
        mismatches=mismatches * repeat,
        both_nan=gaps.both_nan * repeat,
        first=first,
        max_abs=gaps.largest,
        expected_norm=expected_norm * norm_growth,
        actual_norm=actual_norm * norm_growth,
        error_norm=norm(gaps.sizes) * norm_growth,
        cosine=cosine,
        shifts=gaps.shifts,
    )


def _as_real(values: Array) -> Array:
    """A complex number becomes its two parts."""
    if values.dtype.kind == "c":
        return np.ascontiguousarray(values).view(np.float64)
    return values
