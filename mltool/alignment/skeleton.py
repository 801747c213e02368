"""All graphs of a model as one list of vertices. A constant is no vertex: it is what an input of its reader holds."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal, NamedTuple, TypeAlias

from mltool.alignment.small_mapping import compact
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration, Slot
from mltool.model.graph import Constant, Graph, Node, Value
from mltool.model.model import Model
from mltool.model.weights_graph import Weights

Key: TypeAlias = int | str  # An input's position, or the attribute that holds a graph.
Role: TypeAlias = Literal["op", "input", "output", "graph", "argument"]

SIGNATURE = "<signature> "  # The start of a setting that has another name of an input or output.
CONTROL = "control"
HOLDS = "holds"  # From a subgraph to a node of it that nothing reads.


_NO_SETTINGS: Mapping[str, Attribute] = MappingProxyType({})  # Shared, since most vertices have none.


class Wire(NamedTuple):
    """An output of a vertex."""

    vertex: Vertex
    slot: Slot


@dataclass(eq=False, slots=True)
class Vertex:
    """A node, an output of the model, or a subgraph, which reads its arguments and its outputs."""

    role: Role
    op: str  # Only vertices with the same one can be paired.
    name: str
    node: Node | None = None
    scope: Vertex | None = None  # The subgraph that it lies in.
    declared: Declaration | None = None  # Of an input or output of the model.
    settings: Mapping[str, Attribute] = field(default_factory=lambda: _NO_SETTINGS)
    inputs: Mapping[Key, Wire | Constant] = field(default_factory=dict)
    unordered: tuple[tuple[str, Vertex], ...] = ()  # CONTROL and HOLDS edges.
    users: Sequence[tuple[Vertex, Key, Slot]] = ()
    number: int = 0  # Producers come first.
    # The rest is set by `hashes`.
    label: int = 0  # Equal only for the same op and settings.
    shaped: int = 0  # With the shapes of its constants.
    weighted: int = 0  # With their values.
    before: int = 0  # With that of every vertex before it.
    after: int = 0  # Or of every one after it.

    def edges(self) -> Iterator[tuple[Key, Vertex, Slot]]:
        """From its producers."""
        for key, source in self.inputs.items():
            if isinstance(source, Wire):
                yield key, source.vertex, source.slot
        for key, producer in self.unordered:
            yield key, producer, 0

    def neighbours(self) -> Iterator[Vertex]:
        """Its producers, then its users."""
        yield from (producer for _, producer, _ in self.edges())
        yield from (user for user, _, _ in self.users)

    def constants(self) -> list[tuple[Key, Constant]]:
        return [(key, source) for key, source in self.inputs.items() if isinstance(source, Constant)]


class Skeleton:
    """`vertices` has producers before consumers. Its last `cyclic` ones lie in a cycle, or after one."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.identity = model.semantics.identity()
        self.graphs = [graph for graph in model.graphs if not isinstance(graph, Weights)]
        self._of_node: dict[Node, Vertex] = {}
        self._of_graph = {
            graph: Vertex("graph", "<graph>", graph.name, settings=dict(self.identity.unlisted_of_graph(graph)))
            for graph in self.graphs[1:]
        }
        self._controlling = {each for graph in self.graphs for node in graph.nodes for each in node.control_inputs}
        self.inputs: list[Vertex] = []
        self.outputs: list[Vertex] = []
        for graph in self.graphs:
            self._add_nodes(graph)
        for vertex in list(self._of_node.values()):
            self._connect(vertex)
        self._add_outputs()
        for graph, vertex in self._of_graph.items():
            self._connect_graph(graph, vertex)
        vertices = [*self._of_node.values(), *self._of_graph.values(), *self.outputs]
        # These only served to connect the vertices, and are large for a wide graph.
        self._of_node.clear()
        for graph in self.graphs:
            graph.forget_value_names()
        _add_users(vertices)
        self.vertices, self.cyclic = _in_flow_order(vertices)

    def _add_nodes(self, graph: Graph) -> None:
        identity = self.identity
        scope = self._of_graph.get(graph)
        if scope:
            for node in dict.fromkeys(value.node for value in graph.inputs):
                self._of_node[node] = Vertex("argument", "<argument>", node.name, node, scope)
        else:
            for node in dict.fromkeys(identity.inputs(graph)):
                declared = identity.input_declaration(node, len(self.inputs))
                self._of_node[node] = Vertex("input", "<input>", node.name, node, declared=declared)
                self.inputs.append(self._of_node[node])
        for node in graph.nodes:
            if node not in self._of_node and not self._is_a_plain_constant(node) and not identity.only_fetches(node):
                self._of_node[node] = Vertex("op", identity.op_without_names(node), node.name, node, scope)

    def _is_a_plain_constant(self, node: Node) -> bool:
        """One that has a place in the order of a run, or on a device, is a node too."""
        return node.kind == "constant" and not (node in self._controlling or node.control_inputs or node.device)

    def _vertex(self, node: Node) -> Vertex:
        if node not in self._of_node:  # Nothing defines it, so its name is all that there is to it.
            self._of_node[node] = Vertex("op", f"<undefined {node.name}>", node.name, node)
        return self._of_node[node]

    def _source(self, value: Value) -> Wire | Constant:
        node, slot = value
        if not slot and node not in self._of_node and (constant := node.constant):
            return constant
        return Wire(self._vertex(node), slot or 0)

    def _connect(self, vertex: Vertex) -> None:
        node = vertex.node
        assert node is not None
        slots = None
        values: Sequence[Value | None] = ()
        if node.stored:
            slots = node.graph.input_slots_of(node)
            values = node.graph.inputs_of(node)  # `node.inputs` would keep them.
        # Inputs that have names have no order in the file. Keywords were given a fixed one by their reader.
        if slots and not node.graph.roles_of(node).are_keywords:
            values = [value for name in sorted(slots) for value in slots[name]]
        inputs: dict[Key, Wire | Constant] = {at: self._source(value) for at, value in enumerate(values) if value}
        if node.constant:
            inputs["value"] = node.constant
        settings = self.identity.settings(node)
        for attribute, graphs in node.subgraphs.items():
            for index, graph in enumerate(graphs):
                # The main graph is no vertex. A node that calls it keeps the attribute.
                if graph in self._of_graph:
                    key = f"{attribute}[{index}]" if index else attribute
                    inputs[key] = Wire(self._of_graph[graph], 0)
            if graphs and all(graph in self._of_graph for graph in graphs):
                settings.pop(attribute, None)
        vertex.inputs = compact(inputs)
        if controls := node.control_inputs:
            vertex.unordered = tuple((CONTROL, self._vertex(each)) for each in dict.fromkeys(controls))
        vertex.settings = settings or _NO_SETTINGS

    def _add_outputs(self) -> None:
        ends = {Value(vertex.node, 0): vertex for vertex in self.inputs if vertex.node}
        if self.graphs:
            for declared, value in self.identity.outputs(self.graphs[0]):
                ends[value] = self._add_output(declared, value)
        for signature in self.model.signatures:
            setting = SIGNATURE + signature.name
            graph = signature.graph
            for side, values in (("inputs", signature.inputs), ("outputs", signature.outputs)):
                for key, declared in values.items():
                    name = f"{signature.name}.{side}.{key}"
                    value = graph.value_named(declared.name) or Value(graph.undefined(declared.name), 0)
                    if value in ends and setting not in ends[value].settings:
                        ends[value].settings = {**ends[value].settings, setting: name}
                    else:
                        self._add_output(declared._replace(name=name), value)

    def _add_output(self, declared: Declaration, value: Value) -> Vertex:
        vertex = Vertex("output", "<output>", declared.name, declared=declared, inputs={0: self._source(value)})
        self.outputs.append(vertex)
        return vertex

    def _connect_graph(self, graph: Graph, vertex: Vertex) -> None:
        inputs: dict[Key, Wire | Constant] = {at: self._source(value) for at, value in enumerate(graph.outputs)}
        inputs |= {f"argument {at}": self._source(value) for at, value in enumerate(graph.inputs)}
        vertex.inputs = inputs


