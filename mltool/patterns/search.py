"""Trying a pattern on the nodes of a model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from mltool.errors import MltoolError, ModelError
from mltool.formats.loading import load
from mltool.model.graph import Node, Value
from mltool.model.model import Model
from mltool.patterns.base import Bindings, Mismatch, Outcome, Pattern, Search
from mltool.patterns.parser import compile_pattern
from mltool.wording import counted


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
        ops = pattern.ops | {graph.op_prefix + op for op in pattern.ops}
        found += [node for node in graph.nodes if node.op in ops]
    return found


def attempts(
    pattern: Pattern, model: Model, roots: Sequence[Node], errors: list[ModelError] | None = None
) -> Iterator[tuple[Node, Outcome]]:
    """With a list for `errors`, a root whose verdict needs a tensor that cannot be read is passed over."""
    search = Search(len(model.nodes))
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
    """Why the node does not match, or "" if it does. It may also be a match, a NodeDef or a TensorFlow operation."""
    node = node.node if isinstance(node, Match) else getattr(node, "node_def", node)
    if not isinstance(node, Node):
        nodes = load(node).nodes
        if len(nodes) != 1:
            raise MltoolError(
                f"expected one node, but this has {counted(len(nodes), 'node')}; pick one with .node(name)"
            )
        node = nodes[0]
    ((_, outcome),) = attempts(compile_pattern(pattern).pattern, node.graph.model, [node])
    return outcome.explanation() if isinstance(outcome, Mismatch) else ""
