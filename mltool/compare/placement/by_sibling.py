"""By the other weight of a layer. Exporters keep the name of a bias more often than that of its kernel."""

from __future__ import annotations

from mltool.compare.planner import Planner
from mltool.weights.inventory import Weight


def place_kernels_by_biases(planner: Planner) -> None:
    plan = planner.plan
    for claim in list(plan.claims):
        # A bias that is stored once for several layers names only one of them, and does not say which.
        if len(plan.claims_on(claim.target)) == 1 and len(claim.target.uses) < 2:
            source, target = plan.expected.scale_for(claim.form.lead), plan.actual.scale_for(claim.target)
            _place(planner, source, target, is_certain=len(claim.target.bias_of) < 2)


def place_biases_by_kernels(planner: Planner) -> None:
    plan = planner.plan
    for claim in list(plan.claims):
        source, target = plan.expected.bias_for(claim.form.lead), plan.actual.bias_for(claim.target)
        is_shared = len(plan.claims_on(claim.target)) > 1 or len(claim.target.uses) > 1
        _place(planner, source, target, is_certain=not is_shared and target is not None and len(target.bias_of) < 2)


def _place(planner: Planner, source: Weight | None, target: Weight | None, *, is_certain: bool) -> None:
    plan = planner.plan
    if source is None or target is None or not plan.unclaimed_uses(target):
        return
    forms = [form for form in planner.forms_of(source) if plan.is_open(form) and planner.fits(form, target)]
    if forms and not any(planner.offer(form, target, "sibling") for form in forms):
        if is_certain and not plan.claims_on(target):
            planner.insist(forms[-1], target, "sibling")
        else:
            planner.hints.append((forms[-1], target))
