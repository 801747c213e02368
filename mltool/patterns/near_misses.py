"""When nothing matches: which nodes came closest, why they failed, and what to change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mltool.errors import MltoolError
from mltool.model.graph import Node
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.patterns.base import Condition, Mismatch
from mltool.patterns.edges import Inputs, Slot, input_slots
from mltool.patterns.fields import CONSTANT_FIELDS, Attr
from mltool.patterns.logic import Pattern
from mltool.patterns.node_tests import Name, Op
from mltool.patterns.parser import Query, compile_pattern
from mltool.patterns.search import attempts, candidates, find
from mltool.support.wording import did_you_mean

_MOST_REORDERINGS = 6


@dataclass(frozen=True)
class Miss:
    """Nodes that fail at the same part of the pattern, for the same cause."""

    roots: Sequence[Node]
    mismatch: Mismatch  # That of the first.


@dataclass(frozen=True)
class Reordering:
    """The pattern with inputs in any order, and the nodes that this matches."""

    text: str
    nodes: Sequence[Node]


@dataclass(frozen=True)
class Diagnosis:
    """Why a pattern matched nothing in a model."""

    searched: int  # The number of nodes.
    misses: Sequence[Miss]  # Of the nodes where most of the pattern held; the largest group first.
    hints: Sequence[str]
    reordered: Reordering | None


def diagnose(query: Query, model: Model) -> Diagnosis:
    misses = _grouped(_closest_mismatches(query.pattern, model))
    reordered = None
    if misses:
        reordered = _in_any_order(query, model, misses[0].mismatch)
    if reordered:
        cured = set(reordered.nodes)
        misses = [miss for miss in misses if not cured.isdisjoint(miss.roots)] or misses
    hints = list(dict.fromkeys(_unused_words(query.pattern, model)))
    return Diagnosis(model.node_count, misses, hints, reordered)


def _closest_mismatches(pattern: Pattern, model: Model) -> list[tuple[Node, Mismatch]]:
    """The roots at which most of the pattern held, if any of it held at all."""
    closest: list[tuple[Node, Mismatch]] = []
    most_held = 0.0
    for root, outcome in attempts(pattern, model, candidates(pattern, model)):
        if not isinstance(outcome, Mismatch) or not outcome.held:
            continue
        if outcome.held > most_held:
            most_held = outcome.held
            closest = []
        if outcome.held == most_held:
            closest.append((root, outcome))
    return closest


def _grouped(mismatches: list[tuple[Node, Mismatch]]) -> list[Miss]:
    groups: dict[tuple[int, str], tuple[list[Node], Mismatch]] = {}
    for root, mismatch in mismatches:
        roots, _ = groups.setdefault((id(mismatch.part), mismatch.cause()), ([], mismatch))
        roots.append(root)
    return sorted((Miss(*group) for group in groups.values()), key=lambda miss: -len(miss.roots))


def _unused_words(pattern: Pattern, model: Model) -> Iterator[str]:
    """A hint for each op, name or attribute in the pattern that no node has."""
    wants_an_op = any(isinstance(part, Op) and part.wanted != "Const" for part in pattern.walk())
    if wants_an_op and all(isinstance(graph, Weights) for graph in model.graphs):
        yield "This file has only weights, and no graph. inspect-tensor lists them, and Const(...) finds them."
        return
    ops = {node.op for node in model.nodes}
    ops |= {op.removeprefix(prefix) for prefix in {graph.op_prefix for graph in model.graphs} for op in ops}
    for part in pattern.walk():
        if isinstance(part, Op) and part.ops and part.wanted not in ops:
            yield f"No node has the op {part.wanted}{did_you_mean(part.wanted, sorted(ops | {'Const', 'Input'}))}"
        elif isinstance(part, Name) and part.is_exact and all(node.name != part.wanted for node in model.nodes):
            yield f"No node is named {part.wanted}{did_you_mean(part.wanted, (node.name for node in model.nodes))}"
        elif isinstance(part, Attr | Slot):
            yield from _unused_setting(part, model)


def _unused_setting(part: Attr | Slot, model: Model) -> Iterator[str]:
    known: set[str] = set()
    for node in model.nodes:
        known.update(node.attributes, node.defaults, input_slots(node))
        if part.name in known:
            return
    hint = did_you_mean(part.name, sorted(known))
    if not hint and part.name in CONSTANT_FIELDS:
        hint = "; it is a field only inside Const(...)"
    if isinstance(part, Slot):
        yield f"No node has the attribute or input slot {part.name}{hint}"
    else:
        yield f"No node has the attribute {part.name}{hint}"


def _in_any_order(query: Query, model: Model, mismatch: Mismatch) -> Reordering | None:
    """Try {} on each input list on the way to the failure, innermost first, and then on more of them."""
    if query.source is None:
        return None
    on_the_way = [span for part, _ in reversed(mismatch.trail) if (span := _ordered_span(part))]
    everywhere = [span for part in query.pattern.walk() if (span := _ordered_span(part))]
    choices = [*((span,) for span in on_the_way[:_MOST_REORDERINGS]), tuple(on_the_way), tuple(everywhere)]
    for spans in dict.fromkeys(filter(None, choices)):
        text = _with_braces(query.source.text, spans)
        try:
            nodes = [match.node for match in find(compile_pattern(text).pattern, model)]
        except MltoolError:
            continue  # A suggestion that cannot be read or searched is just not made.
        if nodes:
            return Reordering(text.strip(), nodes)
    return None


def _with_braces(text: str, spans: Sequence[tuple[int, int]]) -> str:
    braces = [(start, "{") for start, _ in spans] + [(stop, "}") for _, stop in spans]
    for at, brace in sorted(braces, reverse=True):  # From the end, so that the other places stay as they are.
        text = text[:at] + brace + text[at:]
    return text


def _ordered_span(part: Condition) -> tuple[int, int] | None:
    """The place of an input list whose order matters."""
    if isinstance(part, Inputs) and not part.any_order and len(part.items) > 1:
        return part.span
    return None
