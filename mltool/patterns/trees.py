"""The subgraph that a match covers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mltool.model.declarations import Slot as OutputSlot
from mltool.model.graph import Node, Value
from mltool.patterns.base import Bindings, Condition, Mismatch, Search
from mltool.patterns.edges import Inputs, Slot, input_slots
from mltool.patterns.input_lists import ValueList
from mltool.patterns.logic import Either, Not
from mltool.patterns.search import Match
from mltool.patterns.walks import Feeds, Through, Upstream

_DEEPEST = 100  # Through may skip a chain of any length, and the tree is built by recursion.


@dataclass(frozen=True)
class Branch:
    """A node of a match, the captures bound to it, and its inputs if the pattern lists them."""

    node: Node | None  # None for an omitted input.
    captures: Sequence[str]
    inputs: Sequence[Branch]
    slot: OutputSlot | None = None  # The output that was read.


def matched_tree(pattern: Condition, match: Match) -> Branch:
    """The root and, as far down as the pattern lists inputs, the nodes that feed it."""
    search = Search.around(match.node)
    root = Value(match.node, None)
    bindings = search.first(pattern, root, ())
    assert not isinstance(bindings, Mismatch)
    return _Tracer(search, bindings).branch(root, [pattern], frozenset())


@dataclass(frozen=True)
class _Tracer:
    """Follows a pattern that is known to hold, with its captures already bound, down the graph."""

    search: Search
    bindings: Bindings

    def branch(self, value: Value | None, patterns: Sequence[Condition], above: frozenset[Value]) -> Branch:
        if value is None:
            return Branch(None, (), ())
        names = [name for name, bound in self.bindings if bound.node is value.node]
        below: list[list[Condition]] = [[] for _ in value.node.inputs]
        parts = [part for pattern in patterns for part in self._parts_on(pattern, value)]
        for part in parts:
            if isinstance(part, Through):
                below[0].append(part)
            elif isinstance(part, ValueList):
                for position, item in self._assignments(part, value.node):
                    below[position].append(item)
        if not parts or value in above or len(above) > _DEEPEST:
            return Branch(value.node, names, (), value.slot)
        inputs = zip(value.node.inputs, below, strict=True)
        branches = [self.branch(given, items, above | {value}) for given, items in inputs]
        return Branch(value.node, names, branches, value.slot)

    def _holds(self, pattern: Condition, value: Value) -> bool:
        return not isinstance(self.search.first(pattern, value, self.bindings), Mismatch)

    def _parts_on(self, pattern: Condition, value: Value) -> Iterator[Condition]:
        """The parts of a pattern that holds on `value` which lead on to its inputs."""
        if isinstance(pattern, Inputs) or (isinstance(pattern, Slot) and pattern.name in input_slots(value.node)):
            yield pattern
        elif isinstance(pattern, Through):
            if self._holds(pattern.parts[1], value):
                yield from self._parts_on(pattern.parts[1], value)
            elif value.node.inputs:
                yield pattern
        elif isinstance(pattern, Either):
            taken = next((part for part in pattern.parts if self._holds(part, value)), None)
            if taken is not None:
                yield from self._parts_on(taken, value)
        elif not isinstance(pattern, Not | Feeds | Upstream | ValueList):
            for part in pattern.parts:
                yield from self._parts_on(part, value)

    def _assignments(self, inputs: ValueList, node: Node) -> Iterator[tuple[int, Condition]]:
        """An input for each pattern: its own place if the order is fixed, else the first free one where it holds."""
        offered = inputs.values_of(node)
        free = [(at, given) for at, given in enumerate(node.inputs) if given and given in offered]
        if isinstance(inputs, Inputs) and not inputs.any_order and len(inputs.items) == len(inputs.parts):
            yield from ((at, inputs.parts[at]) for at, _ in free)
            return
        for part in sorted(inputs.parts, key=lambda part: -part.weight):
            for at, given in free:
                if self._holds(part, given):
                    free.remove((at, given))
                    yield at, part
                    break
