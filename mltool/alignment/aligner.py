"""The order of the evidence, strongest first. A name is a late hint, since exporters renumber."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence

from mltool.alignment.growth import Grower
from mltool.alignment.hashes import add_hashes, grouped, unique_pairs
from mltool.alignment.likeness import Fingerprints
from mltool.alignment.pairing import Pairing
from mltool.alignment.repair import part_across_scopes, part_chance_pairs, repair
from mltool.alignment.skeleton import Skeleton, Vertex
from mltool.model.graph import Constant
from mltool.model.model import Model


def align(expected: Model, actual: Model) -> Pairing:
    left = Skeleton(expected)
    right = Skeleton(actual)
    pairing = Pairing(left, right, Fingerprints(constants_in(left), constants_in(right)))
    _pair_ends(pairing, left.inputs, right.inputs)
    _pair_ends(pairing, left.outputs, right.outputs)
    add_hashes(pairing)
    keys: list[Callable[[Vertex], Hashable]] = [
        lambda vertex: (vertex.before, vertex.after),
        lambda vertex: vertex.before,
        lambda vertex: vertex.after,
    ]
    for key in keys:
        if pairing.is_complete:
            break
        for one, other in unique_pairs(left.vertices, right.vertices, key):
            if one not in pairing.partners and other not in pairing.partners:
                pairing.pair(one, other)
    if not pairing.is_complete:
        _grow(pairing)
    if any(one.before != other.before or pairing.cost(one) for one, other in pairing.pairs()):
        repair(pairing)
        part_chance_pairs(pairing)
    part_across_scopes(pairing)
    return pairing


def constants_in(skeleton: Skeleton) -> Iterator[Constant]:
    nodes = (node for graph in skeleton.graphs for node in graph.nodes if node.kind == "constant")
    return filter(None, (node.constant for node in nodes))


def _pair_ends(pairing: Pairing, left: Sequence[Vertex], right: Sequence[Vertex]) -> None:
    """By name, and the rest in their order if both have as many."""
    for ones, others in grouped(left, right, lambda vertex: vertex.name):
        for one, other in zip(ones, others, strict=False):
            pairing.pair(one, other)
    ones, others = ([vertex for vertex in side if vertex not in pairing.partners] for side in (left, right))
    if len(ones) == len(others):
        for one, other in zip(ones, others, strict=True):
            pairing.pair(one, other)


def _at_the_border(pairing: Pairing) -> list[tuple[Vertex, Vertex]]:
    """The pairs next to an unpaired vertex. Nothing can grow from the others."""
    border = {each for vertex in pairing.unpaired(pairing.expected) for each in vertex.neighbours()}
    return [(one, other) for one, other in pairing.pairs() if one in border]


def _grow(pairing: Pairing) -> None:
    def unpaired() -> tuple[list[Vertex], list[Vertex]]:
        return pairing.unpaired(pairing.expected), pairing.unpaired(pairing.actual)

    grower = Grower(pairing)
    grower.grow_from(_at_the_border(pairing))
    # Twins that nothing tells apart, from the last: its producers then follow by their positions.
    twins = grouped(*unpaired(), lambda vertex: (vertex.before, vertex.after))
    for ones, others in sorted(twins, key=lambda group: -group[0][-1].number):
        # Both are lazy, since growth from each seed may pair some of the rest.
        free_ones = (vertex for vertex in ones if vertex not in pairing.partners)
        free_others = (vertex for vertex in others if vertex not in pairing.partners)
        grower.seed(zip(free_ones, free_others, strict=False))
    left, right = ([vertex for vertex in side if vertex.constants()] for side in unpaired())
    grower.seed(unique_pairs(left, right, key=lambda vertex: vertex.weighted))
    grower.seed(unique_pairs(*unpaired(), key=lambda vertex: (vertex.name, vertex.shaped)))
    grower.cross_gaps()
    grower.seed(unique_pairs(*unpaired(), key=lambda vertex: vertex.shaped))
    grower.cross_gaps()
