"""The pairs so far, and what a pair would cost."""

from __future__ import annotations

from collections.abc import Iterator

from mltool.alignment.likeness import Fingerprints
from mltool.alignment.skeleton import Skeleton, Source, Vertex
from mltool.model.graph import Constant

# Of two readings with as many changes, the one with changed constants is the likelier, and lost nodes the least likely.
_CONSTANT, _WIRE, _SETTINGS, _UNPAIRED = 0.9, 1.0, 1.0, 1.1


class Pairing:
    """Each vertex has at most one partner, which lies in the other model and has the same op."""

    def __init__(self, expected: Skeleton, actual: Skeleton, fingerprints: Fingerprints) -> None:
        self.expected, self.actual, self.fingerprints = expected, actual, fingerprints
        self.partners: dict[Vertex, Vertex] = {}  # Of both sides.

    def pair(self, one: Vertex, other: Vertex) -> None:
        self.partners[one], self.partners[other] = other, one

    def part(self, vertex: Vertex) -> None:
        if partner := self.partners.pop(vertex, None):
            del self.partners[partner]

    def unpaired(self, side: Skeleton) -> list[Vertex]:
        return [vertex for vertex in side.vertices if vertex not in self.partners]

    def pairs(self) -> Iterator[tuple[Vertex, Vertex]]:
        """In the order of EXPECTED's flow."""
        return ((vertex, self.partners[vertex]) for vertex in self.expected.vertices if vertex in self.partners)

    def is_the_same_wire(self, one: Source | Constant | None, other: Source | Constant | None) -> bool:
        if not isinstance(one, Source) or not isinstance(other, Source):
            return False
        return one.slot == other.slot and self.partners.get(one.vertex) is other.vertex

    def leads_to_the_unpaired(self, source: Source | Constant | None) -> bool:
        return isinstance(source, Source) and source.vertex not in self.partners

    def cost(self, vertex: Vertex) -> float:
        """About the number of changes that are told of it."""
        partner = self.partners.get(vertex)
        if partner is None:
            return _UNPAIRED
        total = _SETTINGS * (vertex.label != partner.label)
        for key in vertex.inputs.keys() | partner.inputs.keys():
            one, other = vertex.inputs.get(key), partner.inputs.get(key)
            if isinstance(one, Constant) and isinstance(other, Constant):
                total += _CONSTANT * (self.fingerprints[one] != self.fingerprints[other])
            elif not self.is_the_same_wire(one, other):
                is_told_by_nodes = self.leads_to_the_unpaired(one) or self.leads_to_the_unpaired(other)
                total += _WIRE / 10 if is_told_by_nodes else _WIRE
        if vertex.unordered or partner.unordered:
            own = {self.partners.get(producer, producer) for _, producer in vertex.unordered}
            total += _WIRE * len(own ^ {producer for _, producer in partner.unordered})
        return total
