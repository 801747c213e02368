"""A diff: the totals, what fails, the largest errors among the rest, the doubts, and last the verdict."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from mltool.arrays.dtypes import DType
from mltool.compare.diff import Outcome
from mltool.compare.results import Pair, Status
from mltool.compare.verdicts import Verdict, error_of
from mltool.reports.blocks import Block, Cell, Column, Line, Row, Span, Style, Table, aside, count_cell, number_cell
from mltool.reports.diff_rows import PAIR_COLUMNS, name_cell, row_of
from mltool.reports.diff_verdict import advice
from mltool.support.wording import counted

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
_OP_COLUMNS = (Column("", "name"), Column("", "number"), Column(""), Column("", "number"))
_TYPE_COLUMNS = (Column("type"), Column("tensors", "number"), Column("rel L2"), Column("up to"), Column("in", "name"))
_MOST_OP_CHANGES = 6
_MOST_PLOTS = 3
_MOST_BELOW_A_GRID = 3
_FEWEST_FOR_A_GRID = 12
_MOST_GRIDS = 4
_MOST_PASSING = 3
_MOST_DOUBTS = 3
_FEWEST_RENAMES = 3
_MOST_RENAMINGS = 3


def diff_report(
    outcome: Outcome, *, show_all: bool = False, plot: bool = False, by_layer: bool = False, for_screen: bool = True
) -> Iterator[Block]:
    lines = outcome.lines
    yield from _totals(outcome.diff.pairs)
    renamings = _renamings(lines)
    for (before, after), members in renamings.items():
        yield aside(f"{len(members):,} renamed: ", Span(f"{before}* -> {after}*", "accent"))
    listed = lines
    if not show_all:
        listed = _worth_listing(lines, renamings, for_screen)
    if by_type := _by_type(lines):
        yield by_type
        listed = [line for line in listed if show_all or plot or not line.pair.ok]
    is_a_flood = for_screen and not (show_all or plot) and _are_many_layers_different(lines)
    has_a_grid = by_layer or is_a_flood
    if has_a_grid:
        from mltool.compare.rollup import rolled_up
        from mltool.reports.diff_layers import layer_report

        yield from layer_report(rolled_up(lines), for_screen=for_screen)
        listed = [line for line in listed if not _is_told_by_the_grid(line)]
    yield from _tables_by_status(lines, listed, show_all=show_all, plot=plot, below_a_grid=has_a_grid)
    yield from _doubts(lines)
    if show_all or (not outcome.ok and outcome.plan.expected.model.format == outcome.plan.actual.model.format):
        yield _op_counts(outcome)
    yield from advice(outcome)


def _tables_by_status(
    lines: Sequence[Verdict], listed: Sequence[Verdict], *, show_all: bool, plot: bool, below_a_grid: bool
) -> Iterator[Table]:
    plottable = [line for line in listed if plot and line.comparison and line.pair.max_abs]
    if not show_all:
        plottable = [line for line in plottable if line.pair.ok == plottable[0].pair.ok][:_MOST_PLOTS]
    plotted = set(map(id, plottable))
    totals = Counter(line.pair.status for line in lines)
    for status in dict.fromkeys(line.pair.status for line in listed):
        members = [line for line in listed if line.pair.status == status]
        rows = (row_of(line, id(line) in plotted, show_all) for line in members)
        columns: Sequence[Column] = PAIR_COLUMNS
        if not members[0].claim:  # Constants without a partner have no errors to put titles over.
            columns = [column._replace(title="") for column in PAIR_COLUMNS]
        title = [Span(status, _STYLES[status])]
        if members[0].pair.ok and len(members) < totals[status]:
            title.append(Span(f", the largest errors of {totals[status]:,} (--all)", "faint"))
        cap = _CAPS[status]
        if below_a_grid:
            cap = min(cap, _MOST_BELOW_A_GRID)
        yield Table(columns, rows, len(members), cap, title, [status])


def _op_counts(outcome: Outcome) -> Table:
    changes = outcome.diff.op_changes
    rows = (Row([op, str(old), Span("->", "faint"), str(new)]) for op, (old, new) in changes.items())
    title = [Span("op counts", "strong")]
    return Table(_OP_COLUMNS, rows, len(changes), _MOST_OP_CHANGES, title, tags=["ops"], piped_order=(0, 1, 3))


def _are_many_layers_different(lines: Sequence[Verdict]) -> bool:
    different = [line for line in _leaders(lines) if line.pair.status == "different"]
    if len(different) < _FEWEST_FOR_A_GRID:
        return False
    from mltool.compare.rollup import rolled_up

    rollup = rolled_up(lines)
    stacks = [stack for stack in rollup.stacks if stack.moved]
    are_mostly_in_layers = 4 * len(rollup.outside) < len(different)
    return are_mostly_in_layers and len(stacks) <= _MOST_GRIDS and all(len(each.layers) > 1 for each in stacks)


def _is_told_by_the_grid(line: Verdict) -> bool:
    """It has moved, and there is no diagnosis to add."""
    if not line.claim or (line.pair.status == "converted" and not line.pair.ok):
        return False
    return line.pair.ok or not (line.pair.cause or line.pair.rel_l2 is None)


def _by_type(lines: Sequence[Verdict]) -> Table | None:
    """For a file with GGUF's block types, which mixes several."""
    by_dtype: dict[DType, list[Verdict]] = defaultdict(list)
    for line in _leaders(lines):
        if line.actual and line.pair.rel_l2 is not None:
            by_dtype[line.actual.constant.dtype].append(line)
    in_blocks = (line for dtype, members in by_dtype.items() if dtype.kind == "block" for line in members)
    if not any(line.pair.rel_l2 and "dequantized" in line.pair.transforms for line in in_blocks):
        return None
    rows = []
    for dtype, members in sorted(by_dtype.items(), key=lambda item: (item[0].bits, item[0])):
        least, worst = min(members, key=error_of), max(members, key=error_of)
        errors = (number_cell(line.pair.rel_l2, digits=2) for line in (least, worst))
        name = name_cell(worst) if worst.pair.rel_l2 else ""
        rows.append(Row([dtype, count_cell(len(members)), *errors, name]))
    return Table(_TYPE_COLUMNS, rows, tags=["type"])


