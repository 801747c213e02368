"""Hashes of what lies before and after a vertex. One edit elsewhere leaves at least one of the two as it was."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from mltool.alignment.likeness import comparable
from mltool.alignment.pairing import Pairing
from mltool.alignment.skeleton import Vertex

_ROUNDS_IN_CYCLES = 4


def add_hashes(pairing: Pairing) -> None:
    """The inputs and outputs are paired already, and each pair is then unlike any other."""
    labels: dict[Hashable, int] = {}
    shared: dict[int, int] = {}  # One object for each number, since many vertices have the same.
    anchors = {vertex: at for at, pair in enumerate(pairing.pairs()) for vertex in pair}
    for side in (pairing.expected, pairing.actual):
        for vertex in side.vertices:
            vertex.label = labels.setdefault(_op_and_settings(vertex), len(labels))
            shaped = hash((vertex.label,))
            weighted = hash((vertex.label, anchors.get(vertex, -1)))
            for key, constant in vertex.constants():
                shaped = hash((shaped, key, constant.shape))
                weighted = hash((weighted, key, pairing.fingerprints[constant]))
            vertex.shaped = shared.setdefault(shaped, shaped)
            vertex.weighted = vertex.before = vertex.after = shared.setdefault(weighted, weighted)
        first_cyclic = len(side.vertices) - side.cyclic
        acyclic, cyclic = side.vertices[:first_cyclic], side.vertices[first_cyclic:]
        for vertex in acyclic:
            vertex.before = _before(vertex)
        _settle_cycles(cyclic)
        for vertex in reversed(acyclic):
            vertex.after = _after(vertex)


def _op_and_settings(vertex: Vertex) -> Hashable:
    if not vertex.settings:
        return vertex.op
    return vertex.op, frozenset((name, comparable(value)) for name, value in vertex.settings.items())


def _before(vertex: Vertex) -> int:
    return hash((vertex.weighted, *sorted([hash((key, slot, each.before)) for key, each, slot in vertex.edges()])))


def _after(vertex: Vertex) -> int:
    return hash((vertex.weighted, *sorted([hash((key, slot, each.after)) for each, key, slot in vertex.users])))


def _settle_cycles(vertices: Sequence[Vertex]) -> None:
    """All at once in each round, so that the stored order has no say."""
    for _ in range(_ROUNDS_IN_CYCLES):
        for vertex, hashes in [(each, (_before(each), _after(each))) for each in vertices]:
            vertex.before, vertex.after = hashes


def grouped(
    left: Iterable[Vertex], right: Iterable[Vertex], key: Callable[[Vertex], Hashable]
) -> Iterator[tuple[list[Vertex], list[Vertex]]]:
    """Those of each key that both sides have. The op is part of every key."""
    groups: dict[Hashable, tuple[list[Vertex], list[Vertex]]] = defaultdict(lambda: ([], []))
    for side, vertices in enumerate((left, right)):
        for vertex in vertices:
            groups[vertex.op, key(vertex)][side].append(vertex)
    return (group for group in groups.values() if all(group))


def unique_pairs(
    left: Iterable[Vertex], right: Iterable[Vertex], key: Callable[[Vertex], Hashable]
) -> list[tuple[Vertex, Vertex]]:
    """Those whose op and key each side has exactly once."""
    ones, others = _sole_by_key(left, key), _sole_by_key(right, key)
    pairs = []
    for own, one in ones.items():
        other = others.get(own)
        if one and other:
            pairs.append((one, other))
    return pairs


def _sole_by_key(vertices: Iterable[Vertex], key: Callable[[Vertex], Hashable]) -> dict[Hashable, Vertex | None]:
    """None for a key that several have."""
    found: dict[Hashable, Vertex | None] = {}
    for vertex in vertices:
        own = hash((vertex.op, key(vertex)))  # Smaller than the key, and most keys are only hashes anyway.
        if own in found:
            found[own] = None
        else:
            found[own] = vertex
    return found
