"""The changes between two models: a line for each group, and last what is the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from mltool.changes.finding import MOST_LONE, Survey
from mltool.changes.found import Found
from mltool.reports.blocks import Block, Cell, Column, Line, Row, Span, Style, Table, aside, more_cell
from mltool.reports.change_texts import told
from mltool.support.wording import counted

_STYLES: dict[str, Style] = {"metadata": "accent", "replaced": "accent", "removed": "bad", "added": "good"}
_VERB_WIDTH = 10
_MOST_VARIANTS = 3
_FEWEST_OPS_TO_MERGE = 3
_MOST_SAMPLED = 100  # Changes of a group that are put in words, to see whether they all read the same.
# Of the groups that a screen shows: metadata and the signature, those that stand alone, and those that repeat.
_CAPS = (5, 7, 8)


def changes_report(result: Survey, *, show_all: bool = False, for_screen: bool = True) -> Iterator[Block]:
    if not for_screen:
        yield Table([Column("")] * 4, (Row(told(each)) for each in result.found))
    elif show_all:
        yield from (_line([each]) for each in result.found)
    else:
        yield from change_lines(result.found)
    yield from (aside(Span(f"note: {note}", "faint")) for note in result.notes)
    yield from _advice(result)
    if not result.errors:
        yield last_line(result)


def groups_of(found: Sequence[Found]) -> list[list[Found]]:
    """One odd value among many changes of an attribute gets a line of its own."""
    groups: dict[Hashable, list[Found]] = defaultdict(list)
    across_ops: dict[Hashable, set[int]] = defaultdict(set)
    for each in found:
        across_ops[_without_the_op(each)].add(each.change.group)
    for each in found:
        key = _without_the_op(each)
        if len(across_ops[key]) < _FEWEST_OPS_TO_MERGE:
            key = each.change.group
        groups[key].append(each)
    return [group for members in groups.values() for group in _split(members)]


def _split(members: list[Found]) -> list[list[Found]]:
    kind = members[0].change.kind
    if len(members) <= MOST_LONE and kind != "nodes":
        return [[each] for each in members]
    if kind == "attribute":
        variants: dict[str, list[Found]] = defaultdict(list)
        for each in members:
            variants[told(each).how].append(each)
        if len(variants) <= _MOST_VARIANTS:
            return sorted(variants.values(), key=len)
    return [members]


def _without_the_op(found: Found) -> Hashable:
    """As when a quantizer gives every op another type, and scales."""
    change = found.change
    if change.kind == "quantization" and None in (change.before, change.after):
        return change.kind, change.key
    if change.kind == "attribute" and str(change.key).endswith("dtype>"):
        return change.kind, change.before, change.after
    return change.group


def change_lines(found: Sequence[Found]) -> Iterator[Line]:
    """A section may use the room that the others leave."""
    outer, lone, repeated = [], [], []
    for group in groups_of(found):
        if group[0].change.kind in ("metadata", "signature"):
            outer.append(group)
        elif len(group) <= MOST_LONE:
            lone.append(group)
        else:
            repeated.append(group)
    sections = (outer, lone, repeated)
    spare = sum(max(0, cap - len(section)) for cap, section in zip(_CAPS, sections, strict=True)) // 2
    for cap, section in zip(_CAPS, sections, strict=True):
        count = min(len(section), cap + spare)
        spare -= max(0, count - cap)
        yield from map(_line, section[:count])
        hidden = sum(map(len, section[count:]))
        if hidden:
            yield Line([more_cell(hidden)], _VERB_WIDTH)


def _line(group: Sequence[Found]) -> Line:
    verb, subject, what, how = told(group[0])
    cells: list[Cell] = [Span(verb.ljust(_VERB_WIDTH), _STYLES.get(verb, "warning"))]
    if len(group) > 1:
        cells += _group_cells(group, subject, what, how)
    elif group[0].change.kind == "nodes":
        cells += [Span(what, "strong"), Span(f"  at {subject}", "faint")]
    elif what:
        cells += [Span(subject, "strong"), f"  {what}:", f" {how}"]
    else:
        cells += [Span(subject, "strong"), " ", f" {how}"]
    return Line(cells, hang=_VERB_WIDTH)


def _group_cells(group: Sequence[Found], subject: str, what: str, how: str) -> list[Cell]:
    """The words are those of the first change. The heading keeps what is true of the others too."""
    first = group[0].change
    if any(each.change.group != first.group for each in group):
        what = what.partition(" ")[2]  # The group spans several ops, so the op's name goes.
    example = f"  such as {subject}"
    if all(told(each).how == how for each in group[:_MOST_SAMPLED]):
        heading = ": ".join(filter(None, (what, how)))
    else:
        heading = what
        example += f": {how}"
    return [Span(f"{len(group):,}x ", "strong"), heading or first.label.partition(": ")[2], Span(example, "faint")]


def _advice(result: Survey) -> Iterator[Line]:
    replaced = (each for each in result.found if each.change.kind == "nodes" and each.expected and each.actual)
    pairs = (each.change.pair for each in result.found if each.change.pair)
    if not result.options.allow_converted and any(pair.status == "converted" for pair in pairs):
        yield aside(Span("Converted weights count as changes unless --allow-converted is given.", "faint"))
    elif any(
        constant.elements > 1 for each in replaced for vertex in each.expected for _, constant in vertex.constants()
    ):
        yield aside(Span("diff-const --allow-converted checks the weights of the replaced nodes.", "faint"))


def _what_is_the_same(result: Survey) -> str:
    same = []
    if result.pairing:
        changed = {vertex for each in result.found if each.change.kind != "constant" for vertex in each.expected}
        nodes = sum(one.role == "op" and one not in changed for one, _ in result.pairing.pairs())
        same.append(counted(nodes, "node"))
    if result.same_settings:
        same.append(counted(result.same_settings, "setting"))
    same.append(counted(result.same_constants + result.tolerated_constants, "constant"))
    *others, last = same
    if others:
        return f"{', '.join(others)} and {last}"
    return last


def last_line(result: Survey) -> Line:
    same = _what_is_the_same(result)
    cells: list[Cell]
    if result.found:
        cells = [Span(counted(len(result.found), "change"), "bad"), f". The same: {same}"]
    elif result.expected.format == result.actual.format and not result.tolerated_constants:
        cells = [Span("One model", "good"), f": {same}"]
    else:
        cells = [Span("No change", "good"), f": {same}"]
    if result.tolerated_constants:
        how = "as converted" if result.options.allow_converted else "within the tolerance"
        if result.same_constants:
            how = f"{result.tolerated_constants:,} {how}"
        cells.append(f" ({how})")
    cells.append(".")
    if result.pairing is None and any(model.op_counts() for model in (result.expected, result.actual)):
        cells.append(Span(" Graphs are not compared across formats.", "faint"))
    return aside(*cells)
