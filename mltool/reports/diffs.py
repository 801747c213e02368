"""A diff: the totals, what fails, the largest errors among the rest, the doubts, and last the verdict."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from mltool.arrays.dtypes import DType
from mltool.compare.diff import Outcome
from mltool.compare.results import Pair, Status
from mltool.compare.rollup import error_of, rolled_up
from mltool.compare.verdicts import Line as Finding
from mltool.reports.blocks import Block, Cell, Column, Line, Row, Span, Style, Table, aside, count_cell, number_cell
from mltool.reports.diff_layers import layer_report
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
    listed = lines if show_all else _worth_listing(lines, renamings, for_screen)
    if by_type := _by_type(lines):
        yield by_type
        listed = [line for line in listed if show_all or plot or not line.pair.ok]
    is_a_flood = for_screen and not (show_all or plot) and _are_many_layers_different(lines)
    if by_layer or is_a_flood:
        yield from layer_report(rolled_up(lines), for_screen=for_screen)
        listed = [line for line in listed if not _is_told_by_the_grid(line)]
    plottable = [line for line in listed if plot and line.comparison and line.pair.max_abs]
    if not show_all:
        plottable = [line for line in plottable if line.pair.ok == plottable[0].pair.ok][:_MOST_PLOTS]
    plotted = set(map(id, plottable))
    totals = Counter(line.pair.status for line in lines)
    for status in dict.fromkeys(line.pair.status for line in listed):
        members = [line for line in listed if line.pair.status == status]
        rows = (row_of(line, id(line) in plotted, show_all) for line in members)
        columns = PAIR_COLUMNS if members[0].claim else [column._replace(title="") for column in PAIR_COLUMNS]
        title = [Span(status, _STYLES[status])]
        if members[0].pair.ok and len(members) < totals[status]:
            title.append(Span(f", the largest errors of {totals[status]:,} (--all)", "faint"))
        cap = min(_CAPS[status], _MOST_BELOW_A_GRID) if by_layer or is_a_flood else _CAPS[status]
        yield Table(columns, rows, len(members), cap, title, [status])
    yield from _doubts(lines)
    changes = outcome.diff.op_changes
    if show_all or (not outcome.ok and outcome.plan.expected.model.format == outcome.plan.actual.model.format):
        counts = (Row([op, str(old), Span("->", "faint"), str(new)]) for op, (old, new) in changes.items())
        yield Table(
            _OP_COLUMNS, counts, len(changes), _MOST_OP_CHANGES, [Span("op counts", "strong")], ["ops"], (0, 1, 3)
        )
    yield from advice(outcome)


def _are_many_layers_different(lines: Sequence[Finding]) -> bool:
    different = [line for line in _leaders(lines) if line.pair.status == "different"]
    if len(different) < _FEWEST_FOR_A_GRID:
        return False
    rollup = rolled_up(lines)
    stacks = [stack for stack in rollup.stacks if stack.moved]
    return (
        4 * len(rollup.outside) < len(different) and len(stacks) <= 4 and all(len(each.layers) > 1 for each in stacks)
    )


def _is_told_by_the_grid(line: Finding) -> bool:
    """It has moved, and there is no diagnosis to add."""
    if not line.claim or (line.pair.status == "converted" and not line.pair.ok):
        return False
    return line.pair.ok or not (line.pair.cause or line.pair.rel_l2 is None)


def _by_type(lines: Sequence[Finding]) -> Table | None:
    """For a file with GGUF's block types, which mixes several."""
    by_dtype: dict[DType, list[Finding]] = defaultdict(list)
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
        rows.append(Row([dtype, count_cell(len(members)), *errors, name_cell(worst) if worst.pair.rel_l2 else ""]))
    return Table(_TYPE_COLUMNS, rows, tags=["type"])


def _stands_for_its_claim(line: Finding) -> bool:
    """All that went into one tensor shares one comparison."""
    return line.claim is None or line.expected is line.claim.form.lead


def _leaders(lines: Sequence[Finding]) -> list[Finding]:
    """One line for each claim: that of its lead, unless the selection leaves that out."""
    led = {line.claim for line in lines if _stands_for_its_claim(line)}
    found = []
    for line in lines:
        if _stands_for_its_claim(line) or line.claim not in led:
            led.add(line.claim)
            found.append(line)
    return found


def _worth_listing(
    lines: Sequence[Finding], renamings: dict[tuple[str, str], list[Finding]], for_screen: bool
) -> list[Finding]:
    told = {id(line) for members in renamings.values() for line in members if line.pair.transforms == ("renamed",)}
    failing = [line for line in lines if not line.pair.ok and id(line) not in told and not line.fails_by_doubt]
    if any(line.pair.status == "converted" for line in failing):
        failing = [line for line in failing if not line.is_harmless]  # One flag would settle those too.
    inexact = [line for line in _leaders(lines) if line.pair.ok and line.pair.rel_l2]
    if any(line.pair.status == "close" for line in inexact):
        passing = [line for line in inexact if line.pair.status == "close"]
    else:
        passing = [] if failing else sorted(inexact, key=lambda line: -(line.pair.rel_l2 or 0))[:_MOST_PASSING]
    return [*(_leaders(failing) if for_screen else failing), *passing]


def _renamings(lines: Sequence[Finding]) -> dict[tuple[str, str], list[Finding]]:
    """By the prefix that was replaced, and the one that replaced it."""
    groups: dict[tuple[str, str], list[Finding]] = defaultdict(list)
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


def _doubts(lines: Sequence[Finding]) -> Iterator[Table]:
    by_doubt: dict[str, list[Finding]] = defaultdict(list)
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
    paired = [(status, groups[status]) for status in _PAIRED if groups[status]]
    if pairs:
        cells: list[Cell] = [Span(counted(sum(len(members) for _, members in paired), "pair"), "strong")]
        for index, (status, members) in enumerate(paired):
            cells += [", " if index else ": ", Span(f"{len(members):,} {status}", _STYLES[status])]
            cells += [f" ({_conversions(members)})"] if status == "converted" else []
        yield aside(*cells)
    leftovers: list[Cell] = []
    for status in _UNPAIRED:
        if members := groups[status]:
            allowed = sum(pair.ok for pair in members)
            note = " (allowed)" if allowed == len(members) else f" ({allowed:,} allowed)" if allowed else ""
            style = "faint" if allowed == len(members) else _STYLES[status]
            leftovers += [", " if leftovers else "", Span(f"{len(members):,} {status}{note}", style)]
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
    """The step that matters most: one that rounds hides those that only move, and any hides a new name."""
    for transform in ("folded", "dequantized", "cast", "rearranged", "transposed", "reshaped"):
        if transform in pair.transforms:
            return "quantized" if transform == "dequantized" else transform
    return "renamed"
