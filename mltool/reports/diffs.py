"""A diff: the totals, then what differs, worst first, then how the op counts changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from mltool.arrays.printing import value_text
from mltool.arrays.tensor import familiar_name
from mltool.compare.comparison import error_map
from mltool.compare.results import Diff, Pair, Status
from mltool.model.graph import Constant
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
_PAIRED: tuple[Status, ...] = ("equal", "close", "converted", "different")
_UNPAIRED: tuple[Status, ...] = ("missing", "extra")
_PAIR_COLUMNS = (Column("rel L2"), Column("max abs"), Column("stored as"), Column("tensor", "name"), Column(""))
_OP_COLUMNS = (Column("", "name"), Column("", "number"), Column(""), Column("", "number"))
_MOST_OP_CHANGES = 6
_MOST_PLOTS = 3
_LONGEST_VALUE = 80
_BLIND_SPOT = "A pass shows that the weights survived. It cannot see faults in ops or wiring."


def diff_report(diff: Diff, *, show_all: bool = False, plot: bool = False, for_screen: bool = True) -> Iterator[Block]:
    yield from _totals(diff)
    listed = [pair for pair in diff.pairs if show_all or (pair.status != "equal" and (pair.paired_by or not pair.ok))]
    if for_screen and not show_all:
        listed = _without_norm_vectors(listed)
    plottable = [pair for pair in listed if plot and pair._comparison and pair.max_abs]
    plottable = plottable if show_all else [pair for pair in plottable if pair.ok == plottable[0].ok][:_MOST_PLOTS]
    plotted = set(map(id, plottable))
    for status in dict.fromkeys(pair.status for pair in listed):
        pairs = [pair for pair in listed if pair.status == status]
        rows = (_row(pair, id(pair) in plotted) for pair in pairs)
        columns = _PAIR_COLUMNS if pairs[0].paired_by else [column._replace(title="") for column in _PAIR_COLUMNS]
        yield Table(columns, rows, len(pairs), _CAPS[status], [Span(status, _STYLES[status])], [status])
    changes = (Row([op, str(old), Span("->", "faint"), str(new)]) for op, (old, new) in diff.op_changes.items())
    title = [Span("op counts", "strong")]
    yield Table(_OP_COLUMNS, changes, len(diff.op_changes), _MOST_OP_CHANGES, title, ["ops"], (0, 1, 3))
    yield from _advice(diff)


def _without_norm_vectors(pairs: list[Pair]) -> list[Pair]:
    """All that was folded into one tensor shares one comparison. The kernel, or the first vector, stands for it."""
    leaders: dict[Constant | None, Pair] = {}
    for pair in pairs:
        expected, actual = pair._tensors
        if "folded" in pair.transforms and expected and (actual not in leaders or len(expected.shape) > 1):
            leaders[actual] = pair
    return [pair for pair in pairs if "folded" not in pair.transforms or leaders[pair._tensors[1]] is pair]


def _totals(diff: Diff) -> Iterator[Line]:
    groups = {status: [pair for pair in diff.pairs if pair.status == status] for status in _STYLES}
    paired = [(status, groups[status]) for status in _PAIRED if groups[status]]
    if diff.pairs:
        cells: list[Cell] = [Span(counted(sum(len(pairs) for _, pairs in paired), "pair"), "strong")]
        for index, (status, pairs) in enumerate(paired):
            cells += [", " if index else ": ", Span(f"{len(pairs):,} {status}", _STYLES[status])]
            cells += [f" ({_conversions(pairs)})"] if status == "converted" else []
        yield aside(*cells)
    leftovers: list[Cell] = []
    for status in _UNPAIRED:
        if pairs := groups[status]:
            allowed = sum(pair.ok for pair in pairs)
            note = " (allowed)" if allowed == len(pairs) else f" ({allowed:,} allowed)" if allowed else ""
            style = "faint" if allowed == len(pairs) else _STYLES[status]
            leftovers += [", " if leftovers else "", Span(f"{len(pairs):,} {status}{note}", style)]
    if leftovers:
        yield aside(*leftovers)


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
    name = Span(familiar_name(tensor), "strong" if not pair.ok else "", tensor.name)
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


def _stored_as(tensor: Constant) -> str:
    quantization = tensor.find_quantization() if tensor.dtype.kind != "float" or tensor.dtype.bits <= 8 else None
    if quantization is None or quantization.axis is None:
        return tensor.dtype
    dtype = quantization.codes.dtype
    return (
        f"{dtype}, blocks of {quantization.block_size}"
        if quantization.block_size
        else f"{dtype}, axis {quantization.axis}"
    )


def _notes(pair: Pair, expected: Constant, actual: Constant) -> Iterator[Cell]:
    if pair.status == "different":
        if pair.reason:
            yield Span(pair.reason, "warning")
        if pair.mismatches:
            verb = "differs" if pair.mismatches == 1 else "differ"
            yield f"{pair.mismatches:,} of {pair.elements:,} {verb}{_first(pair, expected, actual)}"
    if pair.status == "converted" and "folded" in pair.transforms:
        yield Span(pair.reason or "", "faint")
    elif "renamed" in pair.transforms and pair.status == "different":
        yield Span(f"paired by {pair.paired_by} with {actual.name}", "faint", f"paired by {pair.paired_by}")
    elif "renamed" in pair.transforms and not actual.name.startswith(expected.name):
        yield Span(f"{', '.join(pair.transforms)}: {actual.name}", "faint", ", ".join(pair.transforms))
    names_no_layer = "/" not in expected.name and "." not in expected.name
    if names_no_layer and pair.status != "equal" and expected.node.consumers:
        yield Span(f"used by {expected.node.consumers[0].name}", "faint")


def _first(pair: Pair, expected: Constant, actual: Constant) -> str:
    if pair.first is None:
        return ""
    sides = ((pair.first.expected, expected), (pair.first.actual, actual))
    texts = [_value(value, side, "folded" in pair.transforms) for value, side in sides]
    where = f", first at {list(pair.first.index)}" if pair.first.index else ""
    return f"{where}: expected {texts[0]}, found {texts[1]}"


def _value(value: object, tensor: Constant, is_folded: bool) -> str:
    if isinstance(value, float) and (is_folded or tensor.dtype.kind != "float" or tensor.dtype.bits <= 8):
        return f"{value:.8g}"  # It may be computed, and is then no number of the tensor's dtype.
    text = value_text(value, tensor.dtype)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def _advice(diff: Diff) -> Iterator[Line]:
    statuses = {pair.status for pair in diff.pairs if not pair.ok}
    if diff.ok and (diff.op_changes or any(pair.status == "converted" for pair in diff.pairs)):
        yield aside(Span(_BLIND_SPOT, "faint"))
    elif "converted" in statuses:
        yield aside(Span("Converted weights count as differences unless --allow-converted is given.", "faint"))
