"""Blocks for a pipe: one result a line, fields between tabs, nothing cut short."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mltool.reports.blocks import Block, Cell, Line, Span, Tree
from mltool.support.wording import printable


def piped_lines(block: Block) -> Iterator[str]:
    if isinstance(block, Line):
        yield " " * block.indent + "".join(_texts(block.cells))
    elif isinstance(block, Tree):
        for depth, label in block.branches:
            yield "  " * depth + "".join(_texts(label))
    else:
        for cells, notes, drawing in block.rows:
            if block.piped_order is not None:
                cells = [cells[index] for index in block.piped_order]
            yield "\t".join(_texts((*block.tags, *cells, *notes)))
            for line in drawing:
                yield from piped_lines(line)


def _texts(cells: Sequence[Cell]) -> list[str]:
    texts = [cell if isinstance(cell, str) else _for_a_pipe(cell) for cell in cells]
    if "".join(texts).isprintable():  # One test for the whole line.
        return texts
    return list(map(printable, texts))


def _for_a_pipe(span: Span) -> str:
    if span.piped is None:
        return span.text
    return span.piped
