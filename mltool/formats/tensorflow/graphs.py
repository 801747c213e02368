"""The nodes of a GraphDef and of the functions in its library."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from mltool.errors import ModelError
from mltool.formats.protobuf.document import Document
from mltool.formats.protobuf.schema import Message
from mltool.formats.tensorflow.behaviours import behaviour
from mltool.formats.tensorflow.tensors import declared_dtype, declared_shape, tensor_from, type_symbol
from mltool.model.attributes import Attribute, Float32, Unrecorded
from mltool.model.behaviours import Behaviour
from mltool.model.graph import Graph, Node, Reader, Role, Value, ValueType
from mltool.model.model import Model
from mltool.model.tensor import Tensor, absent_tensor
from mltool.wording import decode

_ROLES: dict[str, Role] = {
    "Const": "constant",
    "HostConst": "constant",
    "Placeholder": "input",
    "PlaceholderV2": "input",
    "_Arg": "input",
}
_SHAPED_BY_ATTRIBUTE = {"Placeholder", "PlaceholderV2", "PlaceholderWithDefault", "Variable", "VariableV2"}
# The attribute that is the output's type. For most ops `T` is, but only the op's definition says so.
_TYPED_BY = {"Cast": "DstT", "ReadVariableOp": "dtype", "Identity": "T", "_Arg": "T"}
_LAST_VERSION_WITHOUT_SCALARS = 21  # Until then, a placeholder of unknown shape was written as a scalar.
_DATASET = re.compile(r"(?!(Reduce|Register)Dataset|SaveDataset$).*Dataset(V\d+)?")


class MainGraph(Graph):
    def __init__(self, model: Model, name: str, document: Document, nodes: Sequence[Message]) -> None:
        super().__init__(model, name)
        self._document, self._messages = document, nodes
        self.output_names: list[str] = []
        self.version: float = math.inf  # Of a graph that does not say: one that was written by hand, today.
        self._add_nodes()

    def _add_nodes(self) -> None:
        ops: dict[str, str] = {}
        for index, message in enumerate(self._messages):
            op = message.op
            op = ops.setdefault(op, op)
            if not op:
                raise ModelError(f"the node {message.name or f'#{index}'} has no op, so this is no TensorFlow graph")
            self.nodes.append(Node(self, index, message.name or f"#{index}", op, _ROLES.get(op, "op")))

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in reversed(self.nodes)}

    def _node(self, name: str) -> Node:
        return self._by_name.get(name) or self.undefined(name)

    def _value(self, text: str) -> Value:
        name, colon, slot = text.rpartition(":")
        if colon and slot.isascii() and slot.isdigit() and len(slot) < 10:
            return Value(self._node(name), int(slot))
        return Value(self._node(text), 0)

    def inputs_of(self, node: Node) -> list[Value | None]:
        return [self._value(text) for text in self._messages[node.index].input[:] if not text.startswith("^")]

    def control_inputs_of(self, node: Node) -> Sequence[Node]:
        return [self._node(text[1:]) for text in self._messages[node.index].input[:] if text.startswith("^")]

    def device_of(self, node: Node) -> str:
        return str(self._messages[node.index].device)

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        stored = self._messages[node.index].attr
        return {name: self._attribute(name, stored[name]) for name in sorted(stored)}

    def _attribute(self, name: str, message: Message) -> Attribute:
        kind = message.WhichOneof("value")
        if kind == "list":
            lists = message.list.ListFields()
            return tuple(self._item(name, field.name, item) for field, items in lists for item in items)
        return self._item(name, kind, getattr(message, kind)) if kind else Unrecorded("nothing")

    def _item(self, name: str, kind: str, item: Message) -> Attribute:
        match kind:
            case "s":
                return decode(item)
            case "f":
                return Float32(item)
            case "type":
                return type_symbol(item)
            case "shape":
                return Unrecorded("unknown rank") if item.unknown_rank else tuple(dim.size for dim in item.dim)
            case "tensor":
                return tensor_from(self._document, item, name)
            case "func":
                return str(item.name)
            case "placeholder":
                return Unrecorded(f"${item}")
        number: int = item
        return number

    def constant_of(self, node: Node) -> Tensor:
        value = self._messages[node.index].attr.get("value")
        if value is None or not value.HasField("tensor"):
            return absent_tensor(node.name, "the node has no tensor in `value`")
        return tensor_from(self._document, value.tensor, node.name)

    def type_of(self, node: Node, slot: int) -> ValueType:
        stored = self._messages[node.index].attr
        typed_by = "dtype" if node.op in _SHAPED_BY_ATTRIBUTE else _TYPED_BY.get(node.op, "")
        dtype = declared_dtype(stored[typed_by].type) if typed_by in stored else None
        if "_output_shapes" in stored and slot < len(stored["_output_shapes"].list.shape):
            return ValueType(dtype, declared_shape(stored["_output_shapes"].list.shape[slot]))
        shaped = node.op in _SHAPED_BY_ATTRIBUTE and "shape" in stored
        shape = declared_shape(stored["shape"].shape) if shaped else None
        was_unknown = shape == () and node.op == "Placeholder" and self.version <= _LAST_VERSION_WITHOUT_SCALARS
        return ValueType(dtype, None if was_unknown else shape)

    def outputs(self) -> Sequence[Value]:
        return [self._value(name) for name in dict.fromkeys(self.output_names)]

    def effects(self) -> Iterable[Node]:
        return self.nodes  # A session may fetch any node, as savers and initializers are fetched.

    def duplicate_names(self) -> Iterable[str]:
        return [name for name, count in Counter(node.name for node in self.nodes).items() if count > 1]

    def behaviour_of(self, node: Node) -> Behaviour | None:
        return behaviour(node)

    def readers(self) -> Iterable[Reader]:
        datasets = [node for node in self.nodes if _DATASET.fullmatch(node.op)]
        known = set(datasets)
        for node in datasets:
            stored = self._messages[node.index].attr
            types = stored.get("output_types") or stored.get("Toutput_types")
            shapes = stored.get("output_shapes")
            sources = (_past_identities(value.node) for value in node.inputs if value)
            yield Reader(
                node.name,
                node.op,
                tuple(dict.fromkeys(source.name for source in sources if source in known)),
                shapes and tuple(None if s.unknown_rank else tuple(d.size for d in s.dim) for s in shapes.list.shape),
                types and tuple(str(type_symbol(code)) for code in types.list.type),
            )


class FunctionGraph(MainGraph):
    def __init__(self, model: Model, document: Document, function: Message) -> None:
        self._function = function
        super().__init__(model, function.signature.name, document, function.node_def)
        returned = [argument.name for argument in function.signature.output_arg]
        self.output_names = [function.ret[name] for name in returned if name in function.ret]

    def _add_nodes(self) -> None:
        arguments = enumerate(self._function.signature.input_arg)
        self._arguments = {argument.name: self.declare(index, argument.name, "input") for index, argument in arguments}
        super()._add_nodes()
        for node in self.nodes:
            if node.role == "constant" and isinstance(node.attributes.get("value"), Unrecorded):
                node.role = "op"  # The caller supplies the value.

    def _value(self, text: str) -> Value:
        """Inputs are `argument` or `node:output:item`. Only an op's definition has the number of a named output."""
        name, _, output = text.partition(":")
        if name in self._arguments and ":" not in output:
            return Value(self._arguments[name], 0)
        node = self._node(name)
        return Value(node, 0 if node.role == "constant" or not output else output)

    def type_of(self, node: Node, slot: int) -> ValueType:
        if node.stored:
            return super().type_of(node, slot)
        extras = self._function.arg_attr.get(node.index)
        shapes = extras.attr["_output_shapes"].list.shape if extras and "_output_shapes" in extras.attr else []
        dtype = declared_dtype(self._function.signature.input_arg[node.index].type)
        return ValueType(dtype, declared_shape(shapes[0]) if shapes else None)

    def effects(self) -> Iterable[Node]:
        if self._function.signature.is_stateful:
            return self.nodes  # Stateful ops always run, and the file does not say which they are.
        return [self._node(name) for name in self._function.control_ret.values()]


def _past_identities(node: Node) -> Node:
    seen = set()
    while node.op == "Identity" and node not in seen and (value := node.input(0)):
        seen.add(node)
        node = value.node
    return node
