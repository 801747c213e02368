"""A model at a glance, and in full."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from mltool.reports.blocks import Block, Cell, Column, Line, Row, Span, Table, aside, bytes_cell, count_cell
from mltool.reports.metadata import metadata_table
from mltool.reports.value_text import FEW_VALUES
from mltool.summaries.contents import Contents, NodeEntry
from mltool.summaries.modules import Breakdown
from mltool.summaries.names import placed_name
from mltool.summaries.quantized import Quantized
from mltool.summaries.summary import NamedPort, Summary
from mltool.support.wording import byte_size, counted, shape_text, short_count

_NAME, _TEXT, _NUMBER = Column("", "name"), Column(""), Column("", "number")
_SHORT_LIST = 6
_MOST_OPS = 150
_MOST_SETTINGS = 16
_MOST_MODULES = 40
_MODULE_COLUMNS = (
    Column("module", "name"),
    Column("parameters", "number"),
    Column("bytes", "number"),
    Column("MACs", "number"),
)


def summary_report(summary: Summary, used_ops: Mapping[str, int] | None = None) -> Iterator[Block]:
    """`used_ops` are those that the signatures run. With them, the report is laid out for a terminal."""
    yield from _headline(summary)
    yield metadata_table(summary.settings, FEW_VALUES, _MOST_SETTINGS, "settings")
    for name, signature in summary.signatures.items():
        of = "" if name == "main" else f" of {name}"
        yield _section(f"inputs{of}", "input", (_NAME, _TEXT, _TEXT, _TEXT), _ports(signature.inputs, name))
        yield _section(f"outputs{of}", "output", (_NAME, _TEXT, _TEXT, _TEXT), _ports(signature.outputs, name))
    if len(summary.graphs) > 1 and (used_ops is None or used_ops == summary.ops):
        graphs = [Row([name, _counted_cell(count, "node")]) for name, count in summary.graphs.items()]
        yield _section("graphs", "graph", (_NAME, _NUMBER), graphs)
    if used_ops is None:
        yield _section("ops", "op", (_NAME, _NUMBER), [Row([op, count_cell(n)]) for op, n in summary.ops.items()])
    else:
        yield from _all_ops(used_ops, sum(summary.ops.values()) - sum(used_ops.values()))
    by_dtype = [
        Row(
            [
                Span(dtype, "accent"),
                _counted_cell(count, "constant"),
                _counted_cell(elements, "element"),
                bytes_cell(size),
            ]
        )
        for dtype, (count, elements, size) in summary.dtypes.items()
    ]
    yield _section("dtypes", "dtype", (_TEXT, _NUMBER, _NUMBER, _NUMBER), by_dtype)
    if summary.quantized:
        yield _quantized_section(summary.quantized)
    largest = [
        Row([bytes_cell(each.dense_bytes), Span(each.dtype, "accent"), shape_text(each.shape), placed_name(each)])
        for each in summary.largest
    ]
    yield _section("largest constants", "largest", (_NUMBER, _TEXT, _TEXT, _NAME), largest)


def _counted_cell(count: int, noun: str) -> Span:
    return Span(counted(count, noun), piped=str(count))


def _quantized_section(quantized: Quantized) -> Table:
    rows = [
        Row([name, Span(dtype, "accent"), _counted_cell(layers, "layer"), _counted_cell(parameters, "parameter")])
        for name, dtype, layers, parameters in quantized.layouts
    ]
    return _section("quantized", "quantized", (_TEXT, _TEXT, _NUMBER, _NUMBER), rows)


def _format_cells(summary: Summary) -> list[Cell]:
    cells: list[Cell] = [Span(summary.format, "accent")]
    if summary.producer:
        cells.append(f" ({summary.producer})")
    return cells


def _headline(summary: Summary) -> Iterator[Line]:
    yield Line([Span(summary.path + ": ", "strong"), *_format_cells(summary)])
    counts = [counted(summary.constants, "constant"), counted(summary.elements, "element"), byte_size(summary.bytes)]
    nodes = sum(summary.graphs.values())
    if nodes:
        counts.insert(0, counted(nodes, "stored node"))
    if summary.parameters is not None:
        counts.append(counted(summary.parameters, "parameter"))
    yield Line([", ".join(counts)])


def _all_ops(ops: Mapping[str, int], unused: int) -> Iterator[Line]:
    """The rare ones are those that a runtime may lack, so all are named, in running text."""
    if not ops:
        return
    title = [Span("ops", "strong")]
    if unused:
        title.append(Span(f"  ({counted(unused, 'more node')} that no signature runs)", "faint"))
    yield Line(title)
    shown = list(ops.items())[:_MOST_OPS]
    cells: list[Cell] = []
    for op, count in shown:
        cells += [op, Span(f":{count:,}  ", "faint")]
    if len(shown) < len(ops):
        cells.append(f"and {len(ops) - len(shown):,} more")
    yield Line(cells, indent=2, hang=0)


def _ports(ports: Sequence[NamedPort], signature: str) -> list[Row]:
    """In the last column, a terminal gets the value's name if it is not the port's, and a pipe the signature's."""
    rows = []
    for name, value, dtype, shape in ports:
        inner_name = "" if value == name else value
        rows.append(Row([name, Span(dtype or "?", "accent"), shape_text(shape), Span(inner_name, "faint", signature)]))
    return rows


