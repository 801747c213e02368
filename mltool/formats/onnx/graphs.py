"""The nodes of an ONNX graph, subgraph or function."""

from __future__ import annotations

import operator
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from mltool.arrays.quantization import Quantization, Scales
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.formats.onnx.activation_scales import ActivationScales
from mltool.formats.onnx.attributes import attribute_value, constant_in, graphs_in
from mltool.formats.onnx.prose_defaults import prose_defaults
from mltool.formats.onnx.quantization import find_quantization
from mltool.formats.onnx.schemas import Schema, schema_of, spelt_out
from mltool.formats.onnx.tensors import TYPES, TensorReader, holds_its_bytes
from mltool.formats.protobuf.schema import Message
from mltool.model.attributes import Attribute, undecoded
from mltool.model.declarations import Declaration, Roles, Size, Slot
from mltool.model.graph import Columns, Constant, Graph, Node, Value, Wiring
from mltool.support.wording import decode

STANDARD_DOMAINS = ("", "ai.onnx")

_Key = TypeVar("_Key")
_Answer = TypeVar("_Answer")


def own_domain(domain: str) -> str:
    """The standard domain has two spellings, of which mltool uses one."""
    return "ai.onnx" if domain in STANDARD_DOMAINS else domain


def opsets_in(message: Message) -> dict[str, int]:
    """Of a model or a function, by domain."""
    return {own_domain(opset.domain): opset.version for opset in message.opset_import}


class _Remembered(Generic[_Key, _Answer]):
    """A search that runs once for each key, also if it fails."""

    def __init__(self, search: Callable[[_Key], _Answer]) -> None:
        self._search = search
        self._answers: dict[_Key, _Answer] = {}
        self._faults: dict[_Key, ModelError] = {}

    def __call__(self, key: _Key) -> _Answer:
        if fault := self._faults.get(key):
            raise ModelError(fault.cause, fault.path)
        if key not in self._answers:
            try:
                self._answers[key] = self._search(key)
            except ModelError as error:
                self._faults[key] = error
                raise
        return self._answers[key]


@dataclass(frozen=True)
class Context:
    """What the graphs of a model, or of one of its functions, share."""

    reader: TensorReader
    opsets: Mapping[str, int]
    functions: dict[tuple[str, str, str], OnnxGraph] = field(default_factory=dict)  # By domain, name and overload.
    # Each search walks all uses of a value, and is asked for again at each of them.
    quantization_of: Callable[[Constant], Quantization | None] = field(
        default_factory=lambda: _Remembered(find_quantization)
    )
    scales_of: Callable[[Value], Scales | None] = field(default_factory=lambda: _Remembered(ActivationScales().find))


class _Producers(NamedTuple):
    """Where each value of a graph comes from. Of two with one name, the last counts."""

    rows: dict[str, int]
    slots: dict[tuple[int, str], int]  # By row and name, only for the nodes with several outputs.


