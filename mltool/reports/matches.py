"""Matches, and the nearest misses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from mltool.model.graph import Node, Value
from mltool.patterns.base import Mismatch
from mltool.patterns.parser import Query
from mltool.patterns.search import Match
from mltool.reports.blocks import Block, Cell, Column, Line, Row, Span, Table, Tree, aside, count_cell
from mltool.reports.values import few_values, settings_text, telling_attributes, type_text
from mltool.support.wording import counted

if TYPE_CHECKING:
    from mltool.patterns.near_misses import Diagnosis
    from mltool.patterns.trees import Branch

_MOST_MATCHES = 30
_MOST_MISSES = 3
_ROOM_BESIDE_CARET = 78
_COLUMNS = (Column("", "name"), Column(""), Column(""))
_MAIN = Span("", piped="main")


def match_table(matches: Sequence[Match], path: str | None = None) -> Table:
    """`path` is given where there are several."""
    rows = (
        Row(
            (
                node.name,
                Span(node.op, "accent"),
                _MAIN if node.graph.name == "main" else Span(node.graph.name, "faint"),
            ),
            [
                Span(f"{name} = {bound.name} ({bound.op or 'undefined'})", "faint")
                for name, bound in match.captures.items()
            ],
        )
        for match in matches
        for node in [match.node]
    )
    cap = max(5, _MOST_MATCHES // (1 + len(matches[0].captures))) if matches else None
    return Table(_COLUMNS, rows, len(matches), cap, [Span(path, "strong")] if path else (), [path] if path else ())


def by_op(matches: Sequence[Match]) -> dict[str, list[str]]:
    """The names of the matches, the most frequent op first."""
    groups: dict[str, list[str]] = {}
    for match in matches:
        groups.setdefault(match.op, []).append(match.name)
    return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))


def op_table(matches: Sequence[Match], path: str | None = None) -> Table:
    groups = by_op(matches).items()
    rows = [Row([Span(op, "accent"), count_cell(len(names)), Span(names[0], "faint")]) for op, names in groups]
    columns = (Column("op"), Column("count", "number"), Column("first", "name"))
    return Table(columns, rows, title=[Span(path, "strong")] if path else (), tags=[path] if path else ())


def match_tree(root: Branch) -> Tree:
    branches: list[tuple[int, Sequence[Cell]]] = []
    pending = [(0, root)]
    while pending:
        depth, branch = pending.pop()
        branches.append((depth, _label(branch)))
        pending += [(depth + 1, child) for child in reversed(branch.inputs)]
    return Tree(branches)


def _label(branch: Branch) -> list[Cell]:
    node = branch.node
    if node is None:
        return [Span("omitted", "faint")]
    label: list[Cell] = [Span(f"{name} := ", "good") for name in branch.captures]
    label += [Span(node.op or "undefined", "accent"), " ", node.name]
    if node.constant and (values := few_values(node.constant)):
        return [*label, Span(f" = {values}", "faint")]
    notes = (settings_text(telling_attributes(node)), type_text(Value(node, branch.slot)))
    return [*label, *(Span(f" {note}", "faint") for note in notes if note)]


def explanation_line(node: Node, mismatch: Mismatch, path: str | None = None) -> Line:
    where = f"{path}: " if path else ""
    graph = "" if node.graph.name == "main" else f" in {node.graph.name}"
    return Line([where, Span(node.name, "strong"), f"{graph} does not match: {mismatch.explanation()}"])


def caret_lines(query: Query, mismatch: Mismatch, root: Node) -> Iterator[Line]:
    """The part of the pattern that failed, and what was found there."""
    cause = mismatch.cause()
    if query.source and mismatch.part.span:
        text, carets = query.source.excerpt(mismatch.part.span)
        yield aside(text, indent=2, wraps=False)
        beside = len(carets) + len(cause) < _ROOM_BESIDE_CARET - 2
        yield aside(Span(carets, "bad"), *([" ", cause] if beside else []), indent=2, wraps=False)
        if not beside:
            yield aside(cause, indent=2)
    else:
        yield aside(mismatch.explanation(), indent=2)
    if mismatch.node is not root:
        yield aside(Span(f"at {mismatch.node.name}", "faint"), indent=2)


def no_match(query: Query, diagnosis: Diagnosis, path: str | None = None, *, show_all: bool = False) -> Iterator[Block]:
    yield aside(f"{path}: " if path else "", Span(f"No match among {counted(diagnosis.searched, 'node')}.", "strong"))
    shown = diagnosis.misses if show_all else diagnosis.misses[:_MOST_MISSES]
    for index, miss in enumerate(shown):
        count, first = len(miss.roots), miss.roots[0]
        opening = "As close: " if index else "Closest: "
        yield aside(
            opening, f"{count:,} nodes fail the same way, such as " if count > 1 else "", Span(first.name, "accent")
        )
        yield from caret_lines(query, miss.mismatch, first)
    if hidden := len(diagnosis.misses) - len(shown):
        yield aside(Span(f"... {counted(hidden, 'more cause')} (--all)", "faint"))
    if diagnosis.reordered:
        text, count = diagnosis.reordered.text, len(diagnosis.reordered.nodes)
        subject = (
            "It matches"
            if count == 1
            else f"All {count:,} match"
            if count == len(shown[0].roots)
            else f"{count:,} match"
        )
        first_line, *others = text.split("\n")
        yield aside(f"{subject} with the inputs in any order: ", Span(first_line, "good"))
        yield from (aside(Span(line, "good"), indent=2, wraps=False) for line in others)
    for hint in diagnosis.hints:
        yield aside(Span(hint, "warning"))
