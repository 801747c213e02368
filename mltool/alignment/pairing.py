"""The pairs so far, and what a pair would cost."""

from __future__ import annotations

from collections.abc import Iterator

from mltool.alignment.likeness import Fingerprints
from mltool.alignment.skeleton import Skeleton, Vertex, Wire
from mltool.model.graph import Constant

# Of two readings with as many changes, the one with changed constants is the likelier, and lost nodes the least likely.
_CONSTANT = 0.9
_WIRE = 1.0
_SETTINGS = 1.0
_UNPAIRED = 1.1
_WIRE_TO_UNPAIRED = _WIRE / 10  # It is told with that node, and not as a change of its own.


class Pairing:
    """Each vertex has at most one partner, which lies in the other model and has the same op."""

    def __init__(self, expected: Skeleton, actual: Skeleton, fingerprints: Fingerprints) -> None:
        self.expected = expected
        self.actual = actual
        self.fingerprints = fingerprints
        self.partners: dict[Vertex, Vertex] = {}  # Of both sides.

    @property
    def is_complete(self) -> bool:
        return len(self.partners) == len(self.expected.vertices) + len(self.actual.vertices)

    def pair(self, one: Vertex, other: Vertex) -> None:
        self.partners[one] = other
        self.partners[other] = one

    def part(self, vertex: Vertex) -> None:
        if partner := self.partners.pop(vertex, None):
            del self.partners[partner]

    def unpaired(self, side: Skeleton) -> list[Vertex]:
        return [vertex for vertex in side.vertices if vertex not in self.partners]

    def pairs(self) -> Iterator[tuple[Vertex, Vertex]]:
        """In the order of EXPECTED's flow."""
        return ((vertex, self.partners[vertex]) for vertex in self.expected.vertices if vertex in self.partners)

    def is_the_same_wire(self, one: Wire | Constant | None, other: Wire | Constant | None) -> bool:
        if not isinstance(one, Wire) or not isinstance(other, Wire):
            return False
        return one.slot == other.slot and self.partners.get(one.vertex) is other.vertex

    def leads_to_the_unpaired(self, source: Wire | Constant | None) -> bool:
        return isinstance(source, Wire) and source.vertex not in self.partners

    def cost(self, vertex: Vertex) -> float:
        """About the number of changes that are told of it."""
        partner = self.partners.get(vertex)
        if partner is None:
            return _UNPAIRED
        total = 0.0
        if vertex.label != partner.label:
            total += _SETTINGS
        for key in vertex.inputs.keys() | partner.inputs.keys():
            one, other = vertex.inputs.get(key), partner.inputs.get(key)
            if isinstance(one, Constant) and isinstance(other, Constant):
                if self.fingerprints[one] != self.fingerprints[other]:
                    total += _CONSTANT
            elif self.is_the_same_wire(one, other):
                continue
            elif self.leads_to_the_unpaired(one) or self.leads_to_the_unpaired(other):
                total += _WIRE_TO_UNPAIRED
            else:
                total += _WIRE
        if vertex.unordered or partner.unordered:
            own = {self.partners.get(producer, producer) for _, producer in vertex.unordered}
            total += _WIRE * len(own ^ {producer for _, producer in partner.unordered})
        return total
