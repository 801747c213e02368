"""Assertions whose failures read like the commands' output."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from mltool import api
from mltool.compare.options import Options
from mltool.compare.results import Diff
from mltool.patterns.logic import Pattern
from mltool.patterns.near_misses import diagnose
from mltool.patterns.parser import compile_pattern
from mltool.patterns.search import Match, find
from mltool.reports.blocks import Block, Line
from mltool.reports.diff_verdict import verdict
from mltool.reports.diffs import diff_report
from mltool.reports.matches import match_table, no_match
from mltool.reports.screen import as_text
from mltool.wording import counted

__tracebackhide__ = True  # pytest shows the caller's line, not ours.


def assert_matches(source: api.Source, pattern: str | Pattern, count: int | None = None) -> list[Match]:
    """At least one node matches, or exactly `count`. Returns the matches."""
    query = compile_pattern(pattern)
    with api.opened(source) as model:
        matches = list(find(query.pattern, model))
        if len(matches) == count or (matches and count is None):
            return matches
        wanted = "a match" if count is None else counted(count, "match", "matches") if count else "no match"
        shown = " ".join(pattern.split()) if isinstance(pattern, str) else f"a node that {pattern.describe()}"
        found = [match_table(matches)] if matches else no_match(query, diagnose(query, model), show_all=False)
        raise _failure(
            [Line([f"expected {wanted} for {shown}, but found {len(matches):,}"], wraps=False), *found],
            "mltool.match gives all",
        )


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


def _failure(blocks: Iterable[Block], more: str) -> AssertionError:
    return AssertionError(as_text(blocks, more))
