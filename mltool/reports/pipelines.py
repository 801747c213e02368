"""Reader chains as trees."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mltool.model.declarations import PipelineStage
from mltool.reports.blocks import Block, Cell, Line, Span, Style, Tree
from mltool.summaries.reader_chains import ReaderChain
from mltool.support.wording import counted, shape_text


def chain_report(chain: ReaderChain) -> Iterator[Block]:
    decorators: dict[str, list[PipelineStage]] = defaultdict(list)
    for reader in chain.readers:
        for wrapped in reader.decorates:
            decorators[wrapped].append(reader)
    branches: list[tuple[int, Sequence[Cell]]] = []
    pending: list[tuple[int, PipelineStage, str]] = [(0, chain.readers[0], "")]
    drawn = set()
    while pending:
        depth, reader, inherited = pending.pop()
        is_root = depth == 0
        style: Style = "strong" if is_root else ""
        label: list[Cell] = [Span(reader.name, style)]
        if reader.name in drawn:
            branches.append((depth, [*label, Span("  joins above", "faint")]))
            continue
        drawn.add(reader.name)
        items = _items(reader)
        if not reader.name.startswith(reader.op):
            label.append(Span(f" ({reader.op})", "accent"))
        if not is_root and items != inherited:
            label.append(Span(f"  {items}", "faint"))
        if not decorators[reader.name]:
            label.append(Span("  end point", "good"))
        branches.append((depth, label))
        pending += [(depth + 1, decorator, items) for decorator in reversed(decorators[reader.name])]
    counts = f"{counted(len(chain.readers), 'reader')}, {counted(len(chain.end_points), 'end point')}"
    yield Line([f"{counts}; the root gives ", _items(chain.readers[0])])
    yield Tree(branches)


def _items(reader: PipelineStage) -> str:
    """What a reader gives. Any of its lists may be shorter than the others, or absent."""
    shapes = reader.shapes or ()
    dtypes = reader.dtypes or ()
    checked = reader.need_check_feed or ()
    items = []
    for at in range(max(len(shapes), len(dtypes))):
        dtype = "?"
        if at < len(dtypes):
            dtype = dtypes[at]
        shape = None
        if at < len(shapes):
            shape = shapes[at]
        item = f"{dtype} {_shape_text(shape)}"
        if at < len(checked) and checked[at]:
            item += " checked"
        items.append(item)
    return ", ".join(items) or "?"


def _shape_text(shape: Sequence[int] | None) -> str:
    """A negative size is one that is not known."""
    if shape is None:
        return "?"
    return shape_text(None if size < 0 else size for size in shape)
