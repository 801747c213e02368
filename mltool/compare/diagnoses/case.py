"""What each diagnosis is given."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from mltool.compare.claims import Claim
from mltool.compare.elements.comparison import Comparison, compare
from mltool.compare.elements.measures import Element
from mltool.compare.placement.corners import ValueIndex
from mltool.compare.planner import Planner
from mltool.compare.verifier import Arranged
from mltool.formulas.expr import Expr

_UNRELATED = 0.9  # Below this cosine, a tensor is not its partner gone slightly wrong.
_SHORT = 1024  # Short vectors of like numbers have a high cosine anyway.


class Case(NamedTuple):
    """A comparison of real numbers that failed. `first` is its first mismatch."""

    planner: Planner
    expected_values: Callable[[], ValueIndex]
    claim: Claim
    comparison: Comparison
    arranged: Arranged
    why_so_arranged: str
    first: Element

    @property
    def is_unrelated(self) -> bool:
        return self.comparison.measures.cosine < _UNRELATED or self.comparison.expected.elements < _SHORT

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.comparison.measures.max_abs)

    def would_hold(self, expected: Expr, *, is_estimate: bool = False) -> bool:
        """Whether every element would pass against this formula. One with an estimated number gets twice the bounds."""
        rounding = replace(self.comparison.rounding, expected=expected, times=1)
        if is_estimate:
            rounding = replace(rounding, times=2)
        return compare(rounding, replace(self.comparison.tolerance, rel_l2=0)).passes
