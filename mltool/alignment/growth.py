"""From pairs to the pairs beside them, best first."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from mltool.alignment.hashes import grouped
from mltool.alignment.pairing import Pairing
from mltool.alignment.skeleton import Key, Source, Vertex
from mltool.model.declarations import Slot
from mltool.model.graph import Constant

_MOST_COMBINATIONS = 64
_MOST_USERS = 32  # Of one vertex, that are looked at for a score.
_WAITING = 100  # More than any score.
_WIDEST_GAP = 40  # Of vertices that one side has in the place of the other's.


def beside(one: Vertex, other: Vertex, skipped: dict[Vertex, Vertex]) -> Iterator[tuple[Vertex, Vertex]]:
    """Vertices with one op that lie in the same place next to these two, and are not among `skipped`."""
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
    for ones, others in grouped(left, right, lambda _: None) if left and right else ():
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
        self._pairing, self._partners = pairing, pairing.partners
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
        distances, reached = {start: 0}, [start]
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
            if (score := self._score(one, other)) < -rank:
                heapq.heappush(self._heap, (-score, left, right))
            else:
                self._pairing.pair(one, other)
                self._look_around(one, other)

    def _score(self, one: Vertex, other: Vertex) -> float:
        """The share of their edges that agree counts most, so that a vertex waits for its neighbours."""
        of_users = list(self._users_agree(one, other))
        agreements = [*self._inputs_agree(one, other), *of_users]
        score = 6 * sum(agreements) / max(1, len(agreements))
        if 1 not in of_users and (one in self._twins or other in self._twins):
            score -= _WAITING  # Only its users tell a vertex from its twins.
        score += 3 * (one.before == other.before) + 3 * (one.after == other.after)
        score += (one.label == other.label) + (one.shaped == other.shaped) + (one.weighted == other.weighted)
        return score + 0.25 * (one.name == other.name)

    def _inputs_agree(self, one: Vertex, other: Vertex) -> Iterator[int]:
        """1 for yes, -1 for no, and 0 where it is too early to tell."""
        for key, source in itertools.islice(one.inputs.items(), _MOST_USERS):
            its = other.inputs.get(key)
            if isinstance(source, Constant):
                yield (
                    -1
                    if not isinstance(its, Constant)
                    else self._pairing.fingerprints[source] == self._pairing.fingerprints[its]
                )
            elif self._pairing.is_the_same_wire(source, its):
                yield 1
            else:
                yield -(source.vertex in self._partners and isinstance(its, Source) and its.vertex in self._partners)
        theirs = {producer for _, producer in other.unordered[:_MOST_USERS]}
        for _, producer in one.unordered[:_MOST_USERS]:
            yield 1 if self._partners.get(producer) in theirs else -(producer in self._partners)

    def _users_agree(self, one: Vertex, other: Vertex) -> Iterator[int]:
        theirs = {(user, key) for user, key, _ in other.users[:_MOST_USERS]}
        for user, key, _ in one.users[:_MOST_USERS]:
            yield 1 if (self._partners.get(user), key) in theirs else -(user in self._partners)
