"""The nodes that went, each connected set with those that came in its place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mltool.alignment.pairing import Pairing
from mltool.alignment.skeleton import Vertex, Wire
from mltool.changes.found import Found, names_of
from mltool.changes.graphs import op_word
from mltool.changes.results import Change


class _Sets:
    """Disjoint sets of vertices."""

    def __init__(self) -> None:
        self._parents: dict[Vertex, Vertex] = {}

    def root(self, vertex: Vertex) -> Vertex:
        while (parent := self._parents.get(vertex, vertex)) is not vertex:
            self._parents[vertex] = self._parents.get(parent, parent)
            vertex = parent
        return vertex

    def join(self, one: Vertex, other: Vertex) -> None:
        self._parents[self.root(other)] = self.root(one)


def replacements(pairing: Pairing) -> Iterator[Found]:
    """An input or an output that went is a change of the signature."""
    sides = [
        dict.fromkeys(vertex for vertex in pairing.unpaired(side) if vertex.role not in ("input", "output"))
        for side in (pairing.expected, pairing.actual)
    ]
    sets = _Sets()
    for side in sides:
        for vertex in side:
            for _, producer, _ in vertex.edges():
                if producer in side:
                    sets.join(producer, vertex)
    _join_those_in_one_place(pairing, sets, *sides)
    members: dict[Vertex, tuple[list[Vertex], list[Vertex]]] = defaultdict(lambda: ([], []))
    for at, side in enumerate(sides):
        for vertex in side:
            members[sets.root(vertex)][at].append(vertex)
    return (_found(*group) for group in members.values())


def _join_those_in_one_place(pairing: Pairing, sets: _Sets, went: dict[Vertex, None], came: dict[Vertex, None]) -> None:
    for vertex in went:
        for user, key, _ in vertex.users:
            if user not in pairing.partners:
                continue
            source = pairing.partners[user].inputs.get(key)
            if isinstance(source, Wire) and source.vertex in came:
                sets.join(vertex, source.vertex)
    # What no kept node reads, as at the end of a graph, has its place by what it reads.
    read = {sets.root(each) for each in (*went, *came) if any(user in pairing.partners for user, _, _ in each.users)}
    ends = {producer: vertex for vertex in went if sets.root(vertex) not in read for _, producer, _ in vertex.edges()}
    for vertex in [each for each in came if sets.root(each) not in read]:
        for _, producer, _ in vertex.edges():
            if producer not in pairing.partners:
                continue
            other = ends.get(pairing.partners[producer])
            if other:
                sets.join(other, vertex)


def _found(went: Sequence[Vertex], came: Sequence[Vertex]) -> Found:
    """Subgraphs and their arguments are named only where they are all there is."""
    if any(vertex.role == "op" for vertex in (*went, *came)):
        went, came = ([vertex for vertex in side if vertex.role == "op"] for side in (went, came))
    before, after = (sorted(map(op_word, side)) for side in (went, came))
    label = f"nodes: {', '.join(before) or 'nothing'} -> {', '.join(after) or 'nothing'}"
    return Found(Change("nodes", names_of(went), names_of(came), None, before, after, label), went, came)
