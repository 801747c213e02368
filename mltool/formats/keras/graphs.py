"""A model as a graph. Each call of a layer is a node, whose inputs are its tensors and then its variables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.quantization import Quantization
from mltool.arrays.tensor import Tensor, tensor_of
from mltool.formats.keras import quantization
from mltool.formats.keras.attributes import add_setting, attributes_of, unwrapped
from mltool.formats.keras.calls import Argument, Call, Reference, wiring_of
from mltool.formats.keras.config import Layer
from mltool.formats.keras.config_numbers import literal_of, with_literals
from mltool.formats.keras.variables import Binding, Variable
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration, PartialShape, Roles, Slot
from mltool.model.graph import Columns, Constant, Graph, Node, Value
from mltool.model.weights_graph import Weights


class Variables(Weights):
    """Variables with no layer to read them: all of a weights file, or an optimizer's."""

    def __init__(self, name: str, variables: Sequence[Variable]) -> None:
        names = [variable.tensor.name for variable in variables]
        super().__init__(names, lambda row: variables[row].tensor, graph_name=name)
        self._held = _Held(self, variables, first_row=0)
        self.aliases = self._held.aliases

    def quantization_of(self, constant: Constant) -> Quantization | None:
        return self._held.quantization_of(constant)

    def unknown_layout_of(self, constant: Constant) -> str | None:
        return self._held.unknown_layout_of(constant)


class _Held:
    """The variables that a graph holds as constants, in consecutive rows from `first_row`."""

    def __init__(self, graph: Graph, variables: Sequence[Variable], first_row: int) -> None:
        self._graph = graph
        self.by_row = dict(enumerate(variables, first_row))
        self.rows = {variable: row for row, variable in self.by_row.items()}
        self.aliases = {row: tuple(variable.paths) for row, variable in self.by_row.items() if variable.paths}

    def quantization_of(self, constant: Constant) -> Quantization | None:
        variable = self.by_row.get(constant.node.row)
        if variable is None or variable.scale not in self.rows:
            return None
        divisor = self._graph.node(self.rows[variable.scale]).constant
        if not divisor:
            return None
        return quantization.quantization_of(variable, constant, divisor)

    def unknown_layout_of(self, constant: Constant) -> str | None:
        variable = self.by_row.get(constant.node.row)
        if variable is None:
            return None
        return quantization.why_undecoded(variable)


class _Input(NamedTuple):
    """What a node reads: another layer's output, a variable, or the row of a number."""

    source: Reference | Variable | int
    role: str


