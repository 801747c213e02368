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
from mltool.model.declarations import Declaration, Reader, shape_from
from mltool.model.graph import Node, Value
from mltool.model.metadata import Metadata
from mltool.support.wording import decode

_FEED_LIST, _FETCH_LIST, _READER, _RAW = 9, 10, 15, 17
_UNSTORED_KINDS = (_FEED_LIST, _FETCH_LIST, _READER, _RAW)
_MAIN_OUTPUTS = ("Out", "Output", "Y")
_TYPE_ATTRIBUTES = {"dtype", "in_dtype", "out_dtype"}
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
    producer = f"Paddle {version // 10**6}.{version // 1000 % 1000}.{version % 1000}" if version > 0 else None
    metadata = Metadata()
    metadata.add("version", version)
    for pair in program.op_version_map.pair:
        metadata.add(f"op_version_map.{pair.op_name}", pair.op_version.version)
    return Program(_blocks(program), producer, metadata)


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
        outer = scopes[message.parent_idx] if 0 <= message.parent_idx < index else None
        holder = holders.get(index)
        name = f"{holder.node.name}.{holder.attribute}" if holder else ""
        block = Block(name if index else "main", outer and outer.block)
        if holder:
            holder.scope.block.details[holder.node.row].blocks[holder.attribute] = [block]
        scope = _Scope(block, message, outer, holder.position if holder and holder.scope is outer else None)
        scopes.append(scope)
        for position, op in enumerate(message.ops):
            node = scope.add_op(position, op)
            held = (each for each in op.attrs if each.type == _BLOCK)
            holders.update({each.block_idx: _Holder(scope, position, node, each.name) for each in held})
    return [scope.block for scope in scopes]


class _Scope:
    """The variables of a block, and the ops that have written each so far."""

    def __init__(self, block: Block, message: Message, outer: _Scope | None, held_at: int | None) -> None:
        self.block, self._outer, self._held_at = block, outer, held_at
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
        node = self.block.add(
            outputs[0] if outputs else f"#{position}", op.type, "input" if op.type == "feed" else "op", details
        )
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
        return self._variables.get(name) or (self._outer and self._outer._variable(name))

    def _read(self, name: str, position: int | None) -> Value | None:
        """The value of a variable just before the op at `position`."""
        writes = self._writes.get(name, [])
        earlier = len(writes) if position is None else bisect.bisect_left(writes, position, key=lambda write: write[0])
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
        return self._outer._read(name, self._held_at) if self._outer else Value(self.block.undefined(name), 0)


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
    value: Attribute = decode(item) if isinstance(item, bytes) else Float32(item) if field in ("f", "floats") else item
    return value


def _reader(node: Node, op: Message, variable: Message, details: Details) -> Reader:
    wrapped = (name for slot in op.inputs if slot.parameter == "UnderlyingReader" for name in slot.arguments)
    tensors = [declared.tensor for declared in variable.type.reader.dense_tensor]
    checked = details.attributes.get("need_check_feed")
    reader = Reader(
        node.name,
        node.op,
        tuple(wrapped),
        None,
        None,
        tuple(map(bool, checked)) if isinstance(checked, tuple) else None,
    )
    if tensors:
        shapes = tuple(tuple(tensor.dims) for tensor in tensors)
        return dataclasses.replace(reader, shapes=shapes, dtypes=tuple(str(dtype_of(t.data_type)) for t in tensors))
    lists = {attribute.name: list(attribute.ints) for attribute in op.attrs}
    if not lists.get("ranks"):
        return reader
    bounds = itertools.pairwise(itertools.accumulate(lists["ranks"], initial=0))
    shapes = tuple(tuple(lists.get("shape_concat", [])[start:stop]) for start, stop in bounds)
    return dataclasses.replace(
        reader, shapes=shapes, dtypes=tuple(str(dtype_of(c)) for c in lists.get("dtypes", ())) or None
    )