def _stands_for_its_claim(line: Verdict) -> bool:
    """All that went into one tensor shares one comparison."""
    return line.claim is None or line.expected is line.claim.form.lead


def _leaders(lines: Sequence[Verdict]) -> list[Verdict]:
    """One line for each claim: that of its lead, unless the selection leaves that out."""
    led = {line.claim for line in lines if _stands_for_its_claim(line)}
    found = []
    for line in lines:
        if _stands_for_its_claim(line) or line.claim not in led:
            led.add(line.claim)
            found.append(line)
    return found


def _worth_listing(
    lines: Sequence[Verdict], renamings: dict[tuple[str, str], list[Verdict]], for_screen: bool
) -> list[Verdict]:
    told = {id(line) for members in renamings.values() for line in members if line.pair.transforms == ("renamed",)}
    failing = [line for line in lines if not line.pair.ok and id(line) not in told and not line.fails_by_doubt]
    if any(line.pair.status == "converted" for line in failing):
        failing = [line for line in failing if not line.is_harmless]  # One flag would settle those too.
    inexact = [line for line in _leaders(lines) if line.pair.ok and line.pair.rel_l2]
    passing = [line for line in inexact if line.pair.status == "close"]
    if not passing and not failing:
        passing = sorted(inexact, key=lambda line: -(line.pair.rel_l2 or 0))[:_MOST_PASSING]
    if for_screen:
        failing = _leaders(failing)
    return failing + passing


