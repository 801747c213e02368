"""Single numbers that both graphs use in the same place: as many steps after the same weight, before the same ops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import TypeAlias

from mltool.compare.planner import Planner
from mltool.model.graph import Node
from mltool.model.semantics import Arithmetic
from mltool.weights.flow import Flow
from mltool.weights.inventory import Inventory, Weight
from mltool.weights.uses import WeightUse

_MOST_STEPS = 12
# Equal for uses in the same place. None if it is unknown.
_KeyOf: TypeAlias = Callable[[Inventory, WeightUse], Hashable]


def place_numbers(planner: Planner) -> None:
    plan = planner.plan
    sole = [claim for claim in plan.claims if claim.target.is_parameter and len(plan.claims_on(claim.target)) == 1]
    before = {use.node: claim.target for claim in sole for use in claim.form.uses}
    after = {use.node: claim.target for claim in sole for use in claim.target.uses}
    anchors = {plan.actual: after, plan.expected: before}  # The nodes that read a placed weight, and its target.
    keys: list[_KeyOf] = [lambda side, use: _path(side.flow, use, anchors[side])]
    if plan.shares_node_names:
        keys.append(_by_node_name)
    paired = {(claim.form.lead, claim.target) for claim in plan.claims}
    for key_of in keys:
        expected, actual = (_numbers_by(side, key_of) for side in (plan.expected, plan.actual))
        for key, numbers in expected.items():
            targets = actual.get(key, {})
            if not key or len(numbers) != 1 or len(targets) != 1:
                continue
            (number,), (target,) = numbers, targets
            if (number, target) not in paired:
                paired.add((number, target))
                planner.accept(planner.plain(number), target, "place")


def _by_node_name(side: Inventory, use: WeightUse) -> Hashable:
    if not use.node.name:
        return None
    return use.node.name, _signature(side.flow, use)


def _numbers_by(side: Inventory, key_of: _KeyOf) -> dict[Hashable, dict[Weight, None]]:
    found: dict[Hashable, dict[Weight, None]] = defaultdict(dict)
    for weight in side.weights:
        if weight.elements == 1 and weight.holds_reals and not weight.is_variable:
            for use in (use for use in weight.uses if not use.is_inner):
                found[key_of(side, use)][weight] = None
    return found


def _word(flow: Flow, node: Node) -> str:
    """Arithmetic has one word in all formats."""
    behaviour = flow.behaviour(node)
    if isinstance(behaviour, Arithmetic):
        return behaviour.symbol
    return node.op.lower().replace("_", "")


def _signature(flow: Flow, use: WeightUse) -> Hashable:
    """The ops that follow count too: an optimizer may join two numbers in a row into one."""
    word = _word(flow, use.node)
    following = {
        _word(flow, each.node) for each in flow.readings.get(use.node, ()) if not flow.reads_only_the_shape(each)
    }
    if word in ("+", "*"):
        return word, None, frozenset(following)  # The order of its operands means nothing.
    return word, use.position, frozenset(following)


def _path(flow: Flow, use: WeightUse, anchors: dict[Node, Weight]) -> Hashable:
    """The ops on the way back from a use to the nearest anchor or input."""
    node = use.node
    steps: list[Hashable] = []
    for _ in range(_MOST_STEPS):
        varying = [flow.origin(value) for value in node.inputs if value and not flow.is_constant(value)]
        if not varying:
            return None
        node, slot = max(varying, key=lambda value: flow.order.get(value.node, 0))
        if node in anchors or node.kind == "input":
            return anchors.get(node, node.name), tuple(steps), _signature(flow, use)
        steps.append((_word(flow, node), slot or 0))
    return None
