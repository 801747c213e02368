"""The values are right, but in other places."""

from __future__ import annotations

from mltool.compare.arrangement.layouts import Layout, distinct, possible_layouts, unmoved
from mltool.compare.audits.objections import Fault
from mltool.compare.claims import Form
from mltool.compare.diagnoses.case import Case
from mltool.compare.elements.block_errors import blocked
from mltool.compare.elements.permutations import likely_order
from mltool.compare.elements.ranges import is_uniform
from mltool.compare.elements.rounding import Rounding
from mltool.compare.lora.merged import Merged
from mltool.compare.placement.corners import corners
from mltool.compare.verifier import Arranged
from mltool.formulas import moves
from mltool.weights.inventory import Weight
from mltool.weights.names import without_numbers

_MOST_LOOKALIKES = 8
_LEAST_OTHER_SCALE = 0.005  # A factor that is nearer to 1 is rounding, and would be printed as 1.


def has_another_layout(case: Case) -> Fault | None:
    form, used = case.arranged
    target = case.claim.target
    if not case.is_unrelated:
        return None
    shapes = form.expr.shape, target.shape
    layouts = [each for each in distinct([*possible_layouts(*shapes), unmoved(*shapes)]) if each.moves != used.moves]
    arrangements = [Arranged(form, each) for each in layouts]
    found = case.planner.verifier.passing(arrangements, target)
    if not found:
        return None
    return Fault("transposed", _layout_fault(found.layout, used, case.why_so_arranged))


def _layout_fault(found: Layout, used: Layout, why: str) -> str:
    if found.is_reshaped and found.keeps_order and not used.is_reshaped:
        return "it was reshaped where it should have been transposed"
    done = "was not transposed"
    if not found.keeps_order:
        done = f"was transposed by {list(found.order)}"
    wanted = "no transpose"
    if not used.keeps_order:
        wanted = f"the transpose {list(used.order)}"
    return f"it {done}, but {why or 'its shape calls for'} {wanted}"


def was_not_reordered(case: Case) -> Fault | None:
    form, verifier = case.claim.form, case.planner.verifier
    if not case.arranged.form.reordering:
        return None
    layouts = distinct(possible_layouts(form.expr.shape, case.claim.target.shape))
    if verifier.passing([Arranged(form, each) for each in layouts], case.claim.target):
        return Fault("permuted", f"it kept its order, but the ops call for {case.arranged.form.reordering}")
    return None


def was_not_merged(case: Case) -> Fault | None:
    """The LoRA adapter was left out, or was merged in with another scale, as a wrong alpha gives."""
    form, target, verifier = case.claim.form, case.claim.target, case.planner.verifier
    merged = form.lead.stored
    if not isinstance(merged, Merged) or not form.is_plain:
        return None
    if verifier.holds(Form(merged.base, form.lead), target):
        return Fault("unconverted", "the adapter was not merged into it")
    factor = merged.factor_in(case.comparison.actual)
    is_another_scale = factor and abs(factor - 1) > _LEAST_OTHER_SCALE
    if is_another_scale and case.would_hold(merged.times(factor), is_estimate=True):
        return Fault("factor", f"the adapter was merged in with {factor:.3g} times its scale")
    return None


def was_not_rearranged(case: Case) -> Fault | None:
    """A map or a converter's step calls for moving elements, but ACTUAL has them where EXPECTED does."""
    form, target = case.claim.form, case.claim.target
    if not form.is_laid_out or form.is_plain or form.expr.is_computed or form.lead.shape != target.shape:
        return None
    if case.planner.verifier.holds(Form(form.lead.stored, form.lead, is_laid_out=True), target):
        return Fault("permuted", "it has kept the order that it has in EXPECTED")
    return None


def equals_another_result(case: Case) -> Fault | None:
    """It is what another tensor of ACTUAL should be, as when two layers were converted and then exchanged."""
    target, verifier = case.claim.target, case.planner.verifier
    if not case.is_unrelated or not case.claim.form.is_laid_out or is_uniform(target.stored):
        return None
    for claim in case.planner.plan.claims:
        is_a_rival = claim.target.shape == target.shape and claim.form.lead is not case.claim.form.lead
        if is_a_rival and _are_namesakes(claim.target, target) and verifier.holds(claim.form, target):
            return Fault("swapped", f"it holds the values of {claim.form.lead.own_names[0]}")
    return None


def _are_namesakes(one: Weight, other: Weight) -> bool:
    return without_numbers(one.name) == without_numbers(other.name)


def equals_another(case: Case) -> Fault | None:
    target, planner = case.claim.target, case.planner
    if not case.is_unrelated or not target.is_distinctive or is_uniform(target.stored):
        return None
    others = case.expected_values().near(target.elements, corners(target.stored), target.stored)
    for other, _ in zip(others, range(_MOST_LOOKALIKES), strict=False):
        if other is not case.claim.form.lead and planner.verifier.holds(planner.plain(other), target):
            return Fault("swapped", f"it holds the values of {other.own_names[0]}")
    lead = case.claim.form.lead
    if case.claim.form.expr.is_computed and planner.verifier.holds(planner.plain(lead), target):
        return Fault("unconverted", "it is stored as it was")
    return None


def is_permuted(case: Case) -> Fault | None:
    comparison, measures = case.comparison, case.comparison.measures
    slack = _norm_slack(comparison.rounding)
    if not case.is_finite or abs(measures.actual_norm - measures.expected_norm) > slack * measures.expected_norm:
        return None
    if measures.error_norm < 1e-3 * measures.expected_norm:
        return None
    shape = comparison.expected.shape
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    for axis in long_axes:
        order = likely_order(comparison.expected, comparison.actual, axis)
        if order and case.would_hold(moves.take(comparison.expected, order, axis)):
            noun = _noun_for(axis, long_axes)
            moved = sum(at != source for at, source in enumerate(order))
            return Fault("permuted", f"it has the right {noun} in another order; {moved:,} of {shape[axis]:,} moved")
    return None


def _norm_slack(rounding: Rounding) -> float:
    """A permutation keeps the norm, except for this share, which rounding may change."""
    if blocked(rounding):
        return 0.2
    if rounding.explains_any:
        return 0.05
    return 1e-6


def _noun_for(axis: int, long_axes: list[int]) -> str:
    if len(long_axes) == 1:
        return "elements"
    if len(long_axes) > 2:
        return f"slices along axis {axis}"
    if axis == long_axes[0]:
        return "rows"
    return "columns"
