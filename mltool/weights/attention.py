"""Which projection of an attention or of a gated layer a weight belongs to, as the graph after it shows."""

from __future__ import annotations

import re

from mltool.model.graph import Node, Value
from mltool.model.semantics import Arithmetic, Linear
from mltool.weights.flow import Flow, Reading
from mltool.weights.inventory import Weight
from mltool.weights.uses import agreed

_MOST_NODES = 48
_SOFTMAX = re.compile("softmax", re.IGNORECASE)
_ACTIVATION = re.compile("sigmoid|logistic|gelu|silu|swish|relu", re.IGNORECASE)
_FUSED = re.compile(r"(^|\.)(MultiHead|GroupQuery)Attention$|^Attention$")
_QKV = ("query", "key", "value")


def role_in_graph(weight: Weight) -> str | None:
    """Query, key or value; gate or up."""
    if sublayers := [use.sublayer for use in weight.uses if use.sublayer]:
        return agreed(each.own_name if each.own_name in _QKV else None for each in sublayers)
    ops = weight.bias_of or [use.node for use in weight.kernel_uses if use.linear and use.linear.kind == "matrix"]
    flow = weight.inventory.flow
    if not ops and weight.stated_part == "scale":  # The norm of a query or a key.
        return agreed(_in_attention(flow, use.node) for use in weight.uses[:2])
    return agreed(_in_a_gated_layer(flow, op) or _in_attention(flow, op) for op in ops[:2])


def _readers(flow: Flow, node: Node) -> list[Reading]:
    return [each for each in flow.readings.get(node, ()) if not flow.reads_only_the_shape(each)]


def _next_products(flow: Flow, start: Node) -> list[tuple[Reading, bool]]:
    """The products that a result reaches first, each with whether a softmax lies on the way."""
    queue, seen, found = [(start, False)], {start}, []
    for node, is_past_softmax in queue:
        if len(queue) > _MOST_NODES:
            return []
        for reading in _readers(flow, node):
            if isinstance(flow.behaviour(reading.node), Linear) or _FUSED.search(reading.node.op):
                found.append((reading, is_past_softmax))
            elif reading.node not in seen:
                seen.add(reading.node)
                queue.append((reading.node, is_past_softmax or bool(_SOFTMAX.search(reading.node.op))))
    return found


def _in_attention(flow: Flow, op: Node) -> str | None:
    return agreed(_operand_role(flow, reading) for reading, _ in _next_products(flow, op))


def _operand_role(flow: Flow, reading: Reading) -> str | None:
    node, position, _ = reading
    behaviour = flow.behaviour(node)
    if isinstance(behaviour, Linear) and behaviour.sublayers:
        return None  # It has projections of its own.
    if _FUSED.search(node.op):
        return _QKV[position] if position < 3 else None
    operands = list(behaviour.kernels) if isinstance(behaviour, Linear) and behaviour.kind == "matrix" else []
    values = [value for value in map(node.input, operands) if value and not flow.is_constant(value)]
    # An Einsum may take its operands in either order.
    if len(values) != 2 or position not in operands or "insum" in node.op:
        return None
    if agreed(is_past_softmax for _, is_past_softmax in _next_products(flow, node)):
        return _QKV[operands.index(position)]
    return "value" if position == operands[1] and _follows_a_softmax(flow, flow.origin(values[0]).node) else None


def _follows_a_softmax(flow: Flow, node: Node) -> bool:
    """Exporters may put a guard against NaN between them."""
    producers = (flow.origin(value).node for value in node.inputs if value)
    return any(_SOFTMAX.search(each.op) for each in (node, *producers))


def _in_a_gated_layer(flow: Flow, op: Node) -> str | None:
    """activation(gate) * up"""
    readers = _readers(flow, _past_its_bias(flow, op))
    if any(_ACTIVATION.search(each.node.op) for each in readers):
        ends = (reading for each in readers for reading in _readers(flow, each.node))
        return "gate" if any(_multiplies_by_a_product(flow, each, op) for each in ends) else None
    if len(readers) != 1 or (other := _other_factor(flow, readers[0])) is None:
        return None
    near = (other, *(flow.origin(value).node for value in other.inputs if value))
    return "up" if any(_ACTIVATION.search(each.op) for each in near) else None


def _symbol(flow: Flow, node: Node) -> str | None:
    behaviour = flow.behaviour(node)
    return behaviour.symbol if isinstance(behaviour, Arithmetic) else None


def _past_its_bias(flow: Flow, op: Node) -> Node:
    readers = _readers(flow, op)
    if op.op.endswith("Integer") and len(readers) == 1:  # Its scales come first.
        op = readers[0].node
        readers = _readers(flow, op)
    is_added = len(readers) == 1 and _symbol(flow, readers[0].node) == "+"
    return (
        readers[0].node
        if is_added and any(value and flow.is_constant(value) for value in readers[0].node.inputs)
        else op
    )


def _other_factor(flow: Flow, reading: Reading) -> Node | None:
    value = reading.node.input(1 - reading.position) if _symbol(flow, reading.node) == "*" else None
    return flow.origin(value).node if value and reading.position < 2 and not flow.is_constant(value) else None


def _multiplies_by_a_product(flow: Flow, reading: Reading, gate: Node) -> bool:
    other = _other_factor(flow, reading)
    near = (other, *(flow.origin(value).node for value in other.inputs if value)) if other else ()
    return any(flow.linear_behind(Value(each, 0), 2) not in (None, gate) for each in near)
