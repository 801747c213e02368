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
    """Those of two parts add up to those of the whole."""

    differs: bool = False  # Some element is unequal, even if within what is allowed.
    mismatches: int = 0
    both_nan: int = 0
    first: Element | None = None
    max_abs: float = 0.0
    expected_norm: float = 0.0
    actual_norm: float = 0.0
    error_norm: float = 0.0
    cosine: float = 1.0
    shifts: tuple[float, float] = (0.0, 0.0)  # Actual less expected lies between these.

    @property
    def rel_l2(self) -> float:
        if math.isinf(self.max_abs) or (self.error_norm and not self.expected_norm):
            return math.inf
        return self.error_norm and self.error_norm / self.expected_norm

    def __add__(self, other: Measures) -> Measures:
        expected = math.hypot(self.expected_norm, other.expected_norm)
        actual = math.hypot(self.actual_norm, other.actual_norm)
        parts = (self, other) if expected and actual else ()
        return Measures(
            self.differs or other.differs,
            self.mismatches + other.mismatches,
            self.both_nan + other.both_nan,
            min(filter(None, (self.first, other.first)), key=lambda element: element.position, default=None),
            max(self.max_abs, other.max_abs),
            expected,
            actual,
            math.hypot(self.error_norm, other.error_norm),
            sum(part.cosine * (part.expected_norm / expected) * (part.actual_norm / actual) for part in parts),
            (min(self.shifts[0], other.shifts[0]), max(self.shifts[1], other.shifts[1])),
        )


def measures_of(gaps: Gaps, first: Element | None, repeat: int) -> Measures:
    expected, actual = (_as_real(side) for side in (gaps.expected, gaps.actual))
    expected_norm, actual_norm = norm(expected), norm(actual)
    if not expected_norm or not actual_norm:
        cosine = 0.0
    elif 1e-250 < expected_norm * actual_norm < 1e250:
        cosine = dot(expected, actual) / (expected_norm * actual_norm)
    else:
        cosine = dot(expected / expected_norm, actual / actual_norm)
    unequal, times = int(np.count_nonzero(gaps.unequal)), math.sqrt(repeat)
    mismatches = unequal if gaps.beyond is gaps.unequal else int(np.count_nonzero(gaps.beyond))
    return Measures(
        unequal > 0,
        mismatches * repeat,
        gaps.both_nan * repeat,
        first,
        gaps.largest,
        expected_norm * times,
        actual_norm * times,
        norm(gaps.sizes) * times,
        cosine,
        gaps.shifts,
    )


def _as_real(values: Array) -> Array:
    return np.ascontiguousarray(values).view(np.float64) if values.dtype.kind == "c" else values
