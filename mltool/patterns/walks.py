"""Patterns that walk the graph: Through, Feeds and Upstream. Graphs have cycles, so each keeps a visited set."""

from __future__ import annotations

from collections.abc import Iterator

from mltool.model.graph import Node, Value
from mltool.patterns.base import Bindings, Mismatch, Outcome, Search
from mltool.patterns.logic import Pattern


class Through(Pattern):
    """`target`, after skipping zero or more nodes that match `skipped`, along their first input."""

    def __init__(self, skipped: Pattern, target: Pattern) -> None:
        self.made_of([skipped, target])
        self.weight = target.weight

    def _chain(self, value: Value | None, bindings: Bindings, search: Search) -> Iterator[Value]:
        seen = set()
        while value and value not in seen:
            search.spend()
            seen.add(value)
            yield value
            value = None if isinstance(search.first(self.parts[0], value, bindings), Mismatch) else value.node.input(0)

    def check(self, value: Value, search: Search) -> Mismatch | None:
        """All of a chain shares its verdict, so that a long chain is walked once and not from each of its nodes."""
        walked, closest = [], None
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
        mismatches = []
        for link in self._chain(value, bindings, search):
            for outcome in search.outcomes(self.parts[1], link, bindings):
                if isinstance(outcome, Mismatch):
                    mismatches.append(outcome)
                else:
                    yield outcome
        yield from reversed(mismatches)  # Among equals, the end of the chain says the most.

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
        if not value.node.consumers:
            yield Mismatch(self, value.node, lambda: "expected a consumer but nothing uses the node")
        for consumer in value.node.consumers:
            search.spend()
            for outcome in search.outcomes(self.parts[0], Value(consumer, None), bindings):
                yield (
                    outcome.after(1, (self, "no consumer matches expected"))
                    if isinstance(outcome, Mismatch)
                    else outcome
                )

    def describe(self) -> str:
        return f"feeds a node that {self.parts[0].describe()}"


class Upstream(Pattern):
    """A node with an ancestor, along data edges, that matches."""

    def __init__(self, ancestor: Pattern) -> None:
        self.made_of([ancestor])
        self.weight += 1

    def _none_found(self, node: Node) -> Mismatch:
        return Mismatch(self, node, lambda: f"expected an ancestor that {self.parts[0].describe()} but found none")

    def check(self, value: Value, search: Search) -> Mismatch | None:
        """Depth first. The verdicts on the nodes passed are kept, so that all roots together take one walk."""
        path, seen, finished = [(value.node, iter(value.node.inputs))], {value.node}, []
        on_path, met_cycle, found = {value.node}, False, False
        while path and not found:
            search.spend()
            node, inputs = path[-1]
            given = next(filter(None, inputs), None)
            if given is None:
                on_path.remove(path.pop()[0])
                finished.append(node)
                continue
            verdict = search.memory.get((id(self), given.node), ...)
            found = verdict is None or search.recall(self.parts[0], given) is None
            met_cycle |= given.node in on_path
            if not found and verdict is ... and given.node not in seen:
                seen.add(given.node)
                on_path.add(given.node)
                path.append((given.node, iter(given.node.inputs)))
        mismatch = self._none_found(value.node)
        search.memory.update({(id(self), node): None for node in on_path})
        if not (found and met_cycle):  # A node that was finished inside a cycle may still reach what was found.
            search.memory.update({(id(self), node): mismatch for node in finished})
        return None if found else mismatch

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        queue = list(dict.fromkeys(filter(None, value.node.inputs)))
        seen = set(queue)
        for ancestor in queue:
            search.spend()
            outcomes = search.outcomes(self.parts[0], ancestor, bindings)
            yield from (outcome for outcome in outcomes if not isinstance(outcome, Mismatch))
            for given in filter(None, ancestor.node.inputs):
                if given not in seen:
                    seen.add(given)
                    queue.append(given)
        yield self._none_found(value.node)

    def describe(self) -> str:
        return f"has an ancestor that {self.parts[0].describe()}"