class LayerGraph(Graph):
    """A functional or a sequential model. The outermost holds the variables, since nested models may share them.

    Its rows are the calls in stored order, then the variables, and then the numbers that the config holds.
    """

    holds_variables = True

    def __init__(self, model: Layer, binding: Binding, outer: LayerGraph | None = None) -> None:
        name = model.name if outer else "main"
        super().__init__(name, Columns([], [], []), outer)
        self.model = model
        self._wiring = wiring_of(model)
        self._rows: dict[tuple[str, int], int] = {}  # By the name of a layer and the number of its call.
        self._recorded: dict[tuple[int, int], Reference] = {}  # By row and output, a use that states its shape.
        self._slots: dict[int, set[int]] = {}  # By row, the outputs that are known of.
        self._literals: dict[int, Tensor] = {}  # By row.
        for call in self._wiring.calls:
            self._add_call(call)
        self._main: LayerGraph = self
        variables: list[Variable] = []
        if outer:
            self._main = outer._main
        else:
            variables = binding.read_by_layers()
        self._held = _Held(self, variables, len(self.columns.names))
        self.columns.extend(Columns.declared((variable.tensor.name for variable in variables), "constant"))
        self.aliases = self._held.aliases
        # A layer that a Sequential lists twice has two entries, and the first has the variables.
        first_entries = {layer.name: layer for layer in reversed(model.layers)}
        self._inputs = [
            self._wire(call, binding.by_layer.get(first_entries.get(call.layer.name, call.layer), ()))
            for call in self._wiring.calls
        ]
        self.literal_rows = self._literals.keys()
        for reference in self._wiring.outputs:
            self._record(reference)
        nested = (layer for layer in model.layers if layer.layers and first_entries[layer.name] is layer)
        self._nested = {layer.name: LayerGraph(layer, binding, self) for layer in nested}

    def _add_call(self, call: Call) -> None:
        layer = call.layer
        name = layer.name
        if call.number:
            name = _name_of_later_call(name, call.number)
        if layer.class_name != "InputLayer":
            row = self.columns.append(name, layer.class_name, "op")
        elif layer.entry:
            row = self.columns.append(name, layer.class_name, "input")
        else:  # An old Sequential has no entry for its input.
            row = self.columns.append(name, None, "input")
        self._rows.setdefault((layer.name, call.number), row)

    def _wire(self, call: Call, variables: Sequence[Variable]) -> list[_Input]:
        inputs = []
        for index, argument in enumerate(with_literals(call)):
            role = argument.keyword or "inputs"
            if isinstance(argument.value, Reference):
                self._record(argument.value)
                inputs.append(_Input(argument.value, role))
            elif (number := literal_of(call, argument)) is not None:
                layer_name = self.columns.names[self._rows[call.layer.name, call.number]]
                name = f"{layer_name}/{argument.keyword or index}"
                row = self.columns.append(name, None, "constant")
                self._literals[row] = tensor_of(name, number)
                inputs.append(_Input(row, role))
        return inputs + [_Input(variable, variable.role) for variable in variables]

    def _record(self, reference: Reference) -> None:
        """A config tells of a layer's outputs only where they are used."""
        row = self._rows.get((reference.layer, reference.call))
        if row is not None:
            self._slots.setdefault(row, {0}).add(reference.output)
            if reference.shape is not None:
                self._recorded[row, reference.output] = reference

    def _value(self, source: Reference | Variable | int) -> Value:
        if isinstance(source, Variable):
            return Value(self._main.node(self._main._held.rows[source]), 0)
        if isinstance(source, int):
            return Value(self.node(source), 0)
        row = self._rows.get((source.layer, source.call))
        if row is not None:
            return Value(self.node(row), source.output)
        name = source.layer
        if source.call:
            name = _name_of_later_call(name, source.call)
        return Value(self.undefined(name), 0)

    def layer_of(self, node: Node) -> Layer | None:
        calls = self._wiring.calls
        if 0 <= node.row < len(calls):
            return calls[node.row].layer
        return None

    def sole_calls(self) -> Iterator[tuple[Node, Graph]]:
        """Each nested model that is called just once, after the node of that call."""
        for name, nested in self._nested.items():
            if (name, 0) in self._rows and (name, 1) not in self._rows:
                yield self.node(self._rows[name, 0]), nested

    def keywords_of(self, node: Node) -> tuple[str, ...]:
        """The keywords by which a call is given tensors."""
        if self.layer_of(node) is None:
            return ()
        arguments = self._wiring.calls[node.row].arguments
        return tuple(each.keyword for each in arguments if each.keyword and isinstance(each.value, Reference))

    def declared_inputs(self) -> Iterable[Node]:
        nodes = (self._value(reference).node for reference in self._wiring.inputs)
        return [node for node in nodes if node.kind == "input"]

    def declared_outputs(self) -> Iterable[Value]:
        return map(self._value, self._wiring.outputs)

    def inputs_of(self, node: Node) -> list[Value | None]:
        return [self._value(each.source) for each in self._inputs[node.row]]

    def roles_of(self, node: Node) -> Roles:
        return Roles([each.role for each in self._inputs[node.row]])

    def slots_of(self, node: Node) -> Iterable[Slot]:
        return sorted(self._slots.get(node.row, {0}))

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        call = self._wiring.calls[node.row]
        attributes = attributes_of(call.layer)
        for index, argument in enumerate(call.arguments):
            if _is_a_setting(call, argument):
                name = f"call.{argument.keyword or index}"
                if name in attributes:  # The items of a list all have its keyword.
                    name = f"{name}.{index}"
                add_setting(attributes, name, argument.value)
        return attributes

    def subgraphs_of(self, node: Node) -> Mapping[str, Sequence[Graph]]:
        nested = self._nested.get(self._wiring.calls[node.row].layer.name)
        if not nested:
            return {}
        return {"layers": [nested]}

    def declaration_of(self, node: Node, slot: Slot) -> Declaration:
        name = node.name
        if slot:
            name = f"{name}:{slot}"
        layer = self.layer_of(node)
        if layer and node.kind == "input":
            shape = layer.config.get("batch_shape", layer.config.get("batch_input_shape"))
            return _declaration(name, layer.config.get("dtype"), shape)
        if isinstance(slot, int) and (recorded := self._recorded.get((node.row, slot))):
            return _declaration(name, recorded.dtype, recorded.shape)
        return Declaration(name)

    def constant_of(self, node: Node) -> Tensor:
        if node.row in self._literals:
            return self._literals[node.row]
        return self._held.by_row[node.row].tensor

    def quantization_of(self, constant: Constant) -> Quantization | None:
        return self._held.quantization_of(constant)

    def unknown_layout_of(self, constant: Constant) -> str | None:
        return self._held.unknown_layout_of(constant)

    def duplicate_names(self) -> Iterable[str]:
        if self.model.is_sequential:
            return ()
        counts = Counter(layer.name for layer in self.model.layers)
        return [name for name, count in counts.items() if count > 1]


def _name_of_later_call(layer_name: str, number: int) -> str:
    """Call 0 has the name of its layer. Call 1 is `dense#2`."""
    return f"{layer_name}#{number + 1}"


def _is_a_setting(call: Call, argument: Argument) -> bool:
    return not isinstance(argument.value, Reference) and literal_of(call, argument) is None


def _declaration(name: str, dtype: Any, shape: Any) -> Declaration:
    if not isinstance(dtype, str):
        return Declaration(name, None, _shape(shape))
    return Declaration(name, dtypes.BY_NAME.get(dtype), _shape(shape))


def _shape(stored: Any) -> PartialShape | None:
    sizes = unwrapped(stored)
    if not isinstance(sizes, list) or not all(size is None or type(size) is int for size in sizes):
        return None
    return tuple(sizes)
