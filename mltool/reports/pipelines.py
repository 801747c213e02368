"""Reader chains as trees."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mltool.model.declarations import Reader
from mltool.reports.blocks import Block, Cell, Line, Span, Tree
from mltool.summaries.reader_chains import ReaderChain
from mltool.support.wording import counted, shape_text


def chain_report(chain: ReaderChain) -> Iterator[Block]:
    decorators: dict[str, list[Reader]] = defaultdict(list)
    for reader in chain.readers:
        for wrapped in reader.decorates:
            decorators[wrapped].append(reader)
    branches: list[tuple[int, Sequence[Cell]]] = []
    pending: list[tuple[int, Reader, str]] = [(0, chain.readers[0], "")]
    drawn = set()
    while pending:
        depth, reader, inherited = pending.pop()
        label: list[Cell] = [Span(reader.name, "" if depth else "strong")]
        if reader.name in drawn:
            branches.append((depth, [*label, Span("  joins above", "faint")]))
            continue
        drawn.add(reader.name)
        items = _items(reader)
        label += [Span(f" ({reader.op})", "accent")] if not reader.name.startswith(reader.op) else []
        label += [Span(f"  {items}", "faint")] if depth and items != inherited else []
        label += [] if decorators[reader.name] else [Span("  end point", "good")]
        branches.append((depth, label))
        pending += [(depth + 1, decorator, items) for decorator in reversed(decorators[reader.name])]
    yield Line(
        [
            f"{counted(len(chain.readers), 'reader')}, {counted(len(chain.end_points), 'end point')}; the root gives ",
            _items(chain.readers[0]),
        ]
    )
    yield Tree(branches)


def _items(reader: Reader) -> str:
    shapes, dtypes, checked = reader.shapes or (), reader.dtypes or (), reader.need_check_feed or ()
    items = []
    for at in range(max(len(shapes), len(dtypes))):
        shape = shapes[at] if at < len(shapes) else None
        sizes = shape_text(shape and [None if size < 0 else size for size in shape])
        items.append(
            f"{dtypes[at] if at < len(dtypes) else '?'} {sizes}{' checked' if checked[at : at + 1] == (True,) else ''}"
        )
    return ", ".join(items) or "?"
