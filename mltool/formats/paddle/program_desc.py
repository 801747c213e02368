"""ProgramDesc, the protobuf form of a program. Its variables have names, and may be written many times."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
from typing import NamedTuple

from mltool import limits
from mltool.errors import ModelError
from mltool.formats.origin import Origin
from mltool.formats.paddle.graphs import Block, Details, Program
from mltool.formats.paddle.parameters import TYPES, dtype_of
from mltool.formats.protobuf.document import parse_binary
from mltool.formats.protobuf.schema import Message
from mltool.model.attributes import Attribute, Float32, TypeCode, undecoded
from mltool.model.declarations import Declaration, PipelineStage, shape_from
from mltool.model.graph import Kind, Node, Value
from mltool.model.metadata import Metadata
from mltool.support.wording import decode

_FEED_LIST, _FETCH_LIST, _READER, _RAW = 9, 10, 15, 17
_UNSTORED_KINDS = (_FEED_LIST, _FETCH_LIST, _READER, _RAW)
_MAIN_OUTPUTS = ("Out", "Output", "Y")
_TYPE_ATTRIBUTES = {"dtype", "in_dtype", "out_dtype"}
# By an attribute's type: the field that holds its value.
_ATTRIBUTE_FIELDS = (
    *("i", "f", "s", "ints", "floats", "strings", "b", "bools", "block_idx", "l", "blocks_idx", "longs"),
    *("float64s", "var_name", "vars_name", "float64", "scalar", "scalars"),
)
_BLOCK = _ATTRIBUTE_FIELDS.index("block_idx")


def read_program_desc(origin: Origin) -> Program:
    program = parse_binary(origin.source, "paddle.Program").root
    if not program.blocks:
        raise ModelError("it has no blocks, so it is no Paddle program")
    version = program.version.version
    metadata = Metadata()
    metadata.add("version", version)
    for pair in program.op_version_map.pair:
        metadata.add(f"op_version_map.{pair.op_name}", pair.op_version.version)
    return Program(_blocks(program), _producer(version), metadata)


def _producer(version: int) -> str | None:
    """2.6.1 is stored as 2006001."""
    if version <= 0:
        return None
    return f"Paddle {version // 10**6}.{version // 1000 % 1000}.{version % 1000}"


class _Holder(NamedTuple):
    """The op whose attribute names a block."""

    scope: _Scope
    position: int
    node: Node
    attribute: str


def _blocks(program: Message) -> list[Block]:
    scopes: list[_Scope] = []
    holders: dict[int, _Holder] = {}
    for index, message in enumerate(program.blocks):
        outer = None
        if 0 <= message.parent_idx < index:
            outer = scopes[message.parent_idx]
        holder = holders.get(index)
        block = Block(_block_name(index, holder), outer and outer.block)
        held_at = None
        if holder:
            holder.scope.block.details[holder.node.row].blocks[holder.attribute] = [block]
            if holder.scope is outer:
                held_at = holder.position
        scope = _Scope(block, message, outer, held_at)
        scopes.append(scope)
        for position, op in enumerate(message.ops):
            node = scope.add_op(position, op)
            held = (each for each in op.attrs if each.type == _BLOCK)
            holders.update({each.block_idx: _Holder(scope, position, node, each.name) for each in held})
    return [scope.block for scope in scopes]


def _block_name(index: int, holder: _Holder | None) -> str:
    if index == 0:
        return "main"
    if holder is None:
        return ""
    return f"{holder.node.name}.{holder.attribute}"


class _Scope:
    """The variables of a block, and the ops that have written each so far."""

    def __init__(self, block: Block, message: Message, outer: _Scope | None, held_at: int | None) -> None:
        self.block = block
        self._outer = outer
        self._held_at = held_at  # The position, in the outer block, of the op that holds this one.
        self._depth: int = outer._depth + 1 if outer else 0
        if self._depth > limits.NESTING:
            raise ModelError(f"its blocks are nested more than {limits.NESTING} deep")
        self._variables = {variable.name: variable for variable in message.vars}
        self._writes: dict[str, list[tuple[int, Value]]] = {}
        self._declared: dict[str, Node] = {}
        for name, variable in self._variables.items():
            if variable.persistable and variable.type.type not in _UNSTORED_KINDS:
                self._declared[name] = block.add(name, None, "constant", Details([_declaration(name, variable)]))

    def add_op(self, position: int, op: Message) -> Node:
        slots = {slot.parameter: [self._read(name, position) for name in self._data(slot)] for slot in op.inputs}
        main_first = sorted(op.outputs, key=lambda slot: slot.parameter not in _MAIN_OUTPUTS)
        outputs = [name for slot in main_first for name in slot.arguments]
        variables = [self._variable(name) for name in outputs]
        details = Details(
            list(map(_declaration, outputs, variables)),
            {attribute.name: _attribute(attribute) for attribute in op.attrs},
            list(itertools.chain.from_iterable(slots.values())),
            dict(slots),
            [slot.parameter for slot in main_first for _ in slot.arguments],
        )
        node_name = outputs[0] if outputs else f"#{position}"
        kind: Kind = "input" if op.type == "feed" else "op"
        node = self.block.add(node_name, op.type, kind, details)
        for slot, name in enumerate(outputs):
            self._writes.setdefault(name, []).append((position, Value(node, slot)))
        if op.type == "fetch":
            self.block.fetched += filter(None, details.inputs)
        holds_block = any(attribute.type == _BLOCK for attribute in op.attrs)
        if holds_block or not outputs or any(variable and variable.persistable for variable in variables):
            self.block.side_effects.append(node)
        if variables and variables[0] and variables[0].type.type == _READER:
            self.block.declared_readers.append(_reader(node, op, variables[0], details))
        return node

    def _data(self, slot: Message) -> list[str]:
        """The names in an input slot, less the plumbing that brings data into the program."""
        if slot.parameter == "blocking_queue":
            return []
        kinds = ((name, self._variable(name)) for name in slot.arguments)
        return [name for name, variable in kinds if not variable or variable.type.type != _FEED_LIST]

    def _variable(self, name: str) -> Message | None:
        if name in self._variables:
            return self._variables[name]
        if self._outer:
            return self._outer._variable(name)
        return None

    def _read(self, name: str, position: int | None) -> Value | None:
        """The value of a variable just before the op at `position` or, if that is None, after all ops so far."""
        writes = self._writes.get(name, [])
        earlier = len(writes)
        if position is not None:
            earlier = bisect.bisect_left(writes, position, key=lambda write: write[0])
        if earlier:
            return writes[earlier - 1][1]
        if name in self._variables:
            if name not in self._declared:
                self._declared[name] = self.block.add(
                    name, None, "input", Details([_declaration(name, self._variables[name])])
                )
            return Value(self._declared[name], 0)
        if name == "@EMPTY@":
            return None
        if self._outer:
            return self._outer._read(name, self._held_at)
        return Value(self.block.undefined(name), 0)


def _declaration(name: str, variable: Message | None) -> Declaration:
    if variable is None or not variable.type.HasField("dense_tensor"):
        return Declaration(name)
    tensor = variable.type.dense_tensor.tensor
    return Declaration(name, dtype_of(tensor.data_type), shape_from(tensor.dims))


def _attribute(message: Message) -> Attribute:
    if not 0 <= message.type < len(_ATTRIBUTE_FIELDS):
        return undecoded([message.SerializeToString(deterministic=True)])
    field = _ATTRIBUTE_FIELDS[message.type]
    stored = getattr(message, field)
    if field == "i" and message.name in _TYPE_ATTRIBUTES and stored in TYPES:
        return TypeCode(str(TYPES[stored][0]), TYPES[stored][1], stored)
    if hasattr(stored, "append"):
        return tuple(_item(field, item) for item in stored)
    return _item(field, stored)


def _item(field: str, item: Message) -> Attribute:
    if field in ("scalar", "scalars"):
        values: dict[int, Attribute] = {1: item.b, 2: item.i, 3: item.r, 4: complex(item.c.r, item.c.i)}
        return values.get(item.type)
    if isinstance(item, bytes):
        return decode(item)
    if field in ("f", "floats"):
        return Float32(item)
    value: Attribute = item
    return value


def _reader(node: Node, op: Message, variable: Message, details: Details) -> PipelineStage:
    wrapped = (name for slot in op.inputs if slot.parameter == "UnderlyingReader" for name in slot.arguments)
    tensors = [declared.tensor for declared in variable.type.reader.dense_tensor]
    reader = PipelineStage(node.name, node.op, tuple(wrapped))
    checked = details.attributes.get("need_check_feed")
    if isinstance(checked, tuple):
        reader = dataclasses.replace(reader, need_check_feed=tuple(map(bool, checked)))
    if tensors:
        shapes = tuple(tuple(tensor.dims) for tensor in tensors)
        names = tuple(str(dtype_of(tensor.data_type)) for tensor in tensors)
        return dataclasses.replace(reader, shapes=shapes, dtypes=names)
    # Otherwise the op may state them, with all shapes run together in one list.
    lists = {attribute.name: list(attribute.ints) for attribute in op.attrs}
    if not lists.get("ranks"):
        return reader
    bounds = itertools.pairwise(itertools.accumulate(lists["ranks"], initial=0))
    shapes = tuple(tuple(lists.get("shape_concat", [])[start:stop]) for start, stop in bounds)
    names = tuple(str(dtype_of(code)) for code in lists.get("dtypes", ()))
    return dataclasses.replace(reader, shapes=shapes, dtypes=names or None)
