"""An ML program: functions of blocks of ops. Every value has one name, and an op's inputs have names but no order."""

from __future__ import annotations

from functools import partial

from mltool.errors import ModelError
from mltool.formats.coreml import compressed, program_values
from mltool.formats.coreml.constants import ConstantOp
from mltool.formats.coreml.context import Context
from mltool.formats.coreml.description import add_features
from mltool.formats.coreml.graphs import Block, Row, Weight
from mltool.formats.protobuf.schema import Message
from mltool.model.attributes import Attribute
from mltool.model.graph import Kind, Node, Value
from mltool.model.metadata import Signature
from mltool.support.wording import listed

# An op has these inputs first, in this order, and then the others by name.
_LEADING = (
    *("x", "y", "values", "data", "cond", "a", "b", "query", "key", "value", "input", "indices", "updates"),
    *("weight", "weight_ih", "weight_hh", "bias", "gamma", "beta", "mean", "variance"),
)
_RANKS = {name: rank for rank, name in enumerate(_LEADING)}
_BLOCK_NAMES = {"cond": ("true", "false"), "while_loop": ("cond", "body")}
_WRITERS = ("write_state", "coreml_update_state")


def read_program(context: Context, model: Message, name: str, prefix: str) -> Block:
    """Adds a graph for each function, and gives that of the default one. `prefix` is for the keys of metadata."""
    functions = {entry.key: entry.value for entry in model.mlProgram.functions}
    default = model.description.defaultFunctionName or "main"
    if default not in functions:
        raise ModelError(f"its program has no function {default}; it has {listed(sorted(functions)) or 'none'}")
    blocks = {}
    for key in (default, *sorted(functions.keys() - {default})):
        graph_name = name if key == "main" else prefix + key
        blocks[key] = _function(context, functions[key], graph_name)
        context.metadata.add(f"{prefix}opset", functions[key].opset, main=not prefix)
    for described in model.description.functions:
        add_features(context.metadata, f"{prefix}functions.{described.name}.", described)
    if len(blocks) > 1 and not prefix:
        context.metadata.add("defaultFunctionName", default)
        context.signatures += [_signature(key, block) for key, block in blocks.items()]
    return blocks[default]


def _signature(name: str, block: Block) -> Signature:
    inputs = {value.name: value.declaration for value in block.inputs}
    outputs = {value.name: value.declaration for value in block.outputs}
    return Signature(name, block, inputs, outputs)


def _function(context: Context, function: Message, name: str) -> Block:
    bodies = {entry.key: entry.value for entry in function.block_specializations}
    if function.opset not in bodies:
        raise ModelError(f"its function {name} has no block for its opset {function.opset!r}")
    if others := sorted(bodies.keys() - {function.opset}):
        context.notes.append(f"{name} is read for {function.opset}; its blocks for {listed(others)} are skipped")
    block = context.new_block(name)
    for variable in function.inputs:
        block.add_input(program_values.declaration(variable))
    _BlockReader(context, block, bodies[function.opset]).read()
    return block


class _BlockReader:
    """Fills one graph from one block."""

    def __init__(self, context: Context, block: Block, message: Message) -> None:
        self._context = context
        self._block = block
        self._message = message
        self._only_parts = _only_parts(message)

    def read(self) -> None:
        block = self._block
        block.has_unique_names = True
        for variable in self._message.inputs:
            block.add_input(program_values.declaration(variable))
        for position, op in enumerate(self._message.operations):
            name = op.outputs[0].name if op.outputs else f"#{position}"
            block.define(self._add(op, name))
        block.results = [block.look_up(name) for name in self._message.outputs]

    def _add(self, op: Message, name: str) -> Node:
        context = self._context
        block = self._block
        holds_a_weight = op.type == "const" or op.type.startswith(compressed.PREFIX)
        stated = {entry.key: entry.value for entry in op.attributes}
        row = Row([program_values.declaration(variable) for variable in op.outputs])
        for entry in sorted(op.inputs, key=lambda entry: (_RANKS.get(entry.key, len(_RANKS)), entry.key)):
            bindings = entry.value.arguments
            if holds_a_weight and len(bindings) == 1 and bindings[0].HasField("value"):
                stated[entry.key] = bindings[0].value  # For iOS 18 a part is an input, and before that an attribute.
            else:
                row.inputs[entry.key] = [self._bound(f"{name}/{entry.key}", each) for each in bindings]
        for value in stated.values():
            self._open_file_of(value)
        row.attributes = partial(_attributes, context, stated)
        kind: Kind = "op"
        if holds_a_weight and op.outputs:
            row.read_weight = ConstantOp(context, op.type, row, stated)
            is_a_step = name in self._only_parts or op.type in compressed.TO_SPARSE  # Towards another op's weight.
            if op.type == "const" or not is_a_step:
                kind = "constant"
        node = block.add(name, op.type, kind, row)
        for index, inner in enumerate(op.blocks):
            self._add_block(node, index, inner)
        if op.type in _WRITERS or not op.outputs:
            block.side_effects.append(node)
        return node

    def _bound(self, name: str, binding: Message) -> Value:
        """An input either names a value or holds one. One that it holds becomes a constant, called `name`."""
        if not binding.HasField("value"):
            return self._block.look_up(binding.name)
        self._open_file_of(binding.value)
        return self._block.add_weight(name, lambda: Weight(program_values.tensor(self._context, name, binding.value)))

    def _open_file_of(self, value: Message) -> None:
        if value.HasField("blobFileValue"):
            self._context.blobs.open(value.blobFileValue.fileName)

    def _add_block(self, holder: Node, index: int, message: Message) -> None:
        attribute = _block_name(holder.op, index)
        inner = self._context.new_block(f"{holder.name}.{attribute}", self._block)
        inner.holder = holder
        self._block.rows[holder.row].blocks[attribute] = [inner]
        _BlockReader(self._context, inner, message).read()


def _block_name(op: str, index: int) -> str:
    names = _BLOCK_NAMES.get(op, ())
    if index < len(names):
        return names[index]
    return f"block{index}"


def _only_parts(block: Message) -> set[str]:
    """The values that are read only to decompress others. Listing them would count a weight twice."""
    parts: set[str] = set()
    others: set[str] = set()
    blocks = [block]
    for each in blocks:  # An inner block may read a value of this one.
        others.update(each.outputs)
        for op in each.operations:
            names = (binding.name for entry in op.inputs for binding in entry.value.arguments)
            if op.type.startswith(compressed.PREFIX):
                parts.update(names)
            else:
                others.update(names)
            blocks += op.blocks
    return parts - others


def _attributes(context: Context, stated: dict[str, Message]) -> dict[str, Attribute]:
    """`val` is the constant itself, and `name` the converter's name for the op."""
    shown = sorted(stated.keys() - {"val", "name"})
    return {name: program_values.attribute(context, name, stated[name]) for name in shown}
