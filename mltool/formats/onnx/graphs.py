"""The nodes of an ONNX graph, subgraph or function."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from mltool.formats.onnx.behaviours import behaviour
from mltool.formats.onnx.quantization import find_quantization
from mltool.formats.onnx.tensors import TYPES, TensorReader, type_symbol
from mltool.formats.protobuf.schema import Message
from mltool.lazy import np
from mltool.model import dtypes
from mltool.model.attributes import Attribute, Float32, Unrecorded
from mltool.model.behaviours import Behaviour
from mltool.model.graph import Graph, Node, Value, ValueType
from mltool.model.model import Model
from mltool.model.quantization import Quantization
from mltool.model.storage import InMemory, string_array
from mltool.model.tensor import Tensor, absent_tensor
from mltool.wording import decode

STANDARD_DOMAINS = ("", "ai.onnx")
_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 6: "floats", 7: "ints", 8: "strings", 9: "tensors", 10: "graphs"}
_FIELDS[11] = "sparse_tensor"
_TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "output_datatype", "stash_type"}
_LITERAL_DTYPES = {"float": dtypes.FLOAT32, "int": dtypes.INT64, "string": dtypes.STRING}
_QUOTED = re.compile(r"'([^']*)'")


class OnnxGraph(Graph):
    def __init__(
        self, model: Model, name: str, reader: TensorReader, message: Message, outer: OnnxGraph | None = None
    ) -> None:
        super().__init__(model, name)
        self._reader, self._message, self._outer = reader, message, outer
        self._stored = message.node
        self._is_function = message.DESCRIPTOR.name == "Function"
        self._declare_values()
        # By the name of a value. Most are a node's first output, and a wide graph has too many to wrap each.
        self._producers: dict[str, Node | Value] = {node.name: node for node in self.nodes}
        self._add_nodes()

    def _declare_values(self) -> None:
        """An initializer's index is its place among the dense and then the sparse ones."""
        names = []
        if not self._is_function:
            self._initializers = self._message.initializer
            names = [tensor.name for tensor in self._initializers]
            names += [tensor.values.name for tensor in self._message.sparse_initializer]
        stored = set(names) if self._message.input else set()
        for index, name in enumerate(self._names(self._message.input)):
            if name not in stored:
                self.declare(index, name or f"#{index}", "input")
        self.nodes += [Node(self, i, name or f"#{i}", "Const", "constant", False) for i, name in enumerate(names)]

    def _add_nodes(self) -> None:
        ops: dict[str, str] = {}
        subgraphs, nodes, producers = [], self.nodes, self._producers
        for index, message in enumerate(self._stored):
            op, outputs = message.op_type, message.output[:]
            if message.domain not in STANDARD_DOMAINS:
                op = f"{message.domain}.{op}"
            node = Node(self, index, message.name or next(filter(None, outputs), f"#{index}"), ops.setdefault(op, op))
            nodes.append(node)
            if len(outputs) == 1:
                producers[outputs[0]] = node
            else:
                producers.update((name, Value(node, slot)) for slot, name in enumerate(outputs))
            if attributes := message.attribute:
                if op == "Constant" and not any(attribute.ref_attr_name for attribute in attributes):
                    node.role = "constant"
                subgraphs += [(node, each) for each in attributes if each.HasField("g") or each.graphs]
        producers.pop("", None)
        for holder, attribute in subgraphs:
            for graph in attribute.graphs or [attribute.g]:
                name = graph.name or f"{holder.name}.{attribute.name}"
                OnnxGraph(self.model, name, self._reader, graph, self).holder = holder

    def _names(self, declarations: Message) -> list[str]:
        return list(declarations) if self._is_function else [declaration.name for declaration in declarations]

    def _value(self, name: str) -> Value:
        graph: OnnxGraph | None = self
        while graph:
            if producer := graph._producers.get(name):
                return Value(producer, 0) if isinstance(producer, Node) else producer
            graph = graph._outer
        return Value(self.undefined(name), 0)

    def _output_names(self, node: Node) -> list[str]:
        return list(self._stored[node.index].output) if node.stored else [node.name]

    def producer_of(self, name: str) -> Node | None:
        return self._value(name).node if name in self._producers else None

    def value_name(self, value: Value) -> str:
        return self._output_names(value.node)[int(value.slot or 0)]

    def inputs_of(self, node: Node) -> list[Value | None]:
        return [self._value(name) if name else None for name in self._stored[node.index].input[:]]

    def outputs(self) -> Sequence[Value]:
        return [self._value(name) for name in self._names(self._message.output)]

    def duplicate_names(self) -> Iterable[str]:
        names = Counter(name for node in self.nodes for name in self._output_names(node) if name)
        return [name for name, count in names.items() if count > 1]

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        return {message.name: self._attribute(message) for message in self._stored[node.index].attribute}

    def _attribute(self, message: Message) -> Attribute:
        if message.ref_attr_name:
            return Unrecorded(f"@{message.ref_attr_name}")
        # The oldest files leave the type out.
        given = (field.name for field, _ in message.ListFields() if field.name in _FIELDS.values())
        field = _FIELDS.get(message.type) or next(given, None)
        if field is None:
            return Unrecorded("a value that mltool does not decode")
        stored = getattr(message, field)
        if field in ("floats", "ints", "strings", "tensors", "graphs"):
            return tuple(self._item(message.name, field[0], item) for item in stored)
        return self._item(message.name, field, stored)

    def _item(self, name: str, field: str, item: Message) -> Attribute:
        match field:
            case "f":
                return Float32(item)
            case "s":
                return decode(item)
            case "t":
                return self._reader.dense(item, name)
            case "sparse_tensor":
                return self._reader.sparse(item, name)
            case "g":
                return str(item.name)
        return type_symbol(item) if name in _TYPE_ATTRIBUTES else int(item)

    def constant_of(self, node: Node) -> Tensor:
        if node.stored:
            return self._constant_node(self._stored[node.index], node.name)
        if node.index < len(self._initializers):
            return self._reader.dense(self._initializers[node.index], node.name)
        return self._reader.sparse(self._message.sparse_initializer[node.index - len(self._initializers)], node.name)

    def _constant_node(self, message: Message, node_name: str) -> Tensor:
        name = next(filter(None, message.output), node_name)
        for attribute in message.attribute:
            if attribute.name == "value":
                return self._reader.dense(attribute.t, name)
            if attribute.name == "sparse_value":
                return self._reader.sparse(attribute.sparse_tensor, name)
            kind = attribute.name.removeprefix("value_")
            if dtype := _LITERAL_DTYPES.get(kind.removesuffix("s")):
                is_list = kind.endswith("s")
                items = list(getattr(attribute, kind)) if is_list else [getattr(attribute, kind[0])]
                values = string_array(items) if dtype is dtypes.STRING else np.array(items, dtype.numpy)
                return Tensor(name, dtype, (len(items),) if is_list else (), InMemory(values))
        return absent_tensor(name, "the Constant node has no value")

    @cached_property
    def _declarations(self) -> dict[str, Message]:
        message = self._message
        groups = [message.value_info] if self._is_function else [message.value_info, message.output, message.input]
        return {declaration.name: declaration for group in groups for declaration in group}

    def type_of(self, node: Node, slot: int) -> ValueType:
        names = self._output_names(node)
        declaration = self._declarations.get(names[slot]) if slot < len(names) else None
        if declaration is None:
            return ValueType()
        declared = declaration.type.tensor_type
        sizes = tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in declared.shape.dim)
        return ValueType(
            TYPES[declared.elem_type][0] if declared.elem_type in TYPES else None,
            tuple(size if size >= 0 else None for size in sizes) if declared.HasField("shape") else None,
        )

    def quantization_of(self, node: Node) -> Quantization | None:
        return find_quantization(node)

    def behaviour_of(self, node: Node) -> Behaviour | None:
        return behaviour(node)

    def labels_of(self, node: Node) -> Sequence[str]:
        labels = list(super().labels_of(node))
        if node.stored:
            message = self._stored[node.index]
            if node.op == "Identity":
                labels += message.output  # torch keeps the name of a merged tensor here.
            for entry in message.metadata_props:
                if entry.key == b"pkg.torch.onnx.name_scopes":
                    # The list has the modules from the outside in, and then the op.
                    labels.append("/".join(_QUOTED.findall(decode(entry.value))[-2:]))
        return labels
