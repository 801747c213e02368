"""What reports are made of. Their text is only ever text: the renderers escape it, and know no markup."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from mltool.support.wording import byte_size

Style: TypeAlias = Literal["", "strong", "faint", "accent", "good", "warning", "bad"]

_EXACT_BELOW = 10**7  # A smaller integer is shown with all its digits.


class Span(NamedTuple):
    """Text in one style."""

    text: str
    style: Style = ""
    piped: str | None = None  # What a pipe gets instead.


Cell: TypeAlias = str | Span


class Line(NamedTuple):
    """Cells that are joined with nothing between them."""

    cells: Sequence[Cell]
    indent: int = 0
    aside: bool = False  # A hint or a total, which goes to standard error.
    wraps: bool = True
    hang: int = 2  # What is wrapped is indented by this much more.


class Column(NamedTuple):
    """A table's heading is shown only if some column has a title."""

    title: str
    kind: Literal["text", "number", "name", "values"] = "text"  # A name is never cut; values are, to fit.


class Row(NamedTuple):
    """It has a cell for each column of its table."""

    cells: Sequence[Cell]
    notes: Sequence[Cell] = ()  # On a terminal, lines below the row; in a pipe, more fields.
    drawing: Sequence[Line] = ()


@dataclass(frozen=True)
class Table:
    """`rows` may be lazy and is read once, so the rows that a terminal does not show are never computed."""

    columns: Sequence[Column]
    rows: Iterable[Row]
    count: int | None = None  # With `cap`: a terminal shows only the first rows, unless it is asked for all.
    cap: int | None = None
    title: Sequence[Cell] = ()  # For a terminal.
    tags: Sequence[str] = ()  # For a pipe: fields that begin each line.
    piped_order: Sequence[int] | None = None  # For a pipe: which columns, in which order.


class Tree(NamedTuple):
    """Each line is the depth of a branch and its label, parents before their children."""

    branches: Sequence[tuple[int, Sequence[Cell]]]


Block: TypeAlias = Line | Table | Tree


def aside(*cells: Cell, indent: int = 0, wraps: bool = True) -> Line:
    return Line(cells, indent, True, wraps)


def see_also(command: str | None) -> list[Line]:
    """The command that goes on from here, on a line that can be copied whole."""
    if not command:
        return []
    return [aside(Span(f"See: {command}", "faint"), wraps=False)]


def more_cell(hidden: int, flag: str = "--all") -> Span:
    """The end of a list that was cut short."""
    return Span(f"... {hidden:,} more ({flag})", "faint")


def count_cell(count: int) -> Span:
    return Span(f"{count:,}", piped=str(count))


def bytes_cell(size: int) -> Span:
    return Span(byte_size(size), piped=str(size))


def number_cell(value: float | None, style: Style = "", digits: int = 4) -> Span:
    if value is None:
        return Span("-", "faint")
    if isinstance(value, int) and abs(value) < _EXACT_BELOW:
        return Span(str(value), style, str(value))
    return Span(f"{value:.{digits}g}", style, repr(value))
