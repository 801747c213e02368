"""The kinds of edit. Each tries one random place, and returns the right answers, or none if the place does not suit."""

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from onnx import AttributeProto, NodeProto, helper

from edit_cases.exports import Export, are_one_step

_TRIES = 2000
# Exports have many of these, so that a new node can be taken for an old one.
_UNARY_OPS = ("Relu", "Sigmoid", "Tanh", "Sqrt", "Identity")
_BINARY_OPS = ("Add", "Sub", "Mul", "Div", "MatMul")


class Line(NamedTuple):
    """Of a change, what says which edit it is."""

    kind: str
    expected: tuple[str, ...]
    actual: tuple[str, ...]
    key: str | int | None = None


Readings = list[list[Line]]  # The first is the edit as it was planted.


def _in_place(kind: str, name: str, key: str | int | None = None) -> Line:
    return Line(kind, (name,), (name,), key)


def change_attribute(export: Export, chance: random.Random) -> Readings:
    node = chance.choice(export.ops)
    if not node.attribute:
        return []
    attribute = chance.choice(node.attribute)
    if attribute.type == AttributeProto.INT:
        attribute.i += 1
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = attribute.f * 2 or 1
    elif attribute.ints:
        attribute.ints[chance.randrange(len(attribute.ints))] += 1
    else:
        return []
    return [[_in_place("attribute", node.name, attribute.name)]]


def move_wire(export: Export, chance: random.Random) -> Readings:
    """To one of the 30 nodes before it, as a slip in a residual would. The old producer may lose its only reader."""
    at = chance.randrange(len(export.ops))
    node, earlier = export.ops[at], export.ops[max(0, at - 30) : at]
    positions = [position for position, name in enumerate(node.input) if name in export.producers]
    if not positions or not earlier:
        return []
    position, source = chance.choice(positions), chance.choice(earlier).output[0]
    if not source or export.are_computed_alike(node.input[position], source):
        return []
    node.input[position] = source
    return [[_in_place("wire", node.name, position)]]


def exchange_operands(export: Export, chance: random.Random) -> Readings:
    node = chance.choice(export.ops)
    if len(node.input) != 2 or not any(name in export.producers for name in node.input):
        return []
    first, second = node.input
    if export.are_computed_alike(first, second):
        return []
    node.input[:] = [second, first]
    return [[_in_place("wire", node.name, 0), _in_place("wire", node.name, 1)]]


def replace_op(export: Export, chance: random.Random) -> Readings:
    node = chance.choice(export.ops)
    op = chance.choice(_UNARY_OPS if len(node.input) == 1 else _BINARY_OPS)
    if len(node.input) not in (1, 2) or len(node.output) != 1 or op == node.op_type:
        return []
    node.op_type, node.domain = op, ""
    del node.attribute[:]
    return [[_in_place("nodes", node.name)]]


def insert_node(export: Export, chance: random.Random) -> Readings:
    """Before one reader of a value, or before all of them."""
    value = chance.choice(list(export.producers))
    readers = export.readers[value]
    if not readers:
        return []
    if chance.random() < 0.5:
        readers = [chance.choice(readers)]
    node = helper.make_node(chance.choice(_UNARY_OPS), [value], ["inserted value"], "inserted")
    _rewire(readers, value, node.output[0])
    export.model.graph.node.append(node)
    row = _row_of(Export(export.model, export.folder), node)
    return [[Line("nodes", (), (each.name,))] for each in row]


def remove_node(export: Export, chance: random.Random) -> Readings:
    """Its readers get its first input, and the constants that only it reads go with it."""
    node = chance.choice(export.ops)
    if not node.input or len(node.output) != 1 or node.output[0] in export.outputs:
        return []
    readings = [[Line("nodes", (each.name,), ())] for each in _row_of(export, node)]
    own_constants = [name for name in node.input[1:] if name in export.constants and export.readers[name] == [node]]
    _rewire(export.readers[node.output[0]], node.output[0], node.input[0])
    export.model.graph.node.remove(node)
    for name in own_constants:
        export.drop_constant(name)
    return readings


def change_constant(export: Export, chance: random.Random) -> Readings:
    """In one element."""
    name = chance.choice(list(export.constants))
    values = export.values_of(name).copy()
    if not export.readers[name] or not values.size or values.dtype.kind not in "fiu":
        return []
    at = chance.randrange(values.size)
    values.flat[at] = 2 if values.flat[at] == 1 else 1
    export.store(name, values)
    return [[_in_place("constant", name)]]


def exchange_weights(export: Export, chance: random.Random) -> Readings:
    """Two of one type and shape."""
    weights = [name for name, tensor in export.constants.items() if np.prod(tensor.dims) > 4 and export.readers[name]]
    if len(weights) < 2:
        return []
    one, other = chance.sample(weights, 2)
    left, right = export.constants[one], export.constants[other]
    if left.dims != right.dims or left.data_type != right.data_type or export.are_computed_alike(one, other):
        return []
    ones_values, others_values = export.values_of(one), export.values_of(other)
    export.store(one, others_values)
    export.store(other, ones_values)
    return [[_in_place("constant", one), _in_place("constant", other)]]


def _rewire(readers: list[NodeProto], old: str, new: str) -> None:
    for reader in readers:
        reader.input[:] = [new if name == old else name for name in reader.input]


def _row_of(export: Export, node: NodeProto) -> list[NodeProto]:
    """The node, and the identical ones before and after it. The graph is the same without any one of them."""
    row = [node]
    for member in row:
        neighbours = [export.producers.get(member.input[0]), *export.readers[member.output[0]]]
        for other in filter(None, neighbours):
            if other not in row and (_repeats(export, member, other) or _repeats(export, other, member)):
                row.append(other)
    return row


def _repeats(export: Export, first: NodeProto, second: NodeProto) -> bool:
    if not are_one_step(first, second) or second.input[0] != first.output[0]:
        return False
    if len(export.readers[first.output[0]]) != 1:
        return False
    return all(map(export.are_computed_alike, first.input[1:], second.input[1:]))


KINDS: dict[str, Callable[[Export, random.Random], Readings]] = {
    "changed attribute": change_attribute,
    "moved wire": move_wire,
    "exchanged operands": exchange_operands,
    "replaced op": replace_op,
    "inserted node": insert_node,
    "removed node": remove_node,
    "changed constant": change_constant,
    "exchanged weights": exchange_weights,
}


def plant(export: Export, wanted: int, chance: random.Random) -> tuple[str, Readings]:
    """Make one edit of the kind with this number, or of the next kind that the model has a place for."""
    kinds = list(KINDS)
    for kind in kinds[wanted:] + kinds[:wanted]:
        for _ in range(_TRIES):
            if readings := KINDS[kind](export, chance):
                return kind, readings
    raise SystemExit("the model has no place for any edit")
