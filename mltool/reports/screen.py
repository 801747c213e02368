"""Blocks laid out for a screen of some width. Names are never cut or broken, so that they can be copied."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

from mltool.reports.blocks import Block, Cell, Column, Line, Row, Span, Table, Tree, more_cell
from mltool.support.wording import printable

Spans = list[Span]

# A shape or an index stays on one line, and so do an arrow and what it points to.
_WORD = re.compile(r" +|(?:<- |-> )?(?:\[[^][]{0,40}\]|[^ ])+")
_GAP = 2
_NARROWEST_VALUES = 22
_MARGIN = Span("  ")


def screen_lines(block: Block, width: int, *, show_all: bool = False, more: str = "--all") -> Iterator[Spans]:
    if isinstance(block, Line):
        yield from _wrapped(block, width)
    elif isinstance(block, Tree):
        yield from _tree(block, width)
    else:
        yield from _table(block, width, show_all, more)


def as_text(blocks: Iterable[Block], more: str, width: int = 100) -> str:
    lines = (line for block in blocks for line in screen_lines(block, width, more=more))
    return "\n".join("".join(span.text for span in line) for line in lines)


def _span(cell: Cell) -> Span:
    if isinstance(cell, str):
        return Span(printable(cell))
    return Span(printable(cell.text), cell.style)


def _wrapped(line: Line, width: int) -> Iterator[Spans]:
    current = [Span(" " * line.indent)]
    used = line.indent
    if not line.wraps:
        yield [*current, *map(_span, line.cells)]
        return
    hang = line.indent + line.hang
    for gap, word in _words(line):
        size = sum(cell_len(span.text) for span in word)
        if gap and used > hang and used + len(gap) + size > width:
            yield current
            current = [Span(" " * hang)]
            used = hang
            gap = ""
        current += [Span(gap + word[0].text, word[0].style), *word[1:]]
        used += len(gap) + size
    yield current


def _words(line: Line) -> Iterator[tuple[str, Spans]]:
    """Each word with the spaces before it. Cells that touch form one word."""
    gap = ""
    word: Spans = []
    for text, style, _ in map(_span, line.cells):
        for piece in _WORD.findall(text):
            if not piece.isspace():
                word.append(Span(piece, style))
                continue
            if word:
                yield gap, word
                gap, word = "", []
            gap += piece
    if word:
        yield gap, word


def _tree(tree: Tree, width: int) -> Iterator[Spans]:
    has_later_sibling = []
    open_depths: set[int] = set()
    for depth, _ in reversed(tree.branches):
        has_later_sibling.append(depth in open_depths)
        open_depths = {each for each in open_depths if each < depth} | {depth}
    rails: list[str] = []  # For each ancestor, the line that runs down to its next sibling, or blanks.
    for (depth, label), continues in zip(tree.branches, reversed(has_later_sibling), strict=True):
        del rails[max(0, depth - 1) :]
        if depth == 0:
            guide = ""
        elif continues:
            guide = "".join(rails) + "├─ "
            rails.append("│  ")
        else:
            guide = "".join(rails) + "└─ "
            rails.append("   ")
        first, *rest = _wrapped(Line(label), width - len(guide))
        yield [Span(guide, "faint"), *first]
        yield from ([Span("".join(rails), "faint"), *line] for line in rest)


def _hidden_rows(table: Table, show_all: bool) -> int:
    if show_all or table.cap is None or table.count is None:
        return 0
    if table.count <= table.cap + 1:
        return 0  # Hiding only one would save no line.
    return table.count - table.cap


def _table(table: Table, width: int, show_all: bool, more: str) -> Iterator[Spans]:
    hidden = _hidden_rows(table, show_all)
    cap = table.cap if hidden else None
    rows = list(itertools.islice(table.rows, cap))
    if not rows:
        return
    margin = []
    if table.title:
        yield from _wrapped(Line(table.title), width)
        margin = [_MARGIN]
        width -= len(_MARGIN.text)
    yield from _Grid(table.columns, rows, width).lines(margin)
    if hidden:
        yield [*margin, more_cell(hidden, more)]


class _Grid:
    """Columns that are empty are left out. A first column of names that does not fit gets lines of its own."""

    def __init__(self, columns: Sequence[Column], rows: Sequence[Row], width: int) -> None:
        self._columns = columns
        self._rows = rows
        self._width = width
        self._cells = [[_span(cell) for cell in row.cells] for row in rows]
        self._shown = [index for index in range(len(columns)) if any(cells[index].text for cells in self._cells)]
        self._widths = {
            index: max(cell_len(columns[index].title), *(cell_len(cells[index].text) for cells in self._cells))
            for index in self._shown
        }
        self._stacked = len(self._shown) > 1 and columns[0].kind == "name" and self._least_width() > width

    def _least_width(self) -> int:
        total = 0
        for index, size in self._widths.items():
            if self._columns[index].kind == "values":
                size = min(size, _NARROWEST_VALUES)
            total += size + _GAP
        return total - _GAP

    def lines(self, margin: Spans) -> Iterator[Spans]:
        if any(column.title for column in self._columns):
            yield [*margin, *self._aligned([Span(column.title, "faint") for column in self._columns])]
        for row, cells in zip(self._rows, self._cells, strict=True):
            if self._stacked:
                yield [*margin, cells[0]]
            yield [*margin, *self._aligned(cells)]
            indent = 2 * len(margin) + 2
            for note in row.notes:
                yield from _wrapped(Line([note], indent), self._width + 2 * len(margin))
            for line in row.drawing:
                yield from _wrapped(line, self._width)

    def _aligned(self, cells: Spans) -> Spans:
        spans = []
        used = 0
        shown = self._shown
        if self._stacked:  # The name is on the line above.
            spans.append(_MARGIN)
            used = len(_MARGIN.text)
            shown = shown[1:]
        for index in shown:
            text, style, _ = cells[index]
            kind = self._columns[index].kind
            padding = " " * (self._widths[index] - cell_len(text))
            if kind == "values":
                text = _shortened(text, self._width - used)
            padded = padding + text if kind == "number" else text + padding
            spans.append(Span(padded + " " * _GAP, style))
            used += self._widths[index] + _GAP
        while spans and not spans[-1].text.strip():
            spans.pop()
        if spans:
            spans[-1] = Span(spans[-1].text.rstrip(), spans[-1].style)
        return spans


def _shortened(values: str, room: int) -> str:
    """Cut between two values where that is possible, and never inside a number."""
    if cell_len(values) <= room:
        return values
    room = max(0, room - len("..."))
    kept = values[:room]
    while cell_len(kept) > room:
        kept = kept[:-1]
    if ", " in kept:
        return kept[: kept.rindex(", ") + 2] + "..."
    if '"' in kept:
        return kept + "..."  # A string may be cut anywhere.
    opening_brackets = len(kept) - len(kept.lstrip("["))
    return kept[:opening_brackets] + "..."
