"""Findings, with those of one cause as one group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from mltool.checks.findings import Finding
from mltool.reports.blocks import Block, Cell, Column, Row, Span, Style, Table, aside, more_cell
from mltool.support.wording import counted

_MOST_GROUPS = 10
_MOST_OF_ONE_RULE = 3
_MOST_IN_GROUP = 2


def findings_report(path: str, findings: Sequence[Finding], *, show_all: bool, for_screen: bool) -> Iterator[Block]:
    yield aside(f"{path}: ", _totals(findings))
    groups: dict[object, list[Finding]] = {}
    for index, finding in enumerate(findings):
        if finding._cause:
            groups.setdefault((finding.rule, finding._cause), []).append(finding)
        else:
            groups[index] = [finding]
    if not for_screen:
        for group in groups.values():
            if len(group) > 1:
                yield aside(f"{len(group):,} alike: {group[0].rule}: each {group[0]._cause}", indent=2)
        listed = [[each] for each in findings]
    elif show_all:
        listed = list(groups.values())
    else:
        listed = _with_every_rule_in_sight(list(groups.values()))
    rows = (_row(group, show_all) for group in listed)
    yield Table((Column(""), Column(""), Column("", "name")), rows, len(groups), _MOST_GROUPS, tags=[path])
    for rule, advice in {finding.rule: finding.advice for finding in findings if finding.advice}.items():
        yield aside(Span(f"{rule}: {advice}", "faint"))


def _totals(findings: Sequence[Finding]) -> Span:
    errors = sum(finding.severity == "error" for finding in findings)
    warnings = len(findings) - errors
    if errors and warnings:
        return Span(f"{counted(errors, 'error')}, {counted(warnings, 'warning')}", "bad")
    if errors:
        return Span(counted(errors, "error"), "bad")
    if warnings:
        return Span(counted(warnings, "warning"), "warning")
    return Span("no findings", "good")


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
    shown = group
    if len(group) > _MOST_IN_GROUP + 1 and not show_all:  # Hiding only one would save no line.
        shown = group[:_MOST_IN_GROUP]
    notes: list[Cell] = [f"each {first._cause}"]
    for finding in shown:
        member = str(finding.name)
        if finding.message.startswith(first._cause):
            member += finding.message.removeprefix(first._cause)
        notes.append(Span(member, "faint"))
    if len(shown) < len(group):
        notes.append(more_cell(len(group) - len(shown)))
    return Row([*cells, f"{len(group):,} alike"], notes)
