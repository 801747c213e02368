"""The end of a diff: the flags that would change the answer, and what was proved."""

from __future__ import annotations

import glob
import math
import re
from collections.abc import Callable, Hashable, Iterator, Sequence

from mltool.compare.coverage import counts_as_parameters, covered_elements
from mltool.compare.diff import Outcome
from mltool.compare.results import Pair
from mltool.compare.verdicts import Verdict
from mltool.reports.blocks import Cell, Line, Span, aside
from mltool.support.wording import counted, shell_word, short_count
from mltool.weights.inventory import Weight

_MOST_EXCLUSIONS = 4
_LONGEST_NAME = 1000  # Characters in which modules are looked for. Their prefixes take quadratic room.
_LAST_BITS = 1e-6  # A relative L2 error below this is about that of rounding to float32.
_LEAST_ADVISED = 1e-300  # The power of ten below a smaller error may be 0.
_LARGEST_ADVISED = 0.3  # Of relative L2 errors. Past it, a tensor is another one.


def advice(outcome: Outcome) -> Iterator[Line]:
    failing = [line for line in outcome.lines if not line.pair.ok]
    if not outcome.options.allow_converted and any(line.pair.status == "converted" for line in failing):
        yield aside(Span("Converted weights count as differences unless --allow-converted is given.", "faint"))
        return
    if bound := _bound_that_would_do(outcome):
        hint = f"If these errors are meant, as after training or a lossy tool, --rel-l2 {bound} accepts them."
        yield aside(Span(hint, "faint"))
    lone = {line.pair.status for line in failing if not line.claim and not line.is_harmless}
    if _looks_reversed(outcome, failing):
        yield aside(Span("EXPECTED is the source, and ACTUAL its conversion. Should the two be exchanged?", "faint"))
    elif lone == {"missing", "extra"} and not outcome.options.map:
        yield aside(Span("If what is extra was made of what is missing, --map can say how.", "faint"))
    elif patterns := _gone_modules(outcome, failing):
        yield aside(Span("If what is missing was meant to be dropped:", "faint"))
        yield aside(" ".join(f"--exclude {shell_word(each)}" for each in patterns), indent=2, wraps=False)


def _looks_reversed(outcome: Outcome, failing: Sequence[Verdict]) -> bool:
    """A graph came first, and the weights file after it has more than the graph explains."""
    is_graph_first = outcome.plan.expected.has_a_graph and not outcome.plan.actual.has_a_graph
    return is_graph_first and any(line.pair.status == "extra" and not line.is_harmless for line in failing)


def _bound_that_would_do(outcome: Outcome) -> str | None:
    """Only for the last bits, or for errors that are spread over most tensors. Anything more local is a fault."""
    pairs = [line.pair for line in outcome.lines if line.pair.status == "different"]
    if not pairs:
        return None
    paired = [line for line in outcome.lines if line.claim and line.expected and line.expected.is_parameter]
    worst = max(pair.rel_l2 or math.inf for pair in pairs)
    is_spread = all(map(_is_spread, pairs))
    is_everywhere = 2 * sum(pair.elements for pair in pairs) >= sum(line.pair.elements for line in paired)
    is_noise = worst < _LAST_BITS or (is_spread and is_everywhere and worst < _LARGEST_ADVISED)
    only_parameters_differ = len(pairs) <= sum(line.pair.status == "different" for line in paired)
    if not is_noise or not only_parameters_differ:
        return None
    # The next number of one significant digit above the worst error.
    worst = max(worst, _LEAST_ADVISED)
    unit = 10.0 ** math.floor(math.log10(worst))
    return f"{(math.floor(worst / unit) + 1) * unit:.1g}"


def _is_spread(pair: Pair) -> bool:
    # GPTQ moves every weight, but takes only a few in a hundred past half a step.
    least_share = 0.01 if "dequantized" in pair.transforms else 0.1
    return not pair.cause and (pair.mismatches or 0) >= least_share * pair.elements


def _gone_modules(outcome: Outcome, failing: Sequence[Verdict]) -> list[str]:
    """For each missing weight, the largest module around it of which nothing is left."""
    plan = outcome.plan
    gone = [
        line.expected
        for line in failing
        if line.expected and not plan.claims_on(line.expected) and not line.is_harmless
    ]
    if (
        not gone
        or not plan.claims
        or outcome.options.regex
        or any(line.pair.status == "extra" and not line.is_harmless for line in failing)
    ):
        return []
    kept = [weight for side in (plan.expected, plan.actual) for weight in side.weights if plan.claims_on(weight)]
    in_use = {prefix for weight in kept for name in weight.own_names for prefix in _prefixes(name)}
    patterns = dict.fromkeys(_pattern_for(weight, in_use) for weight in gone)
    return list(patterns) if len(patterns) <= _MOST_EXCLUSIONS else []