def modules_report(summary: Summary, breakdown: Breakdown, hint: str) -> Iterator[Block]:
    """`hint` says how the shapes that are missing could be had."""
    yield from _headline(summary)
    modules = breakdown.modules
    parameters = sum(module.parameters for module in modules)
    has_macs = any(module.macs for module in modules)
    rows = [
        Row(
            [
                _module_cell(module.name),
                count_cell(module.parameters),
                bytes_cell(module.bytes),
                _macs_cell(module.macs, has_macs),
            ]
        )
        for module in modules
    ]
    yield Table(_MODULE_COLUMNS, rows, len(rows), _MOST_MODULES, tags=["module"])
    totals = [counted(parameters, "parameter")]
    if breakdown.counted_macs:
        macs = f"{breakdown.counted_macs:,} multiply-accumulates"
        if breakdown.uncounted:
            macs = f"at least {macs}"
        totals.append(macs)
    yield aside(Span(", ".join(totals), "strong"), Span(f"  (--depth {breakdown.depth})", "faint"))
    if breakdown.uncounted:
        first = breakdown.uncounted[0]
        count = counted(len(breakdown.uncounted), "op")
        yield aside(Span(f"No multiply-accumulates are counted for {count}, such as {first.name}{hint}", "faint"))


def _module_cell(name: str | None) -> Span:
    if not name:
        return Span("(other)", "faint")
    return Span(name)


def _macs_cell(macs: int | None, is_shown: bool) -> Span:
    """None is a count that is not known. A column in which all cells are empty is left out."""
    if macs is None:
        text = "?" if is_shown else ""
        return Span(text, "faint", "-")
    if macs == 0:
        return Span("", piped="0")
    return Span(short_count(macs), piped=str(macs))


def _section(title: str, tag: str, columns: Sequence[Column], rows: list[Row], cap: int | None = _SHORT_LIST) -> Table:
    return Table(columns, rows, len(rows), cap, [Span(title, "strong")], [tag])


def contents_report(summary: Summary, contents: Contents) -> Iterator[Block]:
    """With no path in it, since git hands its textconv a temporary file."""
    yield Line(_format_cells(summary))
    stated = [Row([key, text]) for key, text in contents.metadata().items()]
    yield _section("metadata", "metadata", (_NAME, _TEXT), stated, None)
    outputs = [Row([name, Span(dtype or "?", "accent"), shape_text(shape)]) for name, dtype, shape in summary.outputs]
    yield _section("outputs", "output", (_NAME, _TEXT, _TEXT), outputs, None)
    graphs = [
        Row([each.name, f"({', '.join(each.inputs)}) -> ({', '.join(each.outputs)})"], _pairs_text(each.unlisted))
        for each in contents.graphs()
    ]
    yield _section("graphs", "graph", (_NAME, _TEXT), graphs, None)
    nodes = (Row([each.graph, each.name, Span(each.op, "accent")], _node_notes(each)) for each in contents.nodes())
    yield Table((_TEXT, _NAME, _TEXT), nodes, title=[Span("nodes", "strong")], tags=["node"])
    constants = (
        Row([each.digest or "?", each.graph, Span(each.dtype, "accent"), shape_text(each.shape), each.name])
        for each in contents.constants()
    )
    columns = (_TEXT, _TEXT, _TEXT, _TEXT, _NAME)
    yield Table(columns, constants, title=[Span("constants", "strong")], tags=["constant"], piped_order=(1, 4, 2, 3, 0))


def _node_notes(node: NodeEntry) -> list[str]:
    notes = []
    if node.inputs:
        notes.append(f"({', '.join(node.inputs)})")
    if node.device:
        notes.append(f"on {node.device}")
    if node.attributes:
        notes.append(" ".join(f"{name}={value}" for name, value in node.attributes.items()))
    if node.outputs:
        notes.append(f"-> {', '.join(node.outputs)}")
    return notes + _pairs_text(node.unlisted)


def _pairs_text(texts: dict[str, str]) -> list[str]:
    if not texts:
        return []
    return [" ".join(f"<{name}>={text}" for name, text in texts.items())]
