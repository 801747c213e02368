"""A model at a glance, and in full."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mltool.arrays.tensor import familiar_name
from mltool.contents import Contents, NodeEntry
from mltool.reports.blocks import Block, Column, Line, Row, Span, Table, bytes_cell, count_cell
from mltool.summary import Port, Summary
from mltool.wording import byte_size, counted, shape_text

_NAME, _TEXT, _NUMBER = Column("", "name"), Column(""), Column("", "number")
_SHORT_LIST = 6
_MOST_OPS = 10


def summary_report(summary: Summary) -> Iterator[Block]:
    nodes = sum(summary.graphs.values())
    made_by = f" ({summary.producer})" if summary.producer else ""
    yield Line([Span(summary.path + ": ", "strong"), Span(summary.format, "accent"), made_by])
    sizes = (
        f"{counted(summary.constants, 'constant')}, {counted(summary.elements, 'element')}, {byte_size(summary.bytes)}"
    )
    yield Line([f"{counted(nodes, 'stored node')}, " if nodes else "", sizes])
    if len(summary.graphs) > 1:
        graphs = [Row([name, Span(counted(count, "node"), piped=str(count))]) for name, count in summary.graphs.items()]
        yield _section("graphs", "graph", (_NAME, _NUMBER), graphs)
    yield _section("inputs", "input", (_NAME, _TEXT, _TEXT), _ports(summary.inputs))
    yield _section("outputs", "output", (_NAME, _TEXT, _TEXT), _ports(summary.outputs))
    yield _section(
        "ops", "op", (_NAME, _NUMBER), [Row([op, count_cell(count)]) for op, count in summary.ops.items()], _MOST_OPS
    )
    by_dtype = [
        Row(
            [
                Span(dtype, "accent"),
                Span(counted(count, "constant"), piped=str(count)),
                Span(counted(elements, "element"), piped=str(elements)),
                bytes_cell(size),
            ]
        )
        for dtype, (count, elements, size) in summary.dtypes.items()
    ]
    yield _section("dtypes", "dtype", (_TEXT, _NUMBER, _NUMBER, _NUMBER), by_dtype)
    largest = [
        Row(
            [
                bytes_cell(each.dense_bytes),
                Span(each.dtype, "accent"),
                shape_text(each.shape),
                familiar_name(each),
            ]
        )
        for each in summary.largest
    ]
    yield _section("largest constants", "largest", (_NUMBER, _TEXT, _TEXT, _NAME), largest)


def _ports(ports: Sequence[Port]) -> list[Row]:
    return [Row([name, Span(dtype or "?", "accent"), shape_text(shape)]) for name, dtype, shape in ports]


def _section(title: str, tag: str, columns: Sequence[Column], rows: list[Row], cap: int | None = _SHORT_LIST) -> Table:
    return Table(columns, rows, len(rows), cap, [Span(title, "strong")], [tag])


def contents_report(summary: Summary, contents: Contents) -> Iterator[Block]:
    """With no path in it, since git hands its textconv a temporary file."""
    yield Line([Span(summary.format, "accent"), f" ({summary.producer})" if summary.producer else ""])
    yield _section("outputs", "output", (_NAME, _TEXT, _TEXT), _ports(summary.outputs), None)
    nodes = (
        Row([each.graph, each.name, Span(each.op, "accent")], [note for note in _node_notes(each) if note])
        for each in contents.nodes()
    )
    yield Table((_TEXT, _NAME, _TEXT), nodes, title=[Span("nodes", "strong")], tags=["node"])
    constants = (
        Row([each.digest or "?", each.graph, Span(each.dtype, "accent"), shape_text(each.shape), each.name])
        for each in contents.constants()
    )
    columns = (_TEXT, _TEXT, _TEXT, _TEXT, _NAME)
    yield Table(columns, constants, title=[Span("constants", "strong")], tags=["constant"], piped_order=(1, 4, 2, 3, 0))


def _node_notes(node: NodeEntry) -> Iterator[str]:
    yield f"({', '.join(node.inputs)})" if node.inputs else ""
    yield f"on {node.device}" if node.device else ""
    yield " ".join(f"{name}={value}" for name, value in node.attributes.items())
