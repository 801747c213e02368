"""Metadata, as a table or as one key in full."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from mltool.model.metadata import MetadataValue, is_array
from mltool.reports.blocks import Block, Column, Line, Row, Span, Table
from mltool.reports.value_text import FEW_VALUES, plain_text
from mltool.support.wording import counted

_COLUMNS = (Column("", "name"), Column("", "values"))


def metadata_table(
    values: Mapping[str, MetadataValue], max_values: int | None, cap: int | None, title: str = "metadata"
) -> Table:
    """A terminal cuts each value to the width of the screen."""
    rows = (Row([key, _value_cell(value, max_values)]) for key, value in values.items())
    return Table(_COLUMNS, rows, len(values), cap, [Span(title, "strong")], [title])


def _value_cell(value: MetadataValue, max_values: int | None) -> Span:
    text = plain_text(value, max_values)
    if isinstance(value, Sequence) and is_array(value) and len(value) > FEW_VALUES:
        return Span(f"{len(value):,} x {text}", "accent", text)
    return Span(text, "accent")


def key_in_full(key: str, value: MetadataValue, max_values: int | None) -> Iterator[Block]:
    """For a terminal. A text keeps its lines."""
    if isinstance(value, str) and "\n" in value:
        yield Line([Span(key, "strong"), "  ", Span(counted(len(value), "character"), "faint")])
        yield from (Line([line], indent=2, wraps=False) for line in value.split("\n"))
    elif isinstance(value, Sequence) and is_array(value):
        yield Line([Span(key, "strong"), "  ", Span(counted(len(value), "element"), "faint")])
        yield Line([plain_text(value, max_values)], indent=2)
    else:
        yield Line([Span(key, "strong"), "  ", Span(plain_text(value), "accent")])
