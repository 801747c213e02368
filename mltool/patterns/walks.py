"""Patterns that walk the graph: Through, Feeds and Upstream. Graphs have cycles, so each keeps a visited set."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from mltool.errors import ModelError
from mltool.model.graph import Node, Value
from mltool.patterns import nearest
from mltool.patterns.base import Bindings, Condition, Mismatch, Outcome, Search, count_nodes, first_of
from mltool.patterns.levels import Levels
from mltool.patterns.logic import Pattern
from mltool.patterns.replay import relevant, replay, replayed

SHORT_WALK = 8  # Most walks end sooner, and are not worth a sweep of the graph.
_NO_VERDICT = object()  # None is a verdict: the pattern holds.


def _may_hold_from(node: Node, pattern: Condition, bindings: Bindings, search: Search) -> bool:
    """False if the pattern needs a bound value that is neither at this node nor upstream of it."""
    needed = [bound.node for name, bound in bindings if name in pattern.upstream_names]
    if not needed:
        return True
    graph = node.graph.outermost
    levels = search.kept((Levels, graph), partial(Levels, graph))
    return all(levels.may_reach(source, node) for source in needed)


class _Stretch(NamedTuple):
    """The part of a chain from one link on in which the target does not hold."""

    end: Value | None  # The next link at which it holds.
    closest: Mismatch | None


def _closer(earlier: Mismatch | None, later: Mismatch | None) -> Mismatch | None:
    """Among equals, the end of the chain says the most."""
    if earlier and later and earlier.held > later.held:
        return earlier
    return later or earlier


class Through(Pattern):
    """`target`, after skipping zero or more nodes that match `skipped`, along their first input."""

    def __init__(self, skipped: Pattern, target: Pattern) -> None:
        self.made_of([skipped, target])
        self.weight = target.weight
        self.upstream_names = target.upstream_names

    def _chain(self, value: Value | None, bindings: Bindings, search: Search) -> Iterator[Value]:
        seen = set()
        while value and value not in seen:
            search.spend()
            seen.add(value)
            yield value
            value = self._link_after(value, bindings, search)

    def _link_after(self, value: Value, bindings: Bindings, search: Search) -> Value | None:
        if isinstance(search.first(self.parts[0], value, bindings), Mismatch):
            return None
        return value.node.input(0)

    def check(self, value: Value, search: Search) -> Mismatch | None:
        """All of a chain shares its verdict, so that a long chain is walked once and not from each of its nodes."""
        walked = []
        closest = None
        for link in self._chain(value, (), search):
            key = (id(self), link)
            known = key in search.memory
            mismatch = search.memory[key] if known else search.recall(self.parts[1], link)
            walked.append(key)
            if mismatch is None or closest is None or mismatch.held >= closest.held:
                closest = mismatch
            if known or mismatch is None:
                break
        search.memory.update(dict.fromkeys(walked, closest))
        return closest

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        given = relevant(self, bindings)
        seen = set()
        link: Value | None = value
        closest = None
        while link:
            link, passed = self._stretch(link, given, search)
            closest = _closer(closest, passed)
            if link is None or link in seen:
                break
            seen.add(link)
            for outcome in replayed(self.parts[1], link, bindings, search):
                if isinstance(outcome, Mismatch):
                    closest = _closer(closest, outcome)
                else:
                    yield outcome
            link = self._link_after(link, bindings, search)
        if closest:
            yield closest

    def _stretch(self, value: Value, given: Bindings, search: Search) -> _Stretch:
        """It is kept for each link on the way, so that a long chain is walked once."""
        known: dict[Value, _Stretch] = search.kept((id(self), given), dict)
        walked: list[tuple[Value, Mismatch]] = []
        rest = _Stretch(None, None)
        for link in self._chain(value, given, search):
            if link in known:
                rest = known[link]
                break
            outcome = first_of(search.outcomes(self.parts[1], link, given))
            if not isinstance(outcome, Mismatch):
                rest = known[link] = _Stretch(link, None)
                break
            walked.append((link, outcome))
            if len(walked) > SHORT_WALK and not _may_hold_from(link.node, self, given, search):
                break
        for link, mismatch in reversed(walked):
            rest = known[link] = _Stretch(rest.end, _closer(mismatch, rest.closest))
        return rest

    def describe(self) -> str:
        return f"leads to a node that {self.parts[1].describe()}"


class Feeds(Pattern):
    """A node with a direct consumer that matches."""

    def __init__(self, consumer: Pattern) -> None:
        self.made_of([consumer])
        self.weight += 1

    def check(self, value: Value, search: Search) -> Mismatch | None:
        key = (id(self), value.node)
        if key not in search.memory:
            search.memory[key] = super().check(value, search)
        return search.memory[key]

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        if len(value.node.consumers) > SHORT_WALK:
            return replay(self, Value(value.node, None), bindings, search, self._at_consumers)
        return self._at_consumers(value, bindings, search)

    def _at_consumers(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        if not value.node.consumers:
            yield Mismatch(self, value.node, lambda: "expected a consumer but nothing uses the node")
        for consumer in value.node.consumers:
            search.spend()
            whole = Value(consumer, None)
            if len(consumer.inputs) > SHORT_WALK:  # Each of its inputs may be a root.
                outcomes: Iterable[Outcome] = replayed(self.parts[0], whole, bindings, search)
            else:
                outcomes = search.outcomes(self.parts[0], whole, bindings)
            for outcome in outcomes:
                if isinstance(outcome, Mismatch):
                    yield outcome.after(1, (self, "no consumer matches expected"))
                else:
                    yield outcome

    def describe(self) -> str:
        return f"feeds a node that {self.parts[0].describe()}"


@dataclass
class _Effort:
    """What the walks of one Upstream have cost, given the same captures, and the table that then replaces them."""

    steps: int = 0
    nearest: Mapping[Node, Sequence[Value]] | None = None


class Upstream(Pattern):
    """A node with an ancestor, along data edges, that matches."""

    def __init__(self, ancestor: Pattern) -> None:
        self.made_of([ancestor])
        self.weight += 1
        self.upstream_names = ancestor.upstream_names

    def _none_found(self, node: Node) -> Mismatch:
        return Mismatch(self, node, lambda: f"expected an ancestor that {self.parts[0].describe()} but found none")

    def check(self, value: Value, search: Search) -> Mismatch | None:
        """Depth first. The verdicts on the nodes passed are kept, so that all roots together take one walk."""
        path = [(value.node, iter(value.node.inputs))]
        on_path = {value.node}
        seen = {value.node}
        finished = []
        met_cycle = False
        found = False
        while path and not found:
            search.spend()
            node, inputs = path[-1]
            given = next(filter(None, inputs), None)
            if given is None:
                path.pop()
                on_path.remove(node)
                finished.append(node)
                continue
            verdict = search.memory.get((id(self), given.node), _NO_VERDICT)
            found = verdict is None or search.recall(self.parts[0], given) is None
            met_cycle |= given.node in on_path
            if not found and verdict is _NO_VERDICT and given.node not in seen:
                seen.add(given.node)
                on_path.add(given.node)
                path.append((given.node, iter(given.node.inputs)))
        mismatch = self._none_found(value.node)
        search.memory.update({(id(self), node): None for node in on_path})
        if not (found and met_cycle):  # A node that was finished inside a cycle may still reach what was found.
            search.memory.update({(id(self), node): mismatch for node in finished})
        if found:
            return None
        return mismatch

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        for ancestor in self._candidates(value.node, relevant(self, bindings), search):
            outcomes = search.outcomes(self.parts[0], ancestor, bindings)
            yield from (outcome for outcome in outcomes if not isinstance(outcome, Mismatch))
        yield self._none_found(value.node)

    def _candidates(self, node: Node, given: Bindings, search: Search) -> Iterator[Value]:
        """The ancestors that may match, nearest first. Once walks have cost as much as a sweep, one is made."""
        graph = node.graph.outermost
        effort = search.kept((id(self), graph, given), _Effort)
        size = search.kept((_Effort, graph), partial(count_nodes, graph))
        if effort.nearest is None and effort.steps > size:
            effort.nearest = nearest.nearest_ancestors(graph, partial(self._may_match, given=given, search=search))
        listed: Sequence[Value] = ()
        if effort.nearest is not None:
            listed = effort.nearest.get(node, ())
            yield from listed
            if len(listed) < nearest.MOST:
                return
        for count, ancestor in enumerate(self._ancestors(node, given, search)):
            if count >= SHORT_WALK:
                effort.steps += 1
            if ancestor not in listed:
                yield ancestor

    def _may_match(self, value: Value, given: Bindings, search: Search) -> bool:
        search.spend()
        try:
            return not isinstance(search.first(self.parts[0], value, given), Mismatch)
        except ModelError:
            return True  # It is raised again if a root comes to this value.

    def _ancestors(self, node: Node, given: Bindings, search: Search) -> Iterator[Value]:
        """Breadth first, but not on past a node above which the pattern cannot hold."""
        queue = list(dict.fromkeys(filter(None, node.inputs)))
        seen = set(queue)
        for count, ancestor in enumerate(queue):
            search.spend()
            yield ancestor
            if count >= SHORT_WALK and not _may_hold_from(ancestor.node, self, given, search):
                continue
            for value in filter(None, ancestor.node.inputs):
                if value not in seen:
                    seen.add(value)
                    queue.append(value)

    def describe(self) -> str:
        return f"has an ancestor that {self.parts[0].describe()}"
