"""The nodes of a GraphDef and of the functions in its library."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from mltool.arrays.tensor import Tensor, absent_tensor
from mltool.errors import ModelError
from mltool.formats.protobuf.document import Document
from mltool.formats.protobuf.schema import Message
from mltool.formats.tensorflow.attributes import attribute_value, functions_named_in
from mltool.formats.tensorflow.datasets import dataset_readers
from mltool.formats.tensorflow.definitions import Run, definition_of, runs_of
from mltool.formats.tensorflow.tensors import declared_dtype, declared_shape, tensor_from
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration, PartialShape, PipelineStage, Roles, Slot
from mltool.model.graph import Columns, Graph, Kind, Node, Value

_KINDS: dict[str, Kind] = {
    "Const": "constant",
    "HostConst": "constant",
    "Placeholder": "input",
    "PlaceholderV2": "input",
    "_Arg": "input",
}
_SHAPED_BY_ATTRIBUTE = {"Placeholder", "PlaceholderV2", "PlaceholderWithDefault", "Variable", "VariableV2"}
_LAST_VERSION_WITHOUT_SCALARS = 21  # Until then, a placeholder of unknown shape was written as a scalar.
_MOST_UNUSED_OUTPUTS = 256  # Their number is an attribute, which may claim billions.
_MOST_SLOT_DIGITS = 9


@dataclass(frozen=True)
class Context:
    """What a graph and the functions of its library share."""

    document: Document
    version: float = math.inf  # Of a graph that does not say: one that was written by hand, today.
    functions: dict[str, Graph] = field(default_factory=dict)


class MainGraph(Graph):
    """Its rows are a function's arguments, if it is one, and then the nodes."""

    def __init__(
        self,
        name: str,
        context: Context,
        nodes: Sequence[Message],
        output_names: Sequence[str] = (),
        arguments: Sequence[str] = (),
    ) -> None:
        super().__init__(name, Columns.declared(arguments, "input"))
        self._context = context
        self._messages = nodes
        self._output_names = output_names
        self._first_stored = len(arguments)
        self._settings = lru_cache(64)(self._read_settings)  # Each output of a node asks for them.
        shared_ops: dict[str, str] = {}  # protobuf makes a new string on each access. This keeps one for each op.
        for index, message in enumerate(nodes):
            op = message.op
            if not op:
                raise ModelError(f"the node {message.name or f'#{index}'} has no op, so this is no TensorFlow graph")
            self.columns.append(message.name or f"#{index}", shared_ops.setdefault(op, op), _KINDS.get(op, "op"))

    def _message_of(self, node: Node) -> Message:
        return self._messages[node.row - self._first_stored]

    @cached_property
    def _rows(self) -> dict[str, int]:
        """Where a name repeats, its first row."""
        names = self.columns.names
        return {names[row]: row for row in reversed(range(len(names)))}

    def _node(self, name: str) -> Node:
        if name in self._rows:
            return self.node(self._rows[name])
        return self.undefined(name)

    def _value(self, text: str) -> Value:
        name, colon, slot = text.rpartition(":")
        if colon and slot.isascii() and slot.isdigit() and len(slot) <= _MOST_SLOT_DIGITS:
            return Value(self._node(name), int(slot))
        return Value(self._node(text), 0)

    def value_named(self, name: str) -> Value | None:
        if name not in self._rows and name.partition(":")[0] not in self._rows:
            return None
        value = self._value(name)
        if value.node.kind == "undefined":
            return None
        if value.slot == 0 or value in value.node.outputs:
            return value
        return None

    def inputs_of(self, node: Node) -> list[Value | None]:
        return [self._value(text) for text in self._message_of(node).input[:] if not text.startswith("^")]

    def control_inputs_of(self, node: Node) -> Sequence[Node]:
        return [self._node(text[1:]) for text in self._message_of(node).input[:] if text.startswith("^")]

    def device_of(self, node: Node) -> str:
        return str(self._message_of(node).device)

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        stored = self._message_of(node).attr
        return {name: attribute_value(self._context.document, name, stored[name]) for name in sorted(stored)}

    def defaults_of(self, node: Node) -> Mapping[str, Attribute]:
        if definition := definition_of(node.op):
            return definition.defaults
        return {}

    def _read_settings(self, node: Node) -> Mapping[str, Attribute]:
        return {**self.defaults_of(node), **self.attributes_of(node)}

    def subgraphs_of(self, node: Node) -> Mapping[str, Sequence[Graph]]:
        stored = self._message_of(node).attr
        functions = self._context.functions
        named = {"op": [node.op]} | {name: functions_named_in(stored[name]) for name in sorted(stored)}
        found = {key: [functions[name] for name in names if name in functions] for key, names in named.items()}
        return {key: graphs for key, graphs in found.items() if graphs}

    def roles_of(self, node: Node) -> Roles:
        definition = definition_of(node.op)
        if definition is None:
            return Roles()
        inputs = _roles(runs_of(definition.inputs, self._settings(node)), len(node.inputs))
        return Roles(inputs, _roles(self._output_runs(node), _MOST_UNUSED_OUTPUTS))

    def _output_runs(self, node: Node) -> Iterable[Run]:
        if definition := definition_of(node.op):
            return runs_of(definition.outputs, self._settings(node))
        return ()

    def _slot_at(self, node: Node, run: Run, position: int) -> Slot:
        return position

    def slots_of(self, node: Node) -> Iterable[Slot]:
        defined = (self._slot_at(node, run, at) for run in self._output_runs(node) for at in run.positions)
        slots = dict.fromkeys(itertools.islice(defined, _MOST_UNUSED_OUTPUTS))
        used = [slot for slot in (*node.uses_by_slot, *self.output_slots.get(node, ())) if slot is not None]
        # A shorter name is a smaller number.
        slots.update(dict.fromkeys(sorted(used, key=lambda slot: (len(str(slot)), str(slot)))))
        if not slots and definition_of(node.op) is None:
            return [0]  # An op that we do not know is taken to have one output.
        return list(slots)

    def _position_of(self, node: Node, slot: Slot) -> int | None:
        """Which of the node's outputs the slot is, counted through all output arguments."""
        if isinstance(slot, int):
            return slot
        return None

    def declaration_of(self, node: Node, slot: Slot) -> Declaration:
        name = Value(node, slot).label
        position = self._position_of(node, slot)
        if position is None:
            return Declaration(name)
        dtype = None
        for run in self._output_runs(node):
            if position in run.positions:
                dtype = run.argument.dtype(self._settings(node), position - run.positions.start)
                break
        return Declaration(name, dtype, self._shape_of(node, position))

    def _shape_of(self, node: Node, position: int) -> PartialShape | None:
        stored = self._message_of(node).attr
        if "_output_shapes" in stored and position < len(stored["_output_shapes"].list.shape):
            return declared_shape(stored["_output_shapes"].list.shape[position])
        if node.op not in _SHAPED_BY_ATTRIBUTE or "shape" not in stored:
            return None
        shape = declared_shape(stored["shape"].shape)
        is_old = self._context.version <= _LAST_VERSION_WITHOUT_SCALARS
        if shape == () and node.op == "Placeholder" and is_old:
            return None
        return shape

    def constant_of(self, node: Node) -> Tensor:
        value = self._message_of(node).attr.get("value")
        if value is None or not value.HasField("tensor"):
            return absent_tensor(node.name, "the node has no tensor in `value`")
        return tensor_from(self._context.document, value.tensor, node.name)

    def declared_outputs(self) -> Iterable[Value]:
        return map(self._value, dict.fromkeys(self._output_names))

    def effects(self) -> Iterable[Node]:
        return self.nodes  # A session may fetch any node, as savers and initializers are fetched.

    def duplicate_names(self) -> Iterable[str]:
        return [name for name, count in Counter(self.columns.names).items() if count > 1]

    def readers(self) -> Iterable[PipelineStage]:
        return dataset_readers(self, self._message_of)