def _prefixes(name: str) -> list[str]:
    return [name[: found.end()] for found in re.finditer(r"[./]", name[:_LONGEST_NAME])]


def _pattern_for(weight: Weight, in_use: set[str]) -> str:
    name = weight.own_names[0]
    for prefix in _prefixes(name):
        if prefix not in in_use:
            return f"{glob.escape(prefix)}*"
    return name


def _comparison_of(line: Verdict) -> Hashable:
    """The lines of one claim count once."""
    return line.claim or (line.expected, line.actual)


def verdict(outcome: Outcome) -> Line:
    clauses = [_share(outcome)]
    failing = {_comparison_of(line) for line in outcome.lines if not line.pair.ok and not line.fails_by_doubt}
    if failing and clauses[0].startswith(("all ", "the one ")):
        clauses.append(f"but {counted(len(failing), 'other constant does', 'other constants do')} not pass")
    doubted = {_comparison_of(line) for line in outcome.lines if line.pair.doubt}
    if doubted:
        doubts = counted(len(doubted), "doubt")
        if outcome.options.strict:
            doubts += " (--strict allows none)"
        clauses.append(doubts)
    answer = Span("Pass", "good") if outcome.ok else Span("Fail", "bad")
    cells: list[Cell] = [answer, f": {', '.join(clauses)}."]
    if rest := _beyond_the_constants(outcome):
        cells.append(Span(f" {rest}", "faint"))
    return aside(*cells)


def _beyond_the_constants(outcome: Outcome) -> str:
    expected, actual = outcome.plan.expected, outcome.plan.actual
    has_a_graph = expected.has_a_graph or actual.has_a_graph
    if expected.model.format != actual.model.format:
        if has_a_graph:
            return "Ops and wiring were not compared."
        if "gguf" in (expected.model.format, actual.model.format):
            return "For the settings, see mltool diff."
        return ""
    if has_a_graph and outcome.diff.op_changes:
        return "The op counts differ; see mltool diff."
    if has_a_graph:
        return "For the graphs, see mltool diff."
    if not expected.model.metadata and not actual.model.metadata:
        return ""
    from mltool.changes.metadata import metadata_changes

    changes, _ = metadata_changes(expected.model, actual.model, of_folders=False)
    if changes:
        return "The metadata differs; see mltool diff."
    return ""


def _share(outcome: Outcome) -> str:
    """How much of EXPECTED was verified: in parameters, or in constants if it has no parameters."""
    plan = outcome.plan
    copied = outcome.copied
    if copied.is_whole and copied.parameters:
        return _all_verified(copied.parameters)
    if copied.is_whole:
        return f"{len(copied.pairs):,} of {counted(len(copied.pairs), 'constant')} verified"
    harmless = {line.expected for line in outcome.lines if line.is_harmless}
    counted_weights = [each for each in plan.expected.weights if each not in harmless and _holds_parameters(each)]
    total = sum(weight.elements for weight in counted_weights)
    shown = {line.expected for line in outcome.lines if line.claim}
    failed = {line.expected for line in outcome.lines if line.claim and not line.pair.ok and not line.fails_by_doubt}
    verified = sum(_covered(outcome, each) for each in counted_weights if each in shown and each not in failed)
    if not total:
        return f"{len(shown - failed):,} of {counted(len(plan.expected.weights), 'constant')} verified"
    if verified == total:
        return _all_verified(total)
    listed = {line.expected for line in outcome.lines}
    left_out = sum(each.elements for each in counted_weights if each not in listed and each not in plan.errors)
    text = f"{_percent(verified, total, math.floor)} of {short_count(total)} parameters verified"
    if left_out:
        text += f", {_percent(left_out, total, math.ceil)} left out"
    return text


def _all_verified(parameters: int) -> str:
    if parameters > 1:
        return f"all {short_count(parameters)} parameters verified"
    return "the one parameter verified"


def _holds_parameters(weight: Weight) -> bool:
    if weight.constant in weight.inventory.scales:
        return False
    is_quantized = weight.stored.quantization is not None
    return counts_as_parameters(weight.constant.dtype, weight.elements, weight.is_variable, is_quantized)


def _covered(outcome: Outcome, weight: Weight) -> int:
    if outcome.plan.is_stored_whole(weight):
        return weight.elements
    return covered_elements(weight, outcome.plan.claims_on(weight))


def _percent(part: int, total: int, rounded: Callable[[float], int]) -> str:
    """Never 100% for less than all."""
    return f"{rounded(1000 * part / total) / 10:g}%"
