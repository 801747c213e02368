"""By value. Single numbers and plain integers are never placed so: they agree by chance too often."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from mltool.compare.claims import Form
from mltool.compare.elements.ranges import is_uniform
from mltool.compare.labels import parts_conflict, size_key, size_keys
from mltool.compare.placement.corners import ValueIndex, corners
from mltool.compare.planner import Planner
from mltool.weights.inventory import Weight


def _index(planner: Planner, is_open: Callable[[Weight], object]) -> ValueIndex:
    targets = (target for target in planner.plan.open_targets() if target.is_distinctive and is_open(target))
    return ValueIndex(planner.plan, planner.verifier.tolerance, targets, size_key, is_open)


def _proposed(planner: Planner, index: ValueIndex, form: Form, variants: Iterable[Form]) -> Iterator[Weight]:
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
                # Ones and zeros fit too many places for a contradiction to mean anything.
                if target not in seen and not (parts_conflict(form, target) and is_uniform(expr)):
                    seen.add(target)
                    yield target


def place_by_value(planner: Planner, forms: Sequence[Form]) -> None:
    plan = planner.plan
    forms = [form for form in forms if form.expr.elements > 1 and plan.is_open(form)]
    # Targets that have no claim go first, so that none is left over because its equal was shared.
    for is_open in (lambda target: not plan.claims_on(target), plan.unclaimed_uses) if forms else ():
        index = _index(planner, is_open)
        for with_folds in (False, True):
            for form in forms:
                if plan.is_open(form) and any(key in index for key in size_keys(form)):
                    with plan.reading(form.lead):
                        variants = planner.folds_of(form) if with_folds else [form]
                        any(
                            planner.offer(form, target, "value") for target in _proposed(planner, index, form, variants)
                        )


def place_copies(planner: Planner) -> None:
    """What is left in ACTUAL may be a weight that is stored again, as a tied embedding is for the output layer."""
    plan = planner.plan
    index = _index(planner, lambda target: not plan.claims_on(target))
    claimed = [planner.plain(claim.form.lead) if claim.placed_by == "map" else claim.form for claim in plan.claims]
    computed = [form for form in planner.derived if form.stated_uses and plan.is_kept(form.lead)]
    for form in dict.fromkeys([*claimed, *computed]):
        if form.expr.elements > 1 and form.lead.is_parameter and any(key in index for key in size_keys(form)):
            with plan.reading(form.lead):
                for target in list(_proposed(planner, index, form, [form])):
                    if (
                        not is_uniform(form.expr)
                        and planner.fits(form, target)
                        and planner.verifier.holds(form, target)
                    ):
                        planner.accept(form, target, "copy")