def _renamings(lines: Sequence[Verdict]) -> dict[tuple[str, str], list[Verdict]]:
    """By the prefix that was replaced, and the one that replaced it."""
    groups: dict[tuple[str, str], list[Verdict]] = defaultdict(list)
    for line in lines:
        before, after = line.pair.expected or "", line.pair.actual or ""
        if line.pair.status == "converted" and before != after:
            shared = _shared_end(before, after)
            if "." in shared or "/" in shared or shared in (before, after):
                groups[before.removesuffix(shared), after.removesuffix(shared)].append(line)
    largest = sorted(groups.items(), key=lambda item: -len(item[1]))[:_MOST_RENAMINGS]
    return {prefixes: members for prefixes, members in largest if len(members) >= _FEWEST_RENAMES}


def _shared_end(before: str, after: str) -> str:
    """The longest that starts a word in both."""
    starts = (0, *(at + 1 for at, char in enumerate(before) if char in "./"))
    ends = (before[start:] for start in starts)
    return next((end for end in ends if end == after or after.endswith((f".{end}", f"/{end}"))), "")


def _doubts(lines: Sequence[Verdict]) -> Iterator[Table]:
    by_doubt: dict[str, list[Verdict]] = defaultdict(list)
    for line in _leaders([line for line in lines if line.pair.doubt]):
        by_doubt[line.pair.doubt or ""].append(line)
    alone = [members[0] for members in by_doubt.values() if len(members) == 1]
    for doubt, members in by_doubt.items():
        if len(members) > 1 or len(alone) == 1:
            rows = (Row([name_cell(line), Span("", piped=doubt)]) for line in members)
            title: list[Cell] = [Span("doubt: ", "warning"), doubt]
            yield Table([Column("", "name"), Column("")], rows, len(members), _MOST_DOUBTS, title, ["doubt"])
    if len(alone) > 1:
        rows = (Row([name_cell(line)], [line.pair.doubt or ""]) for line in alone)
        yield Table([Column("", "name")], rows, len(alone), _MOST_DOUBTS, [Span("doubts", "warning")], ["doubt"])


def _totals(pairs: Sequence[Pair]) -> Iterator[Line]:
    groups = {status: [pair for pair in pairs if pair.status == status] for status in _STYLES}
    if pairs:
        yield aside(*_paired_totals(groups))
    if unpaired := _unpaired_totals(groups):
        yield aside(*unpaired)


def _paired_totals(groups: dict[Status, list[Pair]]) -> Iterator[Cell]:
    yield Span(counted(sum(len(groups[status]) for status in _PAIRED), "pair"), "strong")
    separator = ": "
    for status in _PAIRED:
        members = groups[status]
        if not members:
            continue
        yield separator
        yield Span(f"{len(members):,} {status}", _STYLES[status])
        if status == "converted":
            yield f" ({_conversions(members)})"
        separator = ", "


def _unpaired_totals(groups: dict[Status, list[Pair]]) -> list[Cell]:
    cells: list[Cell] = []
    for status in _UNPAIRED:
        members = groups[status]
        if not members:
            continue
        if cells:
            cells.append(", ")
        total = f"{len(members):,} {status}"
        allowed = sum(pair.ok for pair in members)
        if allowed == len(members):
            cells.append(Span(f"{total} (allowed)", "faint"))
        elif allowed:
            cells.append(Span(f"{total} ({allowed:,} allowed)", _STYLES[status]))
        else:
            cells.append(Span(total, _STYLES[status]))
    return cells


def _conversions(pairs: Sequence[Pair]) -> str:
    kinds = Counter(_conversion(pair) for pair in pairs)
    if len(kinds) > 1:
        return ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    [kind] = kinds
    reason, *other_reasons = {pair.reason for pair in pairs}
    if reason and reason.startswith("within") and not other_reasons:
        return f"{kind}, all {reason}"
    return kind


def _conversion(pair: Pair) -> str:
    """The step that matters most: one that rounds hides those that only move, and any hides a new name."""
    for transform in ("folded", "dequantized", "cast", "rearranged", "transposed", "reshaped"):
        if transform in pair.transforms:
            return transform.replace("dequantized", "quantized")
    return "renamed"
