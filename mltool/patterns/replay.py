"""Remembering the outcomes of a pattern with captures, since many roots may lead to one value."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from mltool.model.graph import Value
from mltool.patterns.base import Bindings, Condition, Mismatch, Outcome, Search

Solver = Callable[[Value, Bindings, Search], Iterator[Outcome]]


class Outcomes:
    """What has been found so far of one pattern on one value, given the captures that the pattern names."""

    __slots__ = ("closest", "is_complete", "ways")

    def __init__(self) -> None:
        self.ways: list[Bindings] = []
        self.closest: Mismatch | None = None
        self.is_complete = False


def relevant(pattern: Condition, bindings: Bindings) -> Bindings:
    """The bindings on which its outcomes can depend."""
    return tuple(binding for binding in bindings if binding[0] in pattern.names)


def replayed(pattern: Condition, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
    """As `Search.outcomes`, but of the mismatches only the closest, which comes last."""
    if pattern.closed:
        return iter(search.outcomes(pattern, value, bindings))
    return replay(pattern, value, bindings, search, pattern.solve)


def replay(pattern: Condition, value: Value, bindings: Bindings, search: Search, solve: Solver) -> Iterator[Outcome]:
    """`solve` runs only when more ways are wanted than are known. No suspended run is kept: it would hold too much."""
    given = relevant(pattern, bindings)
    record = search.kept((solve, value, given), Outcomes)

    def solved() -> Iterator[Bindings]:
        for outcome in solve(value, given, search):
            if not isinstance(outcome, Mismatch):
                yield outcome
            elif record.closest is None or outcome.held > record.closest.held:
                record.closest = outcome

    fresh = enumerate(solved())
    for index in itertools.count():
        if index == len(record.ways):
            if record.is_complete:
                break
            way = next((way for number, way in fresh if number == index), None)
            if way is None:
                break
            record.ways.append(way)
        search.spend()
        merged = dict(bindings) | dict(record.ways[index])
        yield tuple(merged.items())
    record.is_complete = True
    if record.closest:
        yield record.closest
