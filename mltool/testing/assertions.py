"""Assertions whose failures read like the commands' output."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from mltool import api
from mltool.changes.results import ModelDiff
from mltool.compare.options import Options
from mltool.compare.results import Diff
from mltool.patterns.logic import Pattern
from mltool.patterns.near_misses import diagnose
from mltool.patterns.parser import compile_pattern
from mltool.patterns.search import Match, find
from mltool.reports.blocks import Block, Line
from mltool.reports.changes import change_lines
from mltool.reports.diff_verdict import verdict
from mltool.reports.diffs import diff_report
from mltool.reports.matches import match_table, no_match
from mltool.reports.screen import as_text
from mltool.support.wording import counted

_MOST_LABELS = 20
__tracebackhide__ = True  # pytest shows the caller's line, not ours.


def assert_matches(source: api.Source, pattern: str | Pattern, count: int | None = None) -> list[Match]:
    """At least one node matches, or exactly `count`. Returns the matches."""
    query = compile_pattern(pattern)
    with api.opened(source) as model:
        matches = list(find(query.pattern, model))
        if len(matches) == count or (matches and count is None):
            return matches
        heading = f"expected {_wanted(count)} for {_pattern_text(pattern)}, but found {len(matches):,}"
        blocks: list[Block] = [Line([heading], wraps=False)]
        if matches:
            blocks.append(match_table(matches))
        else:
            blocks += no_match(query, diagnose(query, model), show_all=False)
        raise _failure(blocks, "mltool.match gives all")


def _wanted(count: int | None) -> str:
    if count is None:
        return "a match"
    if count == 0:
        return "no match"
    return counted(count, "match", "matches")


def _pattern_text(pattern: str | Pattern) -> str:
    if isinstance(pattern, str):
        return " ".join(pattern.split())
    return f"a node that {pattern.describe()}"


def assert_no_match(source: api.Source, pattern: str | Pattern) -> None:
    assert_matches(source, pattern, count=0)


def assert_constants_close(
    expected: api.Source, actual: api.Source, names: str | Sequence[str] = (), **options: Any
) -> Diff:
    """Takes the options of `mltool.diff`, and so is exact unless a tolerance is given. Returns the diff."""
    with api.compared(expected, actual, Options.of(names, **options)) as outcome:
        if not outcome.ok:
            warnings = (Line([f"warning: {each}"]) for each in outcome.diff.warnings)
            raise _failure([*diff_report(outcome), *warnings, verdict(outcome)], "mltool.diff gives all")
        return outcome.diff


def assert_only_changes(expected: api.Source, actual: api.Source, *labels: str, **options: Any) -> ModelDiff:
    """Each change has one of these labels, which may be globs, and each of them has a change. Returns the diff."""
    with api.surveyed(expected, actual, Options.of(**options)) as result:
        found = dict.fromkeys(each.change.label for each in result.found)
        surplus = [label for label in found if not any(_fits(label, glob) for glob in labels)]
        absent = [glob for glob in labels if not any(_fits(label, glob) for label in found)]
        if not surplus and not absent:
            return result.diff
        others = [each for each in result.found if each.change.label in surplus]
        lines = [Line([f"no change has the label {glob!r}"], wraps=False) for glob in absent]
        if surplus:
            lines += [Line(["these changes are not allowed:"]), *change_lines(others), Line(["their labels:"])]
            lines += [Line([repr(label)], 2, wraps=False) for label in surplus[:_MOST_LABELS]]
        raise _failure(lines, "mltool.diff_models gives all")


def _fits(label: str, glob: str) -> bool:
    return label == glob or fnmatchcase(label, glob)


def _failure(blocks: Iterable[Block], more: str) -> AssertionError:
    return AssertionError(as_text(blocks, more))