def _add_users(vertices: list[Vertex]) -> None:
    users: dict[Vertex, list[tuple[Vertex, Key, Slot]]] = defaultdict(list)
    for vertex in vertices:
        for key, producer, slot in vertex.edges():
            users[producer].append((vertex, key, slot))
    unread: dict[Vertex, list[Vertex]] = {}
    for vertex in vertices:
        vertex.users = tuple(users.pop(vertex, ()))
        if vertex.scope and not vertex.users:
            unread.setdefault(vertex.scope, []).append(vertex)
            vertex.users = ((vertex.scope, HOLDS, 0),)
    for scope, members in unread.items():
        scope.unordered = tuple((HOLDS, member) for member in members)


def _in_flow_order(vertices: list[Vertex]) -> tuple[list[Vertex], int]:
    """A topological sort. The vertices that a cycle holds up come last, and their number is given too."""
    waiting = Counter(user for vertex in vertices for user, _, _ in vertex.users)
    ready = [vertex for vertex in reversed(vertices) if vertex not in waiting]
    ordered = []
    while ready:
        ordered.append(ready.pop())
        for user, _, _ in reversed(ordered[-1].users):
            waiting[user] -= 1
            if not waiting[user]:
                ready.append(user)
    cyclic = [vertex for vertex in vertices if waiting[vertex]]
    for number, vertex in enumerate(ordered + cyclic):
        vertex.number = number
    return ordered + cyclic, len(cyclic)
