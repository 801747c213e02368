"""Count the verdicts, list the misses, and say whether the goals hold."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from pathlib import Path

from verdict_cases.judging import Verdict, doubt_names_fault
from verdict_cases.manifest import Case

SHARE_THAT_PASSES = 0.95
SHARE_THAT_PASSES_STRICT = 2 / 3
LONGEST_DETAIL = 200


class Outcome(Enum):
    """What became of a broken model. The values head the columns."""

    CAUGHT = "Caught"
    DOUBTED = "Caught by `--strict`, and a doubt names it"
    UNNAMED = "Passes, and no doubt names it"
    PASSES_STRICT = "Passes under `--strict`"
    CRASH = "Crash"


def outcome(broken: Verdict, unfaulted: Verdict) -> Outcome:
    if broken.crash:
        return Outcome.CRASH
    if not broken.ok:
        return Outcome.CAUGHT
    if broken.strict_ok:
        return Outcome.PASSES_STRICT
    if doubt_names_fault(broken, unfaulted):
        return Outcome.DOUBTED
    return Outcome.UNNAMED


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"## {title}\n")
    print(f"| {' | '.join(header)} |")
    print(f"{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")
    print()


def share(count: int, total: int) -> str:
    return f"{count} ({count / max(total, 1):.0%})"


def print_faithful(faithful: Sequence[Verdict]) -> None:
    groups = defaultdict(list)
    for verdict in faithful:
        groups[verdict.case.against, verdict.case.conversion].append(verdict)
    rows = []
    for labels, group in [*sorted(groups.items()), (("**All**", ""), faithful)]:
        passing = sum(verdict.ok for verdict in group)
        strict = sum(verdict.strict_ok for verdict in group)
        rows.append((*labels, len(group), share(passing, len(group)), share(strict, len(group))))
    print_table("Faithful conversions", ("From", "Conversion", "Cases", "Pass", "Pass under `--strict`"), rows)


def print_outcomes(title: str, label: str, groups: Mapping[str, Sequence[Verdict]], outcomes: Mapping) -> None:
    rows = []
    for name, group in groups.items():
        counts = Counter(outcomes[verdict.case.id] for verdict in group)
        rows.append((name, len(group), *(counts[each] for each in Outcome)))
    print_table(title, (label, "Cases", *(each.value for each in Outcome)), rows)


def by_fault(broken: Sequence[Verdict]) -> dict[str, Sequence[Verdict]]:
    groups = defaultdict(list)
    for verdict in sorted(broken, key=lambda verdict: verdict.case.fault.lower()):
        groups[verdict.case.fault].append(verdict)
    return {**groups, "**All**": broken}


def command(folder: Path, case: Case, *, strict: bool) -> str:
    words = ["mltool", "diff-const", str(folder / case.expected), str(folder / case.actual), "--allow-converted"]
    for name in case.exclude:
        words += ["--exclude", name]
    if strict:
        words.append("--strict")
    return shlex.join(words)


def detail(verdict: Verdict) -> str:
    """Enough to tell the misses apart without running them."""
    if message := verdict.crash or verdict.error:
        return message
    if verdict.case.truth == "broken":
        return f"touched {', '.join(verdict.case.touched)}"
    if failed := [line for line in verdict.lines if not line.ok]:
        return f"{len(failed)} not ok, first {failed[0].expected or failed[0].actual}"
    if doubted := [line for line in verdict.lines if line.doubt is not None]:
        return f"{len(doubted)} in doubt, first {doubted[0].expected or doubted[0].actual}: {doubted[0].doubt}"
    return "no pair says why"


def print_misses(title: str, folder: Path, verdicts: Sequence[Verdict], *, strict: bool = False) -> None:
    if not verdicts:
        return
    print(f"## {title}\n")
    for verdict in verdicts:
        text = " ".join(detail(verdict).split())[:LONGEST_DETAIL]
        print(f"- {verdict.case.id} ({text}): `{command(folder, verdict.case, strict=strict)}`")
    print()


def print_goals(faithful: Sequence[Verdict], unnamed: int, passing_strict: int, crashes: int) -> bool:
    total = len(faithful)
    passing = sum(verdict.ok for verdict in faithful)
    strict = sum(verdict.strict_ok for verdict in faithful)
    silent = unnamed + passing_strict
    goals = (
        ("No broken weight passes under `--strict`", passing_strict, passing_strict == 0),
        ("None passes unless a doubt names it", silent, silent == 0),
        ("95% of the faithful conversions pass", share(passing, total), passing >= SHARE_THAT_PASSES * total > 0),
        ("Two thirds pass under `--strict`", share(strict, total), strict >= SHARE_THAT_PASSES_STRICT * total > 0),
        ("Nothing crashes", crashes, crashes == 0),
    )
    answers = {True: "yes", False: "no"}
    print_table("Goals", ("Goal", "Found", "Met"), [(goal, found, answers[met]) for goal, found, met in goals])
    return all(met for _, _, met in goals)


def print_report(folder: Path, verdicts: Sequence[Verdict], skipped: Sequence[Case]) -> bool:
    """Print it as Markdown, and say whether the goals hold."""
    faithful = {verdict.case.id: verdict for verdict in verdicts if verdict.case.truth == "faithful"}
    outcomes = {}
    counted, failed_anyway, graph_only = [], [], []
    for verdict in verdicts:
        if verdict.case.truth != "broken":
            continue
        unfaulted = faithful[verdict.case.unfaulted]
        outcomes[verdict.case.id] = outcome(verdict, unfaulted)
        if not unfaulted.ok:
            failed_anyway.append(verdict)
        elif verdict.case.graph_only:
            graph_only.append(verdict)
        else:
            counted.append(verdict)
    conversions = list(faithful.values())
    unnamed = [each for each in counted if outcomes[each.case.id] is Outcome.UNNAMED]
    passing_strict = [each for each in counted if outcomes[each.case.id] is Outcome.PASSES_STRICT]
    crashed = [each for each in verdicts if each.crash]

    architectures = {verdict.case.architecture for verdict in verdicts}
    print(f"Architectures: {len(architectures)}. Conversions skipped while building: {len(skipped)}.\n")
    print_faithful(conversions)
    print_outcomes("Broken models", "Fault", by_fault(counted), outcomes)
    apart = {
        "The unfaulted conversion fails too": failed_anyway,
        "A single number of the graph, and EXPECTED has no graph": graph_only,
    }
    print_outcomes("Broken models that are not counted", "Reason", apart, outcomes)
    print_misses("Crashes", folder, crashed)
    print_misses("Broken, but passes under `--strict`", folder, passing_strict, strict=True)
    print_misses("Broken, but passes, and no doubt names it", folder, unnamed)
    print_misses("Faithful, but fails", folder, [each for each in conversions if not each.ok and not each.crash])
    doubted = [each for each in conversions if each.ok and not each.strict_ok]
    print_misses("Faithful, but fails under `--strict`", folder, doubted, strict=True)
    return print_goals(conversions, len(unnamed), len(passing_strict), len(crashed))
