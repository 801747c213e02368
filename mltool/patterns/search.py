"""Trying a pattern on the nodes of a model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from mltool.errors import ModelError
from mltool.model.graph import Node, Value
from mltool.model.model import Model
from mltool.patterns.base import Bindings, Mismatch, Outcome, Search
from mltool.patterns.logic import Pattern
from mltool.patterns.parser import compile_pattern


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
    if pattern.ops is None:
        return list(model.nodes)
    found = []
    for graph in model.graphs:
        found += graph.nodes_with_op(pattern.ops | {graph.op_prefix + op for op in pattern.ops})
    return found


def attempts(
    pattern: Pattern, model: Model, roots: Sequence[Node], errors: list[ModelError] | None = None
) -> Iterator[tuple[Node, Outcome]]:
    """With a list for `errors`, a root whose verdict needs a tensor that cannot be read is passed over."""
    search = Search(model.node_count)
    for node in roots:
        try:
            yield node, search.first(pattern, Value(node, None), ())
        except ModelError as error:
            if errors is None:
                raise error.at(model.path) from None
            errors.append(error.at(model.path))


def find(pattern: Pattern, model: Model, errors: list[ModelError] | None = None) -> Iterator[Match]:
    for node, outcome in attempts(pattern, model, candidates(pattern, model), errors):
        if not isinstance(outcome, Mismatch):
            yield match_of(node, outcome)


def explain(node: object, pattern: str | Pattern) -> str:
    """Why the node does not match, or "" if it does. It may also be a match, or a framework's node."""
    return compile_pattern(pattern).pattern.explain(node)
