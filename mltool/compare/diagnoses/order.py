"""The order of the diagnoses. The first that holds is stated."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from mltool.compare.audits.objections import Fault
from mltool.compare.claims import Claim
from mltool.compare.diagnoses import block_errors, places, values
from mltool.compare.diagnoses.case import Case
from mltool.compare.diagnoses.shapes import why_incomparable
from mltool.compare.placement.corners import ValueIndex
from mltool.compare.planner import Planner
from mltool.compare.verifier import Verified
from mltool.formulas.expr import dtype_of

_LARGEST_FILL = 1 << 20
_FROM_THE_MEASURES: tuple[Callable[[Case], Fault | None], ...] = (
    values.holds_nan,
    values.overflowed,
    values.is_all_zero,
)
_FROM_THE_ELEMENTS = (
    places.was_not_merged,
    values.has_other_scales,
    values.has_no_known_scales,
    values.is_off_by_an_offset,
    values.is_off_by_a_factor,
    values.was_clipped,
    places.has_another_layout,
    places.was_not_reordered,
    places.was_not_rearranged,
    places.equals_another,
    places.equals_another_result,
    places.is_permuted,
    block_errors.is_beyond_its_type,
    values.is_too_coarse,
)


class Diagnostician:
    """Each diagnosis first looks at the measures, so that a tensor which was merely trained is not read again."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner

    @cached_property
    def _expected_values(self) -> ValueIndex:
        plan = self.planner.plan
        tolerance = self.planner.verifier.tolerance
        weights = (weight for weight in plan.expected.weights if weight.is_distinctive)
        return ValueIndex(plan, tolerance, weights, lambda weight: weight.elements, bool)

    def why_different(self, claim: Claim, verified: Verified) -> Fault | None:
        comparison, arranged = verified.comparison, verified.arranged
        if comparison is None or arranged is None:
            return why_incomparable(self.planner, claim, verified)
        first = comparison.measures.first
        if first is None or not dtype_of(comparison.expected).is_real or not dtype_of(comparison.actual).is_real:
            return None
        case = Case(
            self.planner, lambda: self._expected_values, claim, comparison, arranged, verified.choice.why, first
        )
        # A fill of a few bytes was compared without being expanded, which most diagnoses would do.
        is_a_fill = comparison.expected.elements > max(_LARGEST_FILL, 64 * claim.target.constant.storage.stored_bytes)
        diagnoses = _FROM_THE_MEASURES
        if not is_a_fill:
            diagnoses += _FROM_THE_ELEMENTS
        return next(filter(None, (diagnosis(case) for diagnosis in diagnoses)), None)
