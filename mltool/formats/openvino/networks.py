"""The layers and edges of a model's main graph, or of an op's body."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from xml.etree.ElementTree import Element

from mltool import limits
from mltool.arrays.quantization import Quantization, Scales
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.formats.openvino.attributes import ANY_RANK, typed_attributes
from mltool.formats.openvino.decompression import Decompressions
from mltool.formats.openvino.document import children, required_integer
from mltool.formats.openvino.fake_quantize import scales_after
from mltool.formats.openvino.layers import Layer
from mltool.formats.openvino.port_maps import WIRING, wiring_attributes
from mltool.formats.openvino.roles import EARLY_BATCH_NORM, EARLY_OPSETS, ROLES
from mltool.formats.openvino.weights_file import WeightsFile
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration, Roles, Slot
from mltool.model.graph import Columns, Constant, Graph, Kind, Node, Value

_KINDS: dict[str, Kind] = {"Parameter": "input", "Const": "constant"}
_WITH_A_STATED_SHAPE = ("Const", "Parameter")
_EDGE_ENDS = ("from-layer", "from-port", "to-layer", "to-port")
_LONGEST_NAME = 200  # Of a layer, where it goes into another name.


class Network(Graph):
    """Its rows are its layers. A body has ids of its own, and gets all that it reads through its Parameters."""

    def __init__(self, name: str, element: Element, weights: WeightsFile, depth: int = 0) -> None:
        if depth > limits.NESTING:
            raise ModelError(f"its bodies are nested past the limit of {limits.NESTING}")
        if element.find("layers") is None:
            raise ModelError(f"the graph {name} has no layers element")
        super().__init__(name, Columns([], [], []))
        self.is_body = depth > 0
        self.layers = [Layer(each, index) for index, each in enumerate(children(element, "layers", "layer"))]
        self._weights = weights
        self._rows: dict[int, int] = {}  # By the id of a layer.
        self._sources: dict[tuple[int, int], tuple[int, int]] = {}  # By row and position: a layer's id and a port's.
        self._bodies: dict[int, dict[str, Network]] = {}  # By the row of their holder.
        self._wiring: dict[int, dict[str, Attribute]] = {}
        for layer in self.layers:
            self._add_layer(layer)
            self._add_bodies(layer, depth)
        for edge in children(element, "edges", "edge"):
            self._add_edge(edge)
        self.aliases = {row: names for row, _ in self.constant_names() if (names := self._other_names(row))}

    def _add_layer(self, layer: Layer) -> None:
        if layer.id in self._rows:
            first = self.layers[self._rows[layer.id]]
            raise ModelError(f"the layers {first.name} and {layer.name} both have the id {layer.id}")
        self._rows[layer.id] = self.columns.append(layer.name, layer.op, _KINDS.get(layer.op, "op"))

    def _add_bodies(self, layer: Layer, depth: int) -> None:
        row = self._rows[layer.id]
        for attribute in WIRING:
            element = layer.element.find(attribute)
            if element is None:
                continue
            body = Network(f"{layer.name[-_LONGEST_NAME:]}/{attribute}", element, self._weights, depth + 1)
            self._bodies.setdefault(row, {})[attribute] = body
            self._wiring.setdefault(row, {}).update(wiring_attributes(layer, attribute, body.layers))

    def _add_edge(self, edge: Element) -> None:
        from_layer, from_port, to_layer, to_port = (required_integer(edge, end, "an edge") for end in _EDGE_ENDS)
        if to_layer not in self._rows:
            raise ModelError(f"an edge leads to layer {to_layer}, which the graph {self.name} does not have")
        row = self._rows[to_layer]
        target = self.layers[row]
        if to_port not in target.input_positions:
            raise ModelError(f"an edge leads to port {to_port} of {target.name}, which has no such input")
        place = row, target.input_positions[to_port]
        source = from_layer, from_port
        if self._sources.setdefault(place, source) != source:
            raise ModelError(f"two edges lead to port {to_port} of {target.name}")

    def _other_names(self, row: int) -> tuple[str, ...]:
        layer = self.layers[row]
        return tuple(name for name in layer.names_at(0) if name != layer.name)

    def with_bodies(self) -> list[Network]:
        found = [self]
        for network in found:  # It grows on the way.
            found += [body for bodies in network._bodies.values() for body in bodies.values()]
        return found

    @cached_property
    def decompressions(self) -> Decompressions:
        return Decompressions(self)

    def declared_outputs(self) -> Iterable[Value]:
        return [value for result in self.nodes_with_op(["Result"]) if (value := result.input(0))]

    def effects(self) -> Iterable[Node]:
        return self.nodes_with_op(["Result", "Assign"])

    def inputs_of(self, node: Node) -> list[Value | None]:
        return [self._input(node, position) for position in range(len(self.layers[node.row].input_positions))]

    def _input(self, node: Node, position: int) -> Value:
        """No input is optional, so a port without an edge is a fault, as is an edge from nowhere."""
        if (node.row, position) not in self._sources:
            return Value(self.undefined(f"input {position} of {node.name[-_LONGEST_NAME:]}"), 0)
        layer, port = self._sources[node.row, position]
        row = self._rows.get(layer)
        if row is None or port not in self.layers[row].output_slots:
            return Value(self.undefined(f"port {port} of layer {layer}"), 0)
        return Value(self.node(row), self.layers[row].output_slots[port])

    def slots_of(self, node: Node) -> Iterable[Slot]:
        return range(len(self.layers[node.row].output_ports))

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        return typed_attributes(self.layers[node.row].data) | self._wiring.get(node.row, {})

    def roles_of(self, node: Node) -> Roles:
        if node.op == "BatchNormInference" and self.layers[node.row].element.get("version") in EARLY_OPSETS:
            return Roles(EARLY_BATCH_NORM)
        return Roles(ROLES.get(node.op, ()))

    def subgraphs_of(self, node: Node) -> Mapping[str, Sequence[Graph]]:
        return {attribute: [body] for attribute, body in self._bodies.get(node.row, {}).items()}

    def declaration_of(self, node: Node, slot: Slot) -> Declaration:
        declared = self.layers[node.row].declaration(int(slot))
        if declared.shape == () and node.row in self._rows_of_open_rank:
            return declared._replace(shape=None)
        return declared

    @cached_property
    def _rows_of_open_rank(self) -> set[int]:
        """A port of unknown rank looks like a scalar's. It is taken for one, unless an input's rank is unknown."""
        if not any(layer.data.get("shape") == ANY_RANK for layer in self.layers if layer.op == "Parameter"):
            return set()
        return {
            row
            for row, layer in enumerate(self.layers)
            if layer.op not in _WITH_A_STATED_SHAPE or layer.data.get("shape") == ANY_RANK
        }

    def value_named(self, name: str) -> Value | None:
        return self.values_by_name.get(name) or self._values_by_any_name.get(name)

    @cached_property
    def _values_by_any_name(self) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for row, layer in enumerate(self.layers):
            for slot in range(len(layer.output_ports)):
                for name in layer.names_at(slot):
                    found.setdefault(name, Value(self.node(row), slot))
        return found

    def constant_of(self, node: Node) -> Tensor:
        return self._weights.tensor(node.name, self.layers[node.row].element.find("data"))

    def quantization_of(self, constant: Constant) -> Quantization | None:
        return self.decompressions.quantization_of(constant)

    def scales_of(self, activation: Value) -> Scales | None:
        if activation.node.op != "FakeQuantize":
            return None
        return scales_after(activation.node)
