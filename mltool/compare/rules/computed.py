"""f(a, b, ...), for whatever EXPECTED's graph computes from constants alone: an optimizer stores the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from mltool.compare.claims import Form, any_target, merged
from mltool.compare.plan import Plan
from mltool.weights.flow import Reading
from mltool.weights.inventory import Inventory, Weight
from mltool.weights.uses import WeightUse


def forms(plan: Plan) -> list[Form]:
    flow = plan.expected.flow
    results = (node for node in flow.order if node in flow.constant_valued and node.kind != "constant")
    readings = (each for node in results for each in flow.readings.get(node, ()))
    outermost = (each for each in readings if each.node not in flow.constant_valued)
    return merged(form for reading in outermost for form in _read_at(plan.expected, reading))


def _read_at(inventory: Inventory, reading: Reading) -> Iterator[Form]:
    node, position, via = reading
    found = inventory.evaluator.at(node, position)
    if not found:
        return
    weights = [weight for weight in inventory.weights_in(found.expr) if weight.is_parameter]
    value = node.input(position)
    if not weights or value is None:
        return
    use = WeightUse(node, position, via, inventory.flow.behaviour(node), tuple(range(len(found.expr.shape))), False)
    if use.is_setting:
        return
    lead = max(weights, key=lambda weight: (weight.elements, weight.part == use.part))
    labels = [*inventory.labels_of([inventory.flow.origin(value).node, *via, node]), *lead.own_names]
    allows_target: Callable[[Weight], bool] = any_target
    if found.expr.is_computed:
        allows_target = partial(_is_not_computed_again, lead)
    yield Form(
        found.expr,
        lead,
        tuple(weight for weight in weights if weight is not lead),
        "computed ahead",
        found.places,
        allows_target=allows_target,
        stated_uses=[use],
        stated_labels=labels,
    )


def _is_not_computed_again(lead: Weight, target: Weight) -> bool:
    """If EXPECTED takes exp(w) and ACTUAL still has that Exp, the target must hold w and not the result."""
    before, after = ({use.node.op for use in each.uses if use.is_inner} for each in (lead, target))
    return not before & after
