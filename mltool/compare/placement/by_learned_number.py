"""Single numbers that were trained, and have lost their names: a PReLU's slope, or CLIP's temperature.

Other single numbers are never placed by value. These are, since both sides say that they are weights.
"""

from __future__ import annotations

from mltool.compare.claims import Form
from mltool.compare.elements.ranges import is_filled_with
from mltool.compare.planner import Planner
from mltool.formulas.arithmetic import Applied
from mltool.model.semantics import Arithmetic
from mltool.weights.inventory import Weight

_MOST_NUMBERS = 256  # Each is tried against each.


def place_learned_numbers(planner: Planner) -> None:
    plan = planner.plan
    learned = [each for each in plan.unclaimed(plan.expected) if _is_learned(each)]
    if not learned:
        return
    numbers = [each for each in plan.open_targets() if each.elements == 1 and each.is_parameter and each.uses]
    for weight in learned[:_MOST_NUMBERS]:
        with plan.recording_errors(weight):
            if "logit_scale" in weight.own_names[0]:
                _place_temperature(planner, weight)
            else:
                _place_as_it_is(planner, weight, numbers)


def _is_learned(weight: Weight) -> bool:
    return weight.elements == 1 and weight.is_parameter and not weight.uses and weight.stored.dtype.is_real


def _place_as_it_is(planner: Planner, weight: Weight, numbers: list[Weight]) -> None:
    """Where an op takes a number as a weight of its own. Equal ones may be stored once, with a use for each."""
    plan = planner.plan
    targets = filter(plan.unclaimed_uses, numbers)
    for target in sorted(targets, key=lambda each: len(plan.claims_on(each)))[:_MOST_NUMBERS]:
        if planner.offer(planner.plain(weight), target, "value"):
            return


def _place_temperature(planner: Planner, weight: Weight) -> None:
    """It is stored as a logarithm, and an exporter may work out exp(logit_scale)."""
    if is_filled_with(weight.stored, 0):
        return  # A graph may multiply by 1 for many reasons.
    form = Form(Applied("exp", weight.stored), weight, note="its exponential")
    for target in filter(_is_a_factor, planner.plan.unclaimed(planner.plan.actual)):
        if planner.offer(form, target, "value"):
            return


def _is_a_factor(target: Weight) -> bool:
    if target.elements != 1 or not target.holds_reals:
        return False
    flow = target.inventory.flow
    steps = [flow.behaviour(use.node) for use in target.uses if not use.is_inner]
    return bool(steps) and all(step == Arithmetic("*") for step in steps)
