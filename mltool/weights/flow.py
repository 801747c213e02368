"""The nodes that a model runs, as one graph: a function's argument is what its callers give, a variable its values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from mltool.model.graph import Graph, Node, Value
from mltool.model.model import Model
from mltool.model.passthrough import origin_of, steps_back
from mltool.model.semantics import Arithmetic, Behaviour, Linear, Passthrough, Plain

_MOST_STEPS_BACK = 4


class Reading(NamedTuple):
    """A node that computes with a value, and the casts, transposes and the like between them, first to last."""

    node: Node
    position: int
    via: tuple[Node, ...]


class Flow:
    """Which nodes run, in what order, and who reads each value. Each answer is worked out once, on demand."""

    def __init__(self, model: Model) -> None:
        self.model, self.semantics = model, model.semantics
        self._behaviours: dict[Node, Behaviour | None] = {}

    def behaviour(self, node: Node) -> Behaviour | None:
        if node not in self._behaviours:
            if node.stored:
                self._behaviours[node] = self.semantics.behaviour(node)
            else:
                self._behaviours[node] = None
        return self._behaviours[node]

    def _hands_on(self, node: Node) -> int | None:
        """The position of the input that the node passes through, if it does."""
        behaviour = self.behaviour(node)
        if isinstance(behaviour, Passthrough):
            return behaviour.source
        return None

    @cached_property
    def order(self) -> dict[Node, int]:
        """The nodes that an output depends on, numbered with producers first. A subgraph comes before its holder."""
        order: dict[Node, int] = {}
        seen: set[Node] = set()
        pending = [(node, False) for node in reversed(self._roots())]
        while pending:
            node, has_its_needs = pending.pop()
            if has_its_needs:
                order[node] = len(order)
            elif node not in seen:
                seen.add(node)
                pending.append((node, True))
                pending += [(each, False) for each in reversed(self.needs(node)) if each not in seen]
        return order

    def _roots(self) -> list[Node]:
        signatures = self.model.signatures
        ends = [each.graph.value_named(output.name) for each in signatures for output in each.outputs.values()]
        if any(ends):
            return [value.node for value in ends if value]
        graphs = self.model.graphs
        if graphs and graphs[0].outputs:
            return _ends(graphs[0])
        # Where the file does not say what is fetched, any function may be called.
        return [node for graph in graphs for node in _ends(graph)]

    def needs(self, node: Node) -> list[Node]:
        if not node.stored:
            return []
        if len(self.model.graphs) < 2:
            return [*node.producers]
        held = node.subgraphs.values()
        return [*node.producers, *(end for graphs in held for graph in graphs for end in _ends(graph))]

    @cached_property
    def variables(self) -> dict[Node, Value]:
        return {node: Value(constant.node, 0) for node, constant in self.semantics.variables(self.model.graphs)}

    @cached_property
    def _links(self) -> dict[Node, Value]:
        return dict(self.semantics.links(self.model.graphs))

    @cached_property
    def _arguments(self) -> dict[Node, list[tuple[Node, int]]]:
        """For each argument of a function, a branch or a loop: the nodes that give it, and at which position."""
        if len(self.model.graphs) < 2:
            return {}
        given = defaultdict(list)
        for node in self.order:
            for attribute, graphs in node.subgraphs.items():
                first = self.semantics.first_argument(node, attribute)
                if first is None:
                    continue
                for graph in graphs:
                    for index, argument in enumerate(graph.inputs):
                        given[argument.node].append((node, first + index))
        return given

    @cached_property
    def _bindings(self) -> dict[Node, Value]:
        """The value that a node stands for: a variable, a link, or an argument that every call gives one constant."""
        bound = self.variables | self._links
        for _ in range(len(self.model.graphs)):
            before = len(bound)
            for argument, callers in self._arguments.items():
                if argument not in bound and (value := self._given_by_all(callers, bound)):
                    bound[argument] = value
            if len(bound) == before:
                break
        return bound

    def _given_by_all(self, callers: list[tuple[Node, int]], bound: dict[Node, Value]) -> Value | None:
        values = [node.input(position) for node, position in callers]
        origins = {value and origin_of(value, self._hands_on, bound) for value in values}
        origin = origins.pop()
        if origins or origin is None or origin.node.kind != "constant":
            return None
        if not all(self._stays_the_same(*caller) for caller in callers):
            return None
        return values[0]

    def _stays_the_same(self, caller: Node, position: int) -> bool:
        """A loop's body may replace what it was given, as it does a state that starts at zero."""
        for body in (graph for name, graphs in caller.subgraphs.items() if "body" in name for graph in graphs):
            if position >= min(len(body.inputs), len(body.outputs)):
                return False
            if origin_of(body.outputs[position], self._hands_on).node is not body.inputs[position].node:
                return False
        return True

    def bound(self, value: Value) -> Value:
        return self._bindings.get(value.node, value)

    def origin(self, value: Value) -> Value:
        if value.node in self._carriers:
            return self.steps_back(value)[-1]
        return value

    def steps_back(self, value: Value) -> list[Value]:
        return steps_back(value, self._hands_on, self._bindings)

    @cached_property
    def _carriers(self) -> set[Node]:
        """The nodes that hand a value on. Most do not, and need no walk."""
        return {node for node in self.order if isinstance(self.behaviour(node), Passthrough)} | self._bindings.keys()

    @cached_property
    def readings(self) -> dict[Node, list[Reading]]:
        """By the node that a value comes from, in the order of the flow."""
        handed = {caller for argument in self._bindings for caller in self._arguments.get(argument, ())}
        readings: dict[Node, list[Reading]] = {}
        for node in self.order:
            passed = None
            if node in self._carriers:
                passed = self._hands_on(node)
            for position, value in enumerate(node.inputs):
                if value is None or position == passed or (node, position) in handed:
                    continue
                origin, via = value.node, []
                if origin in self._carriers:
                    origin, *via = (each.node for each in reversed(self.steps_back(value)))
                readings.setdefault(origin, []).append(Reading(node, position, tuple(via)))
        return readings

    def reads_only_the_shape(self, reading: Reading) -> bool:
        behaviour = self.behaviour(reading.node)
        return isinstance(behaviour, Plain) and reading.position in behaviour.settings

    @cached_property
    def results(self) -> set[Node]:
        """The nodes whose values the main graph, a branch or a function gives back."""
        inlined = {value.node.graph for node, value in self._links.items() if node.subgraphs}
        graphs = {node.graph for node in self.order} - inlined
        returned = (value for graph in graphs for value in graph.outputs)
        return {self.origin(value).node for value in returned if not self._is_handed_round(value)}

    def _is_handed_round(self, value: Value) -> bool:
        """A loop's body gives back the constants that it was given. That is no use of them."""
        node = origin_of(value, self._hands_on).node
        return node in self._bindings and node not in self._links

    @cached_property
    def constant_valued(self) -> set[Node]:
        """The constants, and the nodes that compute from constants alone."""
        found = [node for node in self.readings if node.kind == "constant"]
        known = set(found)
        for node in found:
            for reader, _, _ in self.readings.get(node, ()):
                if reader not in known and all(self.origin(value).node in known for value in reader.inputs if value):
                    known.add(reader)
                    found.append(reader)
        return known

    def is_constant(self, value: Value) -> bool:
        node = self.origin(value).node
        return node.kind == "constant" or node in self.constant_valued

    def linear_behind(self, value: Value | None, steps: int = _MOST_STEPS_BACK) -> Node | None:
        """The linear op whose result this is, perhaps cast or scaled, as that of an integer product is."""
        if value is None or not steps:
            return None
        node = self.origin(value).node
        behaviour = self.behaviour(node)
        if isinstance(behaviour, Linear):
            if behaviour.kind == "lookup" or behaviour.activated:
                return None
            return node
        if behaviour == Plain(moves_pixels=True):
            return self.linear_behind(node.input(0), steps - 1)
        if isinstance(behaviour, Arithmetic) and behaviour.symbol == "*":
            operands = [node.input(at) for at in behaviour.operands]
            op = next(filter(None, (self.linear_behind(each, steps - 1) for each in operands)), None)
            # A stored vector is a layer's own scale, and what is added next is that layer's bias.
            vectors = (self.origin(each).node.constant for each in operands if each)
            is_a_layer = any(each and each.elements > 1 for each in vectors)
            if op and is_a_layer and not op.op.endswith("Integer"):
                return None
            return op
        return None

    def precedes(self, early: Node, late: Node) -> bool:
        """Whether `late` depends on `early`. Only the nodes between them are looked at."""
        lowest, seen, pending = self.order[early], {late}, [late]
        while pending:
            for needed in self._sources(pending.pop()):
                if needed is early:
                    return True
                if needed not in seen and self.order.get(needed, -1) > lowest:
                    seen.add(needed)
                    pending.append(needed)
        return False

    def _sources(self, node: Node) -> Iterator[Node]:
        yield from self.needs(node)
        given = (caller.input(position) for caller, position in self._arguments.get(node, ()))
        yield from (value.node for value in given if value)


def _ends(graph: Graph) -> list[Node]:
    """In a graph that declares no outputs, any node may be one."""
    if not graph.outputs:
        return [node for node in graph.nodes if node.stored]
    return [*(value.node for value in graph.outputs), *graph.effects()]