class FunctionGraph(MainGraph):
    """Its inputs are `argument` or `node:output:item`, so the slot of a value is `output:item`."""

    def __init__(self, context: Context, function: Message) -> None:
        signature = function.signature
        returned = [function.ret[each.name] for each in signature.output_arg if each.name in function.ret]
        arguments = [each.name for each in signature.input_arg]
        super().__init__(signature.name, context, function.node_def, returned, arguments)
        self._function = function
        self._arguments = {name: row for row, name in enumerate(arguments)}
        for row, message in enumerate(function.node_def, len(arguments)):
            if self.columns.kinds[row] != "constant":
                continue
            value = message.attr.get("value")
            if value is not None and value.WhichOneof("value") in ("placeholder", None):
                self.columns.kinds[row] = "op"  # The caller supplies the value.

    def _value(self, text: str) -> Value:
        name, _, output = text.partition(":")
        if name in self._arguments and ":" not in output:
            return Value(self.node(self._arguments[name]), 0)
        node = self._node(name)
        if node.kind == "constant" or not output:
            return Value(node, 0)
        return Value(node, output)

    def _slot_at(self, node: Node, run: Run, position: int) -> Slot:
        if node.kind == "constant":
            return 0
        return f"{run.argument.name}:{position - run.positions.start}"

    def _position_of(self, node: Node, slot: Slot) -> int | None:
        if isinstance(slot, int):
            return slot
        output, _, item = slot.partition(":")
        run = next((run for run in self._output_runs(node) if run.argument.name == output), None)
        if run is None or not (item.isascii() and item.isdigit() and len(item) <= _MOST_SLOT_DIGITS):
            return None
        position = run.positions.start + int(item)
        if position not in run.positions:
            return None
        return position

    def declaration_of(self, node: Node, slot: Slot) -> Declaration:
        if node.stored:
            return super().declaration_of(node, slot)
        dtype = declared_dtype(self._function.signature.input_arg[node.row].type)
        return Declaration(node.name, dtype, self._argument_shape(node.row))

    def _argument_shape(self, index: int) -> PartialShape | None:
        extras = self._function.arg_attr.get(index)
        if extras is None or "_output_shapes" not in extras.attr:
            return None
        shapes = extras.attr["_output_shapes"].list.shape
        if not shapes:
            return None
        return declared_shape(shapes[0])

    def effects(self) -> Iterable[Node]:
        if self._function.signature.is_stateful:
            return self.nodes  # Stateful ops always run, and the file does not say which they are.
        return [self._node(name) for name in self.control_results]

    @cached_property
    def control_results(self) -> Collection[str]:
        """The nodes that run whenever it is called."""
        return dict.fromkeys(self._function.control_ret.values())

    def declared_outputs(self) -> Iterable[Value]:
        return map(self._value, self._output_names)  # It may return one value twice.

    def own_attributes(self) -> dict[str, Attribute]:
        stored = self._function.attr
        return {name: attribute_value(self._context.document, name, stored[name]) for name in sorted(stored)}


def _roles(runs: Iterable[Run], most: int) -> list[str]:
    return list(itertools.islice((run.argument.name for run in runs for _ in run.positions), most))
