"""Exchanges partners while the cost falls, and parts what was paired by chance."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator

from mltool.alignment.growth import beside
from mltool.alignment.pairing import Pairing
from mltool.alignment.skeleton import Vertex

_PASSES = 4
_MOST_NEIGHBOURS = 32
_MOST_INPUTS = 64 * _MOST_NEIGHBOURS  # The cost of a vertex with more takes too long to work out for each try.
_LEAST_GAIN = 0.01  # Less is the rounding of a sum of costs.
_MOST_TRIES = 20_000  # Graphs that need more have little in common.


def repair(pairing: Pairing) -> None:
    tries = 0
    for _ in range(_PASSES):
        has_improved = False
        for one, other in _alternatives(pairing):
            tries += 1
            if tries > _MOST_TRIES:
                return
            has_improved |= _exchange_if_cheaper(pairing, one, other)
        if not has_improved:
            return


def _neighbours(vertex: Vertex) -> list[Vertex]:
    return list(itertools.islice(vertex.neighbours(), _MOST_NEIGHBOURS))


def _alternatives(pairing: Pairing) -> Iterator[tuple[Vertex, Vertex]]:
    """Other pairs that the neighbours of a costly vertex propose."""
    costly = [vertex for vertex in pairing.expected.vertices if pairing.cost(vertex) > 0]
    around = dict.fromkeys(each for vertex in costly for each in (vertex, *_neighbours(vertex)))
    proposed = (
        pair
        for vertex in around
        if vertex in pairing.partners and len(vertex.users) + len(vertex.inputs) <= _MOST_NEIGHBOURS
        for pair in beside(vertex, pairing.partners[vertex], {})
    )
    for one, other in dict.fromkeys(proposed):
        if pairing.partners.get(one) is not other and one.role not in ("input", "output"):
            yield one, other


def _exchange_if_cheaper(pairing: Pairing, one: Vertex, other: Vertex) -> bool:
    ones_partner, others_partner = pairing.partners.get(one), pairing.partners.get(other)
    involved = [each for each in (one, other, ones_partner, others_partner) if each]
    affected = {
        each for vertex in involved for each in (vertex, *(user for user, _, _ in vertex.users[:_MOST_NEIGHBOURS]))
    }
    if any(len(each.inputs) > _MOST_INPUTS for each in affected):
        return False
    before = sum(map(pairing.cost, affected))
    pairing.part(one)
    pairing.part(other)
    pairing.pair(one, other)
    if ones_partner and others_partner:
        pairing.pair(others_partner, ones_partner)
    if sum(map(pairing.cost, affected)) < before - _LEAST_GAIN:
        return True
    # It did not pay, so the old pairs come back.
    for vertex in involved:
        pairing.part(vertex)
    for vertex, partner in ((one, ones_partner), (other, others_partner)):
        if partner:
            pairing.pair(vertex, partner)
    return False


def part_chance_pairs(pairing: Pairing) -> None:
    """Within what an optimizer replaced, two nodes may have one op and nothing else in common."""
    ours, theirs = (Counter(vertex.shaped for vertex in side.vertices) for side in (pairing.expected, pairing.actual))
    for one, other in list(pairing.pairs()):
        # What an optimizer has left alone is as frequent as it was.
        is_untouched = one.shaped == other.shaped and ours[one.shaped] == theirs[one.shaped]
        if one.role == "op" and not is_untouched and not _has_support(pairing, one, other):
            pairing.part(one)


def _has_support(pairing: Pairing, one: Vertex, other: Vertex) -> bool:
    partners = pairing.partners
    their_inputs = {(key, producer) for key, producer, _ in other.edges()}
    their_users = {(user, key) for user, key, _ in other.users}
    kept_inputs = [(key, partners.get(producer)) in their_inputs for key, producer, _ in one.edges()]
    keeps_a_user = any((partners.get(user), key) in their_users for user, key, _ in one.users)
    kept_edges = sum(kept_inputs) + keeps_a_user
    if kept_edges > 1 or one.before == other.before or _weights_of(pairing, one) & _weights_of(pairing, other):
        return True
    if one.label == other.label and keeps_a_user and _read_alike(pairing, one, other):
        return True
    if one.shaped == other.shaped:
        return bool(kept_edges or _weights_of(pairing, one) or one.name == other.name)
    if len(one.inputs) != len(other.inputs) and _weights_of(pairing, one) and not keeps_a_user:
        return False  # What followed it was folded into its weights.
    is_an_end = not kept_inputs or not one.users
    return bool(kept_edges) and (is_an_end or one.name == other.name or bool(_weights_of(pairing, one)))


def _read_alike(pairing: Pairing, one: Vertex, other: Vertex) -> bool:
    """They read the same nodes, perhaps in another order."""
    ours = {pairing.partners.get(producer) for _, producer, _ in one.edges()}
    return bool(ours) and ours == {producer for _, producer, _ in other.edges()}


def _weights_of(pairing: Pairing, vertex: Vertex) -> set[int]:
    return {pairing.fingerprints[constant] for _, constant in vertex.constants() if constant.elements > 1}


def part_across_scopes(pairing: Pairing) -> None:
    """A node that moved into another subgraph is another node."""
    for one, other in list(pairing.pairs()):
        if one.scope is None and other.scope is None:
            continue
        if one.scope is None or other.scope is None or pairing.partners.get(one.scope) is not other.scope:
            pairing.part(one)
