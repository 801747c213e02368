"""By value. Single numbers and plain integers are never placed so: they agree by chance too often."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from mltool.compare.claims import Form
from mltool.compare.elements.ranges import is_uniform
from mltool.compare.name_fit import parts_conflict, size_key, size_keys
from mltool.compare.placement.corners import ValueIndex, corners
from mltool.compare.planner import Planner
from mltool.weights.inventory import Weight


def _index(planner: Planner, is_open: Callable[[Weight], object]) -> ValueIndex:
    targets = (target for target in planner.plan.open_targets() if target.is_distinctive and is_open(target))
    return ValueIndex(planner.plan, planner.verifier.tolerance, targets, size_key, is_open)


def _proposed(planner: Planner, index: ValueIndex, form: Form, variants: Iterable[Form]) -> Iterator[Weight]:
    """The targets whose corners fit one of the variants, each once."""
    seen = set()
    keys = list(filter(index.__contains__, size_keys(form)))
    for expr, _ in itertools.groupby(variant.expr for variant in variants):
        for key in keys:
            if isinstance(key, int):
                # Only the kernel of a linear op is ever reordered in other ways than by its axes.
                found = index.near(key, corners(expr), expr, in_a_plain_layout=not form.kernel_uses)
            else:
                found = index.near(key, corners(expr).only_first())  # It is padded.
            for target in found:
                # A scale found as a bias is worth a claim, which the audits then fault. Ones and zeros are not,
                # since they fit there by chance.
                if target not in seen and not (parts_conflict(form, target) and is_uniform(expr)):
                    seen.add(target)
                    yield target


def place_by_value(planner: Planner, forms: Sequence[Form]) -> None:
    plan = planner.plan
    forms = [form for form in forms if form.expr.elements > 1 and plan.is_open(form)]
    if not forms:
        return
    # Targets without a claim go first. Else two equal weights could share one target, and leave its twin over.
    for is_open in (lambda target: not plan.claims_on(target), plan.unclaimed_uses):
        index = _index(planner, is_open)
        for with_folds in (False, True):
            for form in forms:
                if plan.is_open(form) and any(key in index for key in size_keys(form)):
                    with plan.recording_errors(form.lead):
                        variants = planner.folds_of(form) if with_folds else [form]
                        for target in _proposed(planner, index, form, variants):
                            if planner.offer(form, target, "value"):
                                break


def place_copies(planner: Planner) -> None:
    """What is left in ACTUAL may be a weight that is stored again, as a tied embedding is for the output layer."""
    plan = planner.plan
    index = _index(planner, lambda target: not plan.claims_on(target))
    claimed = []
    for claim in plan.claims:
        if claim.placed_by == "map":
            claimed.append(planner.plain(claim.form.lead))  # A map's formula is only for the target that it names.
        else:
            claimed.append(claim.form)
    computed = [form for form in planner.derived if form.stated_uses and plan.is_fully_claimed(form.lead)]
    for form in dict.fromkeys([*claimed, *computed]):
        if form.expr.elements > 1 and form.lead.is_parameter and any(key in index for key in size_keys(form)):
            with plan.recording_errors(form.lead):
                for target in list(_proposed(planner, index, form, [form])):
                    if is_uniform(form.expr):
                        continue
                    if planner.fits(form, target) and planner.verifier.holds(form, target):
                        planner.accept(form, target, "copy")
