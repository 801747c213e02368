"""Matches, and the nearest misses."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from mltool.model.graph import Node, Value
from mltool.patterns.base import Mismatch
from mltool.patterns.parser import Query
from mltool.patterns.search import Match
from mltool.reports.blocks import Block, Cell, Column, Line, Row, Span, Table, Tree, aside, count_cell
from mltool.reports.value_text import few_values, settings_text, telling_attributes, type_text
from mltool.support.wording import counted

if TYPE_CHECKING:
    from mltool.patterns.near_misses import Diagnosis
    from mltool.patterns.trees import Branch

_MOST_LINES = 30  # A match takes one, and one more for each capture.
_FEWEST_MATCHES = 5
_MOST_MISSES = 3
_ROOM_BESIDE_CARET = 78
_COLUMNS = (Column("", "name"), Column(""), Column(""))
_MAIN = Span("", piped="main")


def match_table(matches: Sequence[Match], path: str | None = None) -> Table:
    """`path` is given where there are several."""
    cap = None
    if matches:
        cap = max(_FEWEST_MATCHES, _MOST_LINES // (1 + len(matches[0].captures)))
    return _under_path(Table(_COLUMNS, _match_rows(matches), len(matches), cap), path)


def _match_rows(matches: Sequence[Match]) -> Iterator[Row]:
    for match in matches:
        node = match.node
        graph = _MAIN
        if node.graph.name != "main":
            graph = Span(node.graph.name, "faint")
        captures = [
            Span(f"{name} = {bound.name} ({bound.op or 'undefined'})", "faint")
            for name, bound in match.captures.items()
        ]
        yield Row((node.name, Span(node.op, "accent"), graph), captures)


def _under_path(table: Table, path: str | None) -> Table:
    if not path:
        return table
    return dataclasses.replace(table, title=[Span(path, "strong")], tags=[path])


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
    return _under_path(Table(columns, rows), path)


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


def _path_prefix(path: str | None) -> str:
    return f"{path}: " if path else ""


def explanation_line(node: Node, mismatch: Mismatch, path: str | None = None) -> Line:
    failure = f" does not match: {mismatch.explanation()}"
    if node.graph.name != "main":
        failure = f" in {node.graph.name}{failure}"
    return Line([_path_prefix(path), Span(node.name, "strong"), failure])


def caret_lines(query: Query, mismatch: Mismatch, root: Node) -> Iterator[Line]:
    """The part of the pattern that failed, and what was found there."""
    cause = mismatch.cause()
    if query.source and mismatch.part.span:
        text, carets = query.source.excerpt(mismatch.part.span)
        yield aside(text, indent=2, wraps=False)
        if len(carets) + len(cause) < _ROOM_BESIDE_CARET - 2:
            yield aside(Span(carets, "bad"), " ", cause, indent=2, wraps=False)
        else:
            yield aside(Span(carets, "bad"), indent=2, wraps=False)
            yield aside(cause, indent=2)
    else:
        yield aside(mismatch.explanation(), indent=2)
    if mismatch.node is not root:
        yield aside(Span(f"at {mismatch.node.name}", "faint"), indent=2)


def no_match(query: Query, diagnosis: Diagnosis, path: str | None = None, *, show_all: bool = False) -> Iterator[Block]:
    yield aside(_path_prefix(path), Span(f"No match among {counted(diagnosis.searched, 'node')}.", "strong"))
    shown = diagnosis.misses
    if not show_all:
        shown = shown[:_MOST_MISSES]
    for index, miss in enumerate(shown):
        first = miss.roots[0]
        opening = "As close: " if index else "Closest: "
        if len(miss.roots) > 1:
            opening += f"{len(miss.roots):,} nodes fail the same way, such as "
        yield aside(opening, Span(first.name, "accent"))
        yield from caret_lines(query, miss.mismatch, first)
    hidden = len(diagnosis.misses) - len(shown)
    if hidden:
        yield aside(Span(f"... {counted(hidden, 'more cause')} (--all)", "faint"))
    if diagnosis.reordered:
        count = len(diagnosis.reordered.nodes)
        if count == 1:
            subject = "It matches"
        elif count == len(shown[0].roots):
            subject = f"All {count:,} match"
        else:
            subject = f"{count:,} match"
        first_line, *others = diagnosis.reordered.text.split("\n")
        yield aside(f"{subject} with the inputs in any order: ", Span(first_line, "good"))
        yield from (aside(Span(line, "good"), indent=2, wraps=False) for line in others)
    for hint in diagnosis.hints:
        yield aside(Span(hint, "warning"))
