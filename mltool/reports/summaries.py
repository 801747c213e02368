"""A model at a glance, and in full."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from mltool.reports.blocks import Block, Column, Line, Row, Span, Table, aside, bytes_cell, count_cell
from mltool.reports.metadata import metadata_table
from mltool.reports.values import FEW_VALUES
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
        graphs = [Row([name, Span(counted(count, "node"), piped=str(count))]) for name, count in summary.graphs.items()]
        yield _section("graphs", "graph", (_NAME, _NUMBER), graphs)
    if used_ops is None:
        yield _section("ops", "op", (_NAME, _NUMBER), [Row([op, count_cell(n)]) for op, n in summary.ops.items()])
    else:
        yield from _all_ops(used_ops, sum(summary.ops.values()) - sum(used_ops.values()))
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
    if summary.quantized:
        yield _quantized_section(summary.quantized)
    largest = [
        Row(
            [
                bytes_cell(each.dense_bytes),
                Span(each.dtype, "accent"),
                shape_text(each.shape),
                placed_name(each),
            ]
        )
        for each in summary.largest
    ]
    yield _section("largest constants", "largest", (_NUMBER, _TEXT, _TEXT, _NAME), largest)


def _quantized_section(quantized: Quantized) -> Table:
    rows = [
        Row(
            [
                name,
                Span(dtype, "accent"),
                Span(counted(layers, "layer"), piped=str(layers)),
                Span(counted(parameters, "parameter"), piped=str(parameters)),
            ]
        )
        for name, dtype, layers, parameters in quantized.layouts
    ]
    return _section("quantized", "quantized", (_TEXT, _TEXT, _NUMBER, _NUMBER), rows)


def _headline(summary: Summary) -> Iterator[Line]:
    nodes = sum(summary.graphs.values())
    made_by = f" ({summary.producer})" if summary.producer else ""
    yield Line([Span(summary.path + ": ", "strong"), Span(summary.format, "accent"), made_by])
    counts = [counted(summary.constants, "constant"), counted(summary.elements, "element"), byte_size(summary.bytes)]
    if summary.parameters is not None:
        counts.append(counted(summary.parameters, "parameter"))
    yield Line([f"{counted(nodes, 'stored node')}, " if nodes else "", ", ".join(counts)])


def _all_ops(ops: Mapping[str, int], unused: int) -> Iterator[Line]:
    """The rare ones are those that a runtime may lack, so all are named, in running text."""
    if not ops:
        return
    others = f"  ({counted(unused, 'more node')} that no signature runs)" if unused else ""
    yield Line([Span("ops", "strong"), Span(others, "faint")])
    shown = list(ops.items())[:_MOST_OPS]
    cells = [cell for op, count in shown for cell in (op, Span(f":{count:,}  ", "faint"))]
    yield Line([*cells, f"and {len(ops) - len(shown):,} more" if len(shown) < len(ops) else ""], indent=2, hang=0)


def _ports(ports: Sequence[NamedPort], signature: str) -> list[Row]:
    return [
        Row(
            [
                name,
                Span(dtype or "?", "accent"),
                shape_text(shape),
                Span("" if value == name else value, "faint", signature),
            ]
        )
        for name, value, dtype, shape in ports
    ]


def modules_report(summary: Summary, breakdown: Breakdown, hint: str) -> Iterator[Block]:
    """`hint` says how the shapes that are missing could be had."""
    yield from _headline(summary)
    modules = breakdown.modules
    parameters = sum(module.parameters for module in modules)
    has_macs = any(module.macs for module in modules)
    rows = [
        Row(
            [
                Span(module.name or "(other)", "" if module.name else "faint"),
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
        bound = "at least " if breakdown.uncounted else ""
        totals.append(f"{bound}{breakdown.counted_macs:,} multiply-accumulates")
    yield aside(Span(", ".join(totals), "strong"), Span(f"  (--depth {breakdown.depth})", "faint"))
    if breakdown.uncounted:
        first, count = breakdown.uncounted[0], counted(len(breakdown.uncounted), "op")
        yield aside(Span(f"No multiply-accumulates are counted for {count}, such as {first.name}{hint}", "faint"))


def _macs_cell(macs: int | None, is_shown: bool) -> Span:
    if macs is None:
        return Span("?" if is_shown else "", "faint", "-")
    return Span(short_count(macs) if macs else "", piped=str(macs))


def _section(title: str, tag: str, columns: Sequence[Column], rows: list[Row], cap: int | None = _SHORT_LIST) -> Table:
    return Table(columns, rows, len(rows), cap, [Span(title, "strong")], [tag])


def contents_report(summary: Summary, contents: Contents) -> Iterator[Block]:
    """With no path in it, since git hands its textconv a temporary file."""
    yield Line([Span(summary.format, "accent"), f" ({summary.producer})" if summary.producer else ""])
    stated = [Row([key, text]) for key, text in contents.metadata().items()]
    yield _section("metadata", "metadata", (_NAME, _TEXT), stated, None)
    outputs = [Row([name, Span(dtype or "?", "accent"), shape_text(shape)]) for name, dtype, shape in summary.outputs]
    yield _section("outputs", "output", (_NAME, _TEXT, _TEXT), outputs, None)
    graphs = [
        Row([each.name, f"({', '.join(each.inputs)}) -> ({', '.join(each.outputs)})"], _pairs_text(each.unlisted))
        for each in contents.graphs()
    ]
    yield _section("graphs", "graph", (_NAME, _TEXT), graphs, None)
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
    yield f"-> {', '.join(node.outputs)}" if node.outputs else ""
    yield from _pairs_text(node.unlisted)


def _pairs_text(texts: dict[str, str]) -> list[str]:
    return [" ".join(f"<{name}>={text}" for name, text in texts.items())] if texts else []
