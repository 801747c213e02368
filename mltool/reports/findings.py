"""Findings, with those of one cause as one group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from mltool.checks.findings import Finding
from mltool.reports.blocks import Block, Cell, Column, Row, Span, Style, Table, aside
from mltool.support.wording import counted

_MOST_GROUPS = 10
_MOST_OF_ONE_RULE = 3
_MOST_IN_GROUP = 2


def findings_report(path: str, findings: Sequence[Finding], *, show_all: bool, for_screen: bool) -> Iterator[Block]:
    errors = sum(finding.severity == "error" for finding in findings)
    counts = [counted(count, word) for count, word in ((errors, "error"), (len(findings) - errors, "warning")) if count]
    yield aside(
        f"{path}: ", Span(", ".join(counts) or "no findings", "bad" if errors else "warning" if counts else "good")
    )
    groups: dict[object, list[Finding]] = {}
    for index, finding in enumerate(findings):
        groups.setdefault((finding.rule, finding._cause) if finding._cause else index, []).append(finding)
    if not for_screen:
        yield from (
            aside(f"{len(group):,} alike: {group[0].rule}: each {group[0]._cause}", indent=2)
            for group in groups.values()
            if len(group) > 1
        )
    listed = list(groups.values()) if for_screen else [[each] for each in findings]
    if for_screen and not show_all:
        listed = _with_every_rule_in_sight(listed)
    rows = (_row(group, show_all) for group in listed)
    yield Table((Column(""), Column(""), Column("", "name")), rows, len(groups), _MOST_GROUPS, tags=[path])
    for rule, advice in {finding.rule: finding.advice for finding in findings if finding.advice}.items():
        yield aside(Span(f"{rule}: {advice}", "faint"))


def _with_every_rule_in_sight(groups: list[list[Finding]]) -> list[list[Finding]]:
    """A screen shows only the first groups, so one rule's flood goes to the end."""
    if len(groups) <= _MOST_GROUPS:
        return groups
    seen: Counter[str] = Counter()
    first, rest = [], []
    for group in groups:
        seen[group[0].rule] += 1
        if seen[group[0].rule] <= _MOST_OF_ONE_RULE:
            first.append(group)
        else:
            rest.append(group)
    return first + rest


def _row(group: list[Finding], show_all: bool) -> Row:
    first = group[0]
    style: Style = "bad" if first.severity == "error" else "warning"
    cells: list[Cell] = [Span(first.severity, style), Span(first.rule, "strong")]
    if len(group) == 1:
        return Row([*cells, first.name or ""], [first.message])
    members = [
        f"{each.name}{each.message.removeprefix(first._cause)}"
        if each.message.startswith(first._cause)
        else str(each.name)
        for each in group
    ]
    hidden = members[_MOST_IN_GROUP:] if len(members) > _MOST_IN_GROUP + 1 and not show_all else []
    notes: list[Cell] = [
        f"each {first._cause}",
        *(Span(member, "faint") for member in members[: len(members) - len(hidden)]),
    ]
    notes += [Span(f"... {len(hidden):,} more (--all)", "faint")] if hidden else []
    return Row([*cells, f"{len(group):,} alike"], notes)