class OnnxGraph(Graph):
    """Its rows are the declared inputs, the dense and then the sparse initializers, and the nodes."""

    def __init__(
        self, name: str, context: Context, message: Message, outer: OnnxGraph | None = None, *, is_plain: bool = False
    ) -> None:
        """`is_plain` promises that all nodes are of the standard domain, and that none holds a graph."""
        self._context = context
        self._message = message
        self._outer = outer
        self._is_function = message.DESCRIPTOR.name == "Function"
        self._stored = message.node
        super().__init__(name, Columns([], [], []), outer)
        self._declare_values()
        self._first_stored = len(self.columns.names)
        self._subgraphs: dict[int, dict[str, list[Graph]]] = {}
        self._add_nodes()
        if not is_plain:
            self._add_domains_and_subgraphs()

    def _declare_values(self) -> None:
        self._initializers: Sequence[Message] = ()
        stored = []
        if not self._is_function:
            self._initializers = self._message.initializer
            stored = list(map(operator.attrgetter("name"), self._initializers))
            stored += [tensor.values.name for tensor in self._message.sparse_initializer]
        if self._message.input:
            inputs = self._names(self._message.input)
            has_value = set(inputs).intersection(stored)  # An initializer may be an input too. It gets only one row.
            for index, name in enumerate(inputs):
                if name not in has_value:
                    self.columns.append(name or f"#{index}", None, "input")
        self._first_initializer = len(self.columns.names)
        if not all(stored):
            stored = [name or f"#{index}" for index, name in enumerate(stored)]
        self.columns.extend(Columns.declared(stored, "constant"))

    def _add_nodes(self) -> None:
        """A wide graph spends its time here, so names are left for later."""
        # protobuf makes a new string on each access. Interning keeps one for each op.
        ops: list[str | None] = list(map(sys.intern, map(operator.attrgetter("op_type"), self._stored)))
        self.columns.extend(Columns([""] * len(ops), ops, ["op"] * len(ops)))
        if "Constant" not in ops:
            return
        for row in self.rows_with_op(["Constant"]):
            if _holds_its_value(self._stored[row - self._first_stored]):
                self.columns.kinds[row] = "constant"

    def _add_domains_and_subgraphs(self) -> None:
        holders = []
        for row, message in enumerate(self._stored, self._first_stored):
            if message.domain not in STANDARD_DOMAINS:
                self.columns.ops[row] = sys.intern(f"{message.domain}.{message.op_type}")
            if attributes := message.attribute:
                holders += [(row, each) for each in attributes if each.HasField("g") or each.graphs]
        for row, attribute in holders:
            self._add_subgraphs(self.node(row), attribute)

    def name_at(self, row: int) -> str:
        index = row - self._first_stored
        if index < 0:
            return self.columns.names[row]
        message = self._stored[index]
        name: str = message.name or next(filter(None, message.output), f"#{index}")
        return name

    @cached_property
    def _producers(self) -> _Producers:
        rows = dict(zip(self.columns.names, range(self._first_stored), strict=False))
        slots: dict[tuple[int, str], int] = {}
        for row, message in enumerate(self._stored, self._first_stored):
            outputs = message.output
            if len(outputs) == 1:
                rows[outputs[0]] = row
            else:
                rows.update(dict.fromkeys(outputs, row))
                slots.update(((row, name), slot) for slot, name in enumerate(outputs))
        rows.pop("", None)
        return _Producers(rows, slots)

    def forget_value_names(self) -> None:
        vars(self).pop("_producers", None)

    def has_the_nodes_of(self, other: Graph) -> bool:
        if not isinstance(other, OnnxGraph) or self._context.opsets != other._context.opsets:
            return False
        return len(self._stored) == len(other._stored) and all(map(operator.eq, self._stored, other._stored))

    def has_the_constant_of(self, row: int, other: Graph, other_row: int) -> bool:
        if not isinstance(other, OnnxGraph):
            return False
        message = self._dense_initializer_at(row)
        return message is not None and holds_its_bytes(message) and message == other._dense_initializer_at(other_row)

    def _dense_initializer_at(self, row: int) -> Message | None:
        """None for the row of any other constant."""
        index = row - self._first_initializer
        if index < len(self._initializers):
            return self._initializers[index]
        return None

    def _add_subgraphs(self, holder: Node, attribute: Message) -> None:
        for message in graphs_in(attribute):
            graph = OnnxGraph(message.name or f"{holder.name}.{attribute.name}", self._context, message, self)
            graph.holder = holder
            self._subgraphs.setdefault(holder.row, {}).setdefault(attribute.name, []).append(graph)

    def message_of(self, node: Node) -> Message:
        return self._stored[node.row - self._first_stored]

    def _names(self, declarations: Message) -> list[str]:
        if self._is_function:  # Its inputs and outputs are only names.
            return list(declarations)
        return [declaration.name for declaration in declarations]

    def _output_names(self, node: Node) -> Sequence[str]:
        if not node.stored:
            return [node.name]
        names: Sequence[str] = self.message_of(node).output
        return names

    def value_named(self, name: str) -> Value | None:
        rows, slots = self._producers
        row = rows.get(name)
        if row is None:
            return None
        return Value(self.node(row), slots.get((row, name), 0))

    def wiring(self) -> Wiring:
        stored, first = self._stored, self._first_stored

        def inputs_at(row: int) -> Sequence[str]:
            if row < first:
                return ()
            names: Sequence[str] = stored[row - first].input[:]
            return names

        return Wiring(inputs_at, self._producers.rows)

    def _value(self, name: str) -> Value:
        """A subgraph may read the values of the graphs around it."""
        graph: OnnxGraph | None = self
        while graph:
            if value := graph.value_named(name):
                return value
            graph = graph._outer
        return Value(self.undefined(name), 0)

    def inputs_of(self, node: Node) -> list[Value | None]:
        return [self._value(name) if name else None for name in self.message_of(node).input[:]]

    def slots_of(self, node: Node) -> Iterable[Slot]:
        return [slot for slot, name in enumerate(self._output_names(node)[:]) if name]

    def declared_outputs(self) -> Iterable[Value]:
        return map(self._value, self._names(self._message.output))

    def duplicate_names(self) -> Iterable[str]:
        names = Counter(name for node in self.nodes for name in self._output_names(node) if name)
        return [name for name, count in names.items() if count > 1]

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        if attributes := self.message_of(node).attribute:
            return self._decoded(attributes)
        return {}

    def _decoded(self, attributes: Iterable[Message]) -> dict[str, Attribute]:
        return {message.name: attribute_value(self._context.reader, message) for message in attributes}

    def _function_of(self, node: Node) -> OnnxGraph | None:
        if not self._context.functions:
            return None
        message = self.message_of(node)
        return self._context.functions.get((own_domain(message.domain), message.op_type, message.overload))

    def subgraphs_of(self, node: Node) -> Mapping[str, Sequence[Graph]]:
        held = self._subgraphs.get(node.row, {})
        if function := self._function_of(node):
            return {**held, "op": [function]}
        return held

    def _schema_of(self, node: Node) -> Schema | None:
        return schema_of(node.op, self._context.opsets.get(own_domain(self.message_of(node).domain)))

    def defaults_of(self, node: Node) -> Mapping[str, Attribute]:
        if function := self._function_of(node):
            return self._decoded(function._message.attribute_proto)
        schema = self._schema_of(node)
        if schema is None or not schema.attributes:
            return {}
        stated = {name: value for name, value in schema.attributes.items() if value is not None}
        return stated | dict(prose_defaults(node, schema))

    def roles_of(self, node: Node) -> Roles:
        if function := self._function_of(node):
            return Roles(function._message.input, function._message.output)
        schema = self._schema_of(node)
        if schema is None:
            return Roles()
        message = self.message_of(node)
        return Roles(spelt_out(schema.inputs, len(message.input)), spelt_out(schema.outputs, len(message.output)))

    def constant_names(self) -> Iterable[tuple[int, str]]:
        for row, name in super().constant_names():
            if row < self._first_stored:
                yield row, name
            else:
                yield row, self._constant_name(row)

    def _constant_name(self, row: int) -> str:
        """A Constant node's tensor goes by its output."""
        outputs = self._stored[row - self._first_stored].output
        return next(filter(None, outputs), None) or self.name_at(row)

    def constant_of(self, node: Node) -> Tensor:
        reader = self._context.reader
        if node.stored:
            return constant_in(reader, self.message_of(node), self._constant_name(node.row))
        index = node.row - self._first_initializer
        if index < len(self._initializers):
            return reader.dense(self._initializers[index], node.name)
        return reader.sparse(self._message.sparse_initializer[index - len(self._initializers)], node.name)

    @cached_property
    def _declarations(self) -> dict[str, Message]:
        message = self._message
        groups = [message.value_info]
        if not self._is_function:
            groups += [message.output, message.input]
        return {declaration.name: declaration for group in groups for declaration in group}

    def declaration_of(self, node: Node, slot: Slot) -> Declaration:
        names = self._output_names(node)
        name = node.name
        if isinstance(slot, int) and slot < len(names):
            name = names[slot]
        if name not in self._declarations:
            return Declaration(name)
        declared = self._declarations[name].type.tensor_type
        dtype = TYPES[declared.elem_type].dtype if declared.elem_type in TYPES else None
        if not declared.HasField("shape"):
            return Declaration(name, dtype)
        return Declaration(name, dtype, tuple(map(_size_of, declared.shape.dim)))

    def unlisted(self) -> dict[str, Attribute]:
        """A function's own opsets, and the types of the inputs and outputs that are no tensors."""
        if self._is_function:
            graphs = (graph for graph in self.with_inner_graphs() if isinstance(graph, OnnxGraph))
            used = {own_domain(message.domain) for graph in graphs for message in graph._stored}
            return {f"opset.{domain}": version for domain, version in self._context.opsets.items() if domain in used}
        if self._outer:
            return {}
        sides = {"input": self._message.input, "output": self._message.output}
        return {
            f"type of {side} {at}": undecoded([declared.type.SerializeToString(deterministic=True)], "no tensor")
            for side, declarations in sides.items()
            for at, declared in enumerate(declarations)
            if not declared.type.HasField("tensor_type") and declared.type.ByteSize()
        }

    def quantization_of(self, constant: Constant) -> Quantization | None:
        return self._context.quantization_of(constant)

    def scales_of(self, activation: Value) -> Scales | None:
        return self._context.scales_of(activation)


def _holds_its_value(constant: Message) -> bool:
    """In a function, a Constant node may refer to an attribute of the call instead."""
    if constant.domain not in STANDARD_DOMAINS or not constant.attribute:
        return False
    return not any(attribute.ref_attr_name for attribute in constant.attribute)


def _size_of(dimension: Message) -> Size:
    if not dimension.HasField("dim_value"):
        return decode(dimension.dim_param) or None
    if dimension.dim_value < 0:
        return None
    return int(dimension.dim_value)
