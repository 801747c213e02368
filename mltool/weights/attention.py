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
        name = agreed(each.own_name for each in sublayers)
        if name in _QKV:
            return name
        return None
    ops = weight.bias_of or [use.node for use in weight.kernel_uses if use.linear and use.linear.kind == "matrix"]
    flow = weight.inventory.flow
    if not ops and weight.stated_part == "scale":  # The norm of a query or a key.
        return agreed(_in_attention(flow, use.node) for use in weight.uses[:2])
    return agreed(_in_a_gated_layer(flow, op) or _in_attention(flow, op) for op in ops[:2])


def _readers(flow: Flow, node: Node) -> list[Reading]:
    return [each for each in flow.readings.get(node, ()) if not flow.reads_only_the_shape(each)]


def _next_linear_ops(flow: Flow, start: Node) -> list[tuple[Reading, bool]]:
    """The linear ops and fused attentions that a result reaches first, each with whether a softmax lies on the way."""
    queue = [(start, False)]
    seen = {start}
    found = []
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
    return agreed(_operand_role(flow, reading) for reading, _ in _next_linear_ops(flow, op))


def _operand_role(flow: Flow, reading: Reading) -> str | None:
    """Which operand of softmax(query @ key) @ value this is."""
    node, position, _ = reading
    behaviour = flow.behaviour(node)
    if isinstance(behaviour, Linear) and behaviour.sublayers:
        return None  # It has projections of its own.
    if _FUSED.search(node.op):
        if position < len(_QKV):
            return _QKV[position]
        return None
    if not isinstance(behaviour, Linear) or behaviour.kind != "matrix":
        return None
    operands = list(behaviour.kernels)
    values = [value for value in map(node.input, operands) if value and not flow.is_constant(value)]
    # An Einsum may take its operands in either order.
    if len(values) != 2 or position not in operands or "insum" in node.op:
        return None
    if agreed(is_past_softmax for _, is_past_softmax in _next_linear_ops(flow, node)):
        return _QKV[operands.index(position)]
    if position == operands[1] and _follows_a_softmax(flow, flow.origin(values[0]).node):
        return "value"
    return None


def _with_its_producers(flow: Flow, node: Node) -> list[Node]:
    return [node, *(flow.origin(value).node for value in node.inputs if value)]


def _follows_a_softmax(flow: Flow, node: Node) -> bool:
    """Exporters may put a guard against NaN between them."""
    return any(_SOFTMAX.search(each.op) for each in _with_its_producers(flow, node))


def _in_a_gated_layer(flow: Flow, op: Node) -> str | None:
    """Which factor of activation(gate) * up the op gives."""
    readers = _readers(flow, _past_its_bias(flow, op))
    if any(_ACTIVATION.search(each.node.op) for each in readers):
        ends = (reading for each in readers for reading in _readers(flow, each.node))
        if any(_multiplies_by_another_layer(flow, each, op) for each in ends):
            return "gate"
        return None
    if len(readers) != 1:
        return None
    other = _other_factor(flow, readers[0])
    if other is not None and any(_ACTIVATION.search(each.op) for each in _with_its_producers(flow, other)):
        return "up"
    return None


def _is_arithmetic(flow: Flow, node: Node, symbol: str) -> bool:
    behaviour = flow.behaviour(node)
    return isinstance(behaviour, Arithmetic) and behaviour.symbol == symbol


def _past_its_bias(flow: Flow, op: Node) -> Node:
    readers = _readers(flow, op)
    if op.op.endswith("Integer") and len(readers) == 1:  # Its scales come first.
        op = readers[0].node
        readers = _readers(flow, op)
    if len(readers) != 1:
        return op
    reader = readers[0].node
    if _is_arithmetic(flow, reader, "+") and any(value and flow.is_constant(value) for value in reader.inputs):
        return reader
    return op


def _other_factor(flow: Flow, reading: Reading) -> Node | None:
    """If the reader multiplies two activations, the node that gives the other one."""
    if not _is_arithmetic(flow, reading.node, "*") or reading.position > 1:
        return None
    value = reading.node.input(1 - reading.position)
    if not value or flow.is_constant(value):
        return None
    return flow.origin(value).node


def _multiplies_by_another_layer(flow: Flow, reading: Reading, gate: Node) -> bool:
    other = _other_factor(flow, reading)
    if other is None:
        return False
    near = _with_its_producers(flow, other)
    return any(flow.linear_behind(Value(each, 0), steps=2) not in (None, gate) for each in near)
