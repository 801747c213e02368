"""Trying a pattern on the nodes of a model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from mltool.errors import ModelError
from mltool.model.graph import Graph, Node, Value
from mltool.model.model import Model
from mltool.patterns.base import Bindings, Mismatch, Outcome, Search
from mltool.patterns.logic import Pattern
from mltool.patterns.parser import compile_pattern
from mltool.patterns.row_tests import NeedsNodes, row_test


@dataclass(frozen=True, slots=True)
class Match:
    """A node that matched, and the nodes that the pattern's captures were bound to."""

    node: Node
    captures: Mapping[str, Node]

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def op(self) -> str:
        return self.node.op


def match_of(node: Node, bindings: Bindings) -> Match:
    return Match(node, {name: value.node for name, value in bindings})


def candidates(pattern: Pattern, model: Model) -> list[Node]:
    return [graph.node(row) for graph in model.graphs for row in _candidate_rows(pattern, graph)]


def _candidate_rows(pattern: Pattern, graph: Graph) -> Sequence[int]:
    if pattern.ops is None:
        return range(len(graph.columns.ops))
    return graph.rows_with_op(pattern.ops | {graph.op_prefix + op for op in pattern.ops})


def attempts(
    pattern: Pattern, model: Model, roots: Sequence[Node], errors: list[ModelError] | None = None
) -> Iterator[tuple[Node, Outcome]]:
    """With a list for `errors`, a root whose verdict needs a tensor that cannot be read is passed over."""
    search = Search(model.node_count)
    for node in roots:
        outcome = _attempt(pattern, node, search, errors)
        if outcome is not None:
            yield node, outcome


def _attempt(pattern: Pattern, root: Node, search: Search, errors: list[ModelError] | None) -> Outcome | None:
    try:
        return search.first(pattern, Value(root, None), ())
    except ModelError as error:
        if errors is None:
            raise error.at(root.graph.path) from None
        errors.append(error.at(root.graph.path))
        return None


def find(pattern: Pattern, model: Model, errors: list[ModelError] | None = None) -> Iterator[Match]:
    for graph, row, bindings in _matching_rows(pattern, model, errors):
        yield match_of(graph.node(row), bindings)


def count_matches(pattern: Pattern, model: Model, errors: list[ModelError]) -> int:
    return sum(1 for _ in _matching_rows(pattern, model, errors))


def _matching_rows(
    pattern: Pattern, model: Model, errors: list[ModelError] | None
) -> Iterator[tuple[Graph, int, Bindings]]:
    search = Search(model.node_count)
    for graph in model.graphs:
        for row, is_proven in _sifted(pattern, graph):
            if is_proven:
                yield graph, row, ()
                continue
            outcome = _attempt(pattern, graph.node(row), search, errors)
            if outcome is not None and not isinstance(outcome, Mismatch):
                yield graph, row, outcome


def _sifted(pattern: Pattern, graph: Graph) -> Iterator[tuple[int, bool]]:
    """The candidates that the columns do not rule out, each with whether they already show that it matches."""
    rows = _candidate_rows(pattern, graph)
    if not rows:
        return
    try:
        holds = row_test(pattern, graph)
    except NeedsNodes:
        yield from ((row, False) for row in rows)
        return
    for row in rows:
        try:
            if holds(row):
                yield row, True
        except NeedsNodes:
            yield row, False


def explain(node: object, pattern: str | Pattern) -> str:
    """Why the node does not match, or "" if it does. It may also be a match, or a framework's node."""
    return compile_pattern(pattern).pattern.explain(node)
