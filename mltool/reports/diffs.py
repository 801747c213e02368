"""A diff: the totals, then what differs, worst first, then how the op counts changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from mltool.compare.comparison import error_map
from mltool.compare.results import Diff, Pair, Status
from mltool.model import dtypes
from mltool.model.printing import value_text
from mltool.model.tensor import Tensor
from mltool.reports.blocks import Block, Cell, Column, Line, Row, Span, Style, Table, aside, number_cell
from mltool.wording import counted, shape_text

_STYLES: dict[Status, Style] = {
    "different": "bad",
    "missing": "bad",
    "extra": "warning",
    "converted": "accent",
    "close": "accent",
    "equal": "good",
}
_CAPS: dict[Status, int] = {"different": 8, "missing": 8, "extra": 5, "converted": 5, "close": 5, "equal": 0}
_PAIR_COLUMNS = (Column("rel L2"), Column("max abs"), Column("stored as"), Column("tensor", "name"), Column(""))
_OP_COLUMNS = (Column("", "name"), Column("", "number"), Column(""), Column("", "number"))
_MOST_OP_CHANGES = 6
_MOST_PLOTS = 3
_BLIND_SPOT = "A pass shows that the weights survived. It cannot see faults in ops or wiring."


def diff_report(diff: Diff, *, show_all: bool = False, plot: bool = False) -> Iterator[Block]:
    yield from totals(diff)
    groups: dict[Status, list[Pair]] = {}
    for pair in diff.pairs:
        if show_all or (pair.status != "equal" and (pair.paired_by or not pair.ok)):
            groups.setdefault(pair.status, []).append(pair)
    plottable = [pair for pair in diff.pairs if plot and pair._comparison and pair.max_abs]
    plotted = {id(pair) for pair in (plottable if show_all else plottable[:_MOST_PLOTS])}
    for status, pairs in groups.items():
        rows = (_row(pair, id(pair) in plotted) for pair in pairs)
        columns = _PAIR_COLUMNS if pairs[0].paired_by else [column._replace(title="") for column in _PAIR_COLUMNS]
        yield Table(columns, rows, len(pairs), _CAPS[status], [Span(status, _STYLES[status])], [status])
    if diff.op_changes:
        changes = (
            Row([op, str(before), Span("->", "faint"), str(after)]) for op, (before, after) in diff.op_changes.items()
        )
        yield Table(
            _OP_COLUMNS,
            changes,
            len(diff.op_changes),
            _MOST_OP_CHANGES,
            [Span("op counts", "strong")],
            ["ops"],
            (0, 1, 3),
        )
    yield from _advice(diff)


def totals(diff: Diff) -> Iterator[Line]:
    counts = Counter(pair.status for pair in diff.pairs)
    if not counts:
        return
    paired = counts.total() - counts["missing"] - counts["extra"]
    cells: list[Cell] = [Span(counted(paired, "pair"), "strong")]
    separator = ": "
    for status in ("equal", "close", "converted", "different", "missing", "extra"):
        pairs = [pair for pair in diff.pairs if pair.status == status] if counts[status] else []
        if pairs:
            accepted = sum(pair.ok for pair in pairs)
            style: Style = "faint" if not pairs[0].paired_by and accepted == len(pairs) else _STYLES[status]
            cells += [separator if pairs[0].paired_by else "; ", Span(f"{len(pairs):,} {status}", style)]
            separator = ", "
            if status == "converted":
                cells.append(f" ({_conversions(pairs)})")
            elif not pairs[0].paired_by and accepted:
                cells.append(" (allowed)" if accepted == len(pairs) else f" ({accepted:,} allowed)")
    yield aside(*cells)


def _conversions(pairs: Sequence[Pair]) -> str:
    kinds = Counter(_conversion(pair) for pair in pairs)
    if len(kinds) > 1:
        return ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    reasons = {pair.reason for pair in pairs}
    bound = reasons.pop() if len(reasons) == 1 else None
    return next(iter(kinds)) + (f", all {bound}" if bound and bound.startswith("within") else "")


def _conversion(pair: Pair) -> str:
    """The step that matters most: one that rounds hides those that only move."""
    for transform, word in (("folded", "folded"), ("dequantized", "quantized"), ("cast", "cast")):
        if transform in pair.transforms:
            return word
    return " and ".join(pair.transforms)


def _row(pair: Pair, plot: bool) -> Row:
    expected, actual = pair._tensors
    tensor = expected or actual
    assert tensor is not None
    name = Span(tensor.aliases[0] if tensor.aliases else tensor.name, "strong" if not pair.ok else "", tensor.name)
    if expected is None or actual is None:
        blank = Span("", piped="-")
        notes = [Span(pair.reason, "faint")] if pair.reason and pair.reason != "no weight" else []
        plain = Span("(no weight)" if pair.reason == "no weight" else "", "faint", "")
        return Row([blank, blank, f"{tensor.dtype} {shape_text(tensor.shape)}", name, plain], notes)
    cells: list[Cell] = [
        number_cell(pair.rel_l2),
        number_cell(pair.max_abs),
        _stored_as(actual),
        name,
        Span("", piped=actual.name),
    ]
    drawing: Sequence[Line] = ()
    if plot and pair._comparison:
        from mltool.reports.plots import heat_map_lines

        drawing = list(heat_map_lines(error_map(pair._comparison), "error", 4))
    return Row(cells, list(_notes(pair, expected, actual)), drawing)


def _stored_as(tensor: Tensor) -> str:
    quantization = tensor.quantization if tensor.dtype.kind != "float" or tensor.dtype.bits <= 8 else None
    if quantization is None or quantization.axis is None:
        return tensor.dtype
    dtype = quantization.codes.dtype
    return (
        f"{dtype}, blocks of {quantization.block_size}"
        if quantization.block_size
        else f"{dtype}, axis {quantization.axis}"
    )


def _notes(pair: Pair, expected: Tensor, actual: Tensor) -> Iterator[Cell]:
    if pair.status == "different":
        if pair.reason:
            yield Span(pair.reason, "warning")
        if pair.mismatches:
            verb = "differs" if pair.mismatches == 1 else "differ"
            yield f"{pair.mismatches:,} of {pair.elements:,} {verb}{_first(pair, expected, actual)}"
    users = actual.node.consumers if actual.node and pair.status != "equal" else ()
    if "renamed" in pair.transforms and pair.status == "different":
        yield Span(f"paired by {pair.paired_by} with {actual.name}", "faint", f"paired by {pair.paired_by}")
    elif "renamed" in pair.transforms and not _shares_stem(expected, actual):
        yield Span(f"{', '.join(pair.transforms)}: {actual.name}", "faint", ", ".join(pair.transforms))
    if users and "/" not in expected.name and "." not in expected.name and not pair.ok:
        yield Span(f"used by {users[0].name}", "faint")


def _shares_stem(expected: Tensor, actual: Tensor) -> bool:
    return actual.name.startswith(expected.name)


def _first(pair: Pair, expected: Tensor, actual: Tensor) -> str:
    if pair.first is None:
        return ""
    # Real values of quantized and folded tensors are computed, and no more exact than a float32.
    texts = [
        f"{value:.8g}"
        if isinstance(value, float) and (not side.dtype.is_inexact or "folded" in pair.transforms)
        else value_text(value, side.dtype if side.dtype.bits > 8 else dtypes.FLOAT32)
        for value, side in ((pair.first.expected, expected), (pair.first.actual, actual))
    ]
    texts = [text if len(text) <= 80 else text[:77] + "..." for text in texts]
    where = f", first at {list(pair.first.index)}" if pair.first.index else ""
    return f"{where}: expected {texts[0]}, found {texts[1]}"


def _advice(diff: Diff) -> Iterator[Line]:
    statuses = {pair.status for pair in diff.pairs if not pair.ok}
    if diff.ok and (diff.op_changes or any(pair.status == "converted" for pair in diff.pairs)):
        yield aside(Span(_BLIND_SPOT, "faint"))
    elif "converted" in statuses:
        yield aside(Span("Converted weights count as differences unless --allow-converted is given.", "faint"))
