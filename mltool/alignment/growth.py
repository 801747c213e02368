"""From pairs to the pairs beside them, best first."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from mltool.alignment.hashes import grouped
from mltool.alignment.pairing import Pairing
from mltool.alignment.skeleton import Key, Vertex, Wire
from mltool.model.declarations import Slot
from mltool.model.graph import Constant

_MOST_COMBINATIONS = 64
_MOST_USERS = 32  # Of one vertex, that are looked at for a score.
# The parts of a score. An equal label, equal shapes and equal weights add 1 each.
_FOR_EDGES = 6  # If all agree.
_FOR_A_HASH = 3  # For each of `before` and `after`.
_FOR_THE_NAME = 0.25
_WAITING = 100  # More than any score.
_AGREES, _UNDECIDED, _DISAGREES = 1, 0, -1  # The vote of an edge.
_WIDEST_GAP = 40  # Of vertices that one side has in the place of the other's.


def beside(one: Vertex, other: Vertex, skipped: dict[Vertex, Vertex]) -> Iterator[tuple[Vertex, Vertex]]:
    """Vertices with one op that lie in the same place next to these two, and are not among `skipped`."""
    # A place is whether the edge leads to a user, the input that it feeds, and the output that it leaves.
    places: dict[tuple[bool, Key, Slot], tuple[list[Vertex], list[Vertex]]] = defaultdict(lambda: ([], []))
    for side, vertex in enumerate((one, other)):
        for key, producer, _ in vertex.edges():
            if producer not in skipped:
                places[False, key, 0][side].append(producer)
        for user, key, slot in vertex.users:
            if user not in skipped:
                places[True, key, slot][side].append(user)
    for left, right in places.values():
        yield from _combinations(left, right)


def _combinations(left: Sequence[Vertex], right: Sequence[Vertex]) -> Iterator[tuple[Vertex, Vertex]]:
    if not left or not right:
        return
    for ones, others in grouped(left, right, lambda _: None):  # By op alone.
        if len(ones) * len(others) <= _MOST_COMBINATIONS:
            yield from itertools.product(ones, others)
        else:
            for alike in grouped(ones, others, lambda vertex: (vertex.weighted, vertex.after)):
                yield from zip(*alike, strict=False)


def _outline(vertex: Vertex) -> Hashable:
    """The shapes of its constants tell enough. Where it has none, its settings must agree."""
    return tuple((key, constant.shape) for key, constant in vertex.constants()) or vertex.label


def _twins_in(vertices: Sequence[Vertex]) -> set[Vertex]:
    """Those that compute what another vertex does. Exporters repeat the arithmetic on shapes for each use."""
    counts = Counter(vertex.before for vertex in vertices)
    return {vertex for vertex in vertices if counts[vertex.before] > 1}


class Grower:
    """Keeps the candidates in a heap. One is scored anew whenever a neighbour of it is paired."""

    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing
        self._partners = pairing.partners
        self._heap: list[tuple[float, int, int]] = []
        self._before_gaps: list[tuple[Vertex, Vertex]] = []
        self._twins = _twins_in(pairing.expected.vertices) | _twins_in(pairing.actual.vertices)

    def grow_from(self, pairs: Iterable[tuple[Vertex, Vertex]]) -> None:
        """They are pairs already."""
        for one, other in pairs:
            self._look_around(one, other)
        self._drain()

    def seed(self, pairs: Iterable[tuple[Vertex, Vertex]]) -> None:
        """One at a time, since growth from the first is better evidence for the second."""
        for one, other in pairs:
            if one not in self._partners and other not in self._partners:
                self._pairing.pair(one, other)
                self.grow_from([(one, other)])

    def cross_gaps(self) -> None:
        """Where both sides have other ops after a pair, go on with the nearest vertices that are alike."""
        while self._before_gaps:
            left, right = map(self._unpaired_after, self._before_gaps.pop())
            nearest = ((ones[0], others[0]) for ones, others in grouped(left, right, _outline))
            self.seed(sorted(nearest, key=lambda pair: left[pair[0]] + right[pair[1]])[:1])

    def _unpaired_after(self, start: Vertex) -> dict[Vertex, int]:
        """Each with its distance."""
        distances = {start: 0}
        reached = [start]
        for vertex in reached:
            for user, _, _ in vertex.users[:_MOST_USERS]:
                if user not in distances and user not in self._partners and len(reached) < _WIDEST_GAP:
                    distances[user] = distances[vertex] + 1
                    reached.append(user)
        del distances[start]
        return distances

    def _look_around(self, one: Vertex, other: Vertex) -> None:
        for left, right in beside(one, other, self._partners):
            heapq.heappush(self._heap, (-self._score(left, right), left.number, right.number))
        if all(any(user not in self._partners for user, _, _ in vertex.users) for vertex in (one, other)):
            self._before_gaps.append((one, other))

    def _drain(self) -> None:
        while self._heap:
            rank, left, right = heapq.heappop(self._heap)
            one, other = self._pairing.expected.vertices[left], self._pairing.actual.vertices[right]
            if one in self._partners or other in self._partners:
                continue
            score = self._score(one, other)
            if score < -rank:  # It has fallen since it was pushed, so another may be better.
                heapq.heappush(self._heap, (-score, left, right))
            else:
                self._pairing.pair(one, other)
                self._look_around(one, other)

    def _score(self, one: Vertex, other: Vertex) -> float:
        """The share of their edges that agree counts most, so that a vertex waits for its neighbours."""
        of_users = list(self._users_agree(one, other))
        agreements = [*self._inputs_agree(one, other), *of_users]
        score = _FOR_EDGES * sum(agreements) / max(1, len(agreements))
        if _AGREES not in of_users and (one in self._twins or other in self._twins):
            score -= _WAITING  # Only its users tell a vertex from its twins.
        score += _FOR_A_HASH * ((one.before == other.before) + (one.after == other.after))
        score += (one.label == other.label) + (one.shaped == other.shaped) + (one.weighted == other.weighted)
        if one.name == other.name:
            score += _FOR_THE_NAME
        return score

    def _inputs_agree(self, one: Vertex, other: Vertex) -> Iterator[int]:
        """A vote for each input. Other values, or a producer without a partner yet, say nothing against a pair."""
        partners = self._partners
        fingerprints = self._pairing.fingerprints
        for key, source in itertools.islice(one.inputs.items(), _MOST_USERS):
            counterpart = other.inputs.get(key)
            if isinstance(source, Constant):
                if not isinstance(counterpart, Constant):
                    yield _DISAGREES
                elif fingerprints[source] == fingerprints[counterpart]:
                    yield _AGREES
                else:
                    yield _UNDECIDED
            elif self._pairing.is_the_same_wire(source, counterpart):
                yield _AGREES
            elif source.vertex in partners and isinstance(counterpart, Wire) and counterpart.vertex in partners:
                yield _DISAGREES
            else:
                yield _UNDECIDED
        theirs = {producer for _, producer in other.unordered[:_MOST_USERS]}
        for _, producer in one.unordered[:_MOST_USERS]:
            if producer not in partners:
                yield _UNDECIDED
            elif partners[producer] in theirs:
                yield _AGREES
            else:
                yield _DISAGREES

    def _users_agree(self, one: Vertex, other: Vertex) -> Iterator[int]:
        theirs = {(user, key) for user, key, _ in other.users[:_MOST_USERS]}
        for user, key, _ in one.users[:_MOST_USERS]:
            if user not in self._partners:
                yield _UNDECIDED
            elif (self._partners[user], key) in theirs:
                yield _AGREES
            else:
                yield _DISAGREES
