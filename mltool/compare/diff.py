"""Are the constants of two models the same?"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mltool.arrays.tensor import Tensor
from mltool.compare.audits.objections import Findings
from mltool.compare.claims import Claim
from mltool.compare.identical import Copied, compare_as_copies
from mltool.compare.options import Options, Order
from mltool.compare.plan import Plan
from mltool.compare.planner import Planner
from mltool.compare.planning import planned
from mltool.compare.results import ORIENTED_BY_VALUE, PLACED_BY_VALUE, STATUSES, Diff, Pair
from mltool.compare.verdicts import Judge, Verdict
from mltool.errors import MltoolError
from mltool.model.model import Model
from mltool.support import forks, progress
from mltool.support.numbering import natural_key
from mltool.support.wording import counted, listed
from mltool.tensors.read_ahead import will_read
from mltool.tensors.selection import select
from mltool.weights.as_stored import layers_as_stored
from mltool.weights.inventory import Inventory, Weight

_CLAIMS_AT_ONCE = 4096  # A forked process copies the memory that it touches, so each gets only so many.


@dataclass(frozen=True)
class Outcome:
    """All that a run found. Users get its `diff`; reports read the rest, while the models are open.

    For a copy that was settled in bulk there are only its pairs: no lines, and a plan without weights.
    """

    lines: Sequence[Verdict]
    errors: Sequence[MltoolError]
    plan: Plan
    options: Options
    copied: Copied

    @property
    def ok(self) -> bool:
        return not self.errors and all(line.pair.ok for line in self.lines)

    @cached_property
    def diff(self) -> Diff:
        changes = _op_changes(self.plan.expected.op_counts, self.plan.actual.op_counts)
        if self.copied.is_whole:
            pairs = list(self.copied.pairs.values())
            if self.options.sort == "name":
                pairs.sort(key=_name_order)
        else:
            pairs = [line.pair for line in self.lines]
        return Diff(pairs, _warnings(self), changes)


class _Selection:
    """A line is shown if a name selects either of its sides, and no exclusion does."""

    def __init__(self, models: Sequence[Model], options: Options) -> None:
        self._chosen: set[Tensor] | None = None
        if options.names:
            self._chosen = set(select(models, options.names, regex=options.regex))
        self._excluded: set[Tensor] = set(select(models, options.exclude, regex=options.regex))

    def shows(self, *weights: Weight) -> bool:
        if self._excluded and any(weight.constant in self._excluded for weight in weights):
            return False
        return self._chosen is None or any(weight.constant in self._chosen for weight in weights)


def diff_constants(
    expected: Model, actual: Model, options: Options, adapter: Model | None = None, *, with_all_lines: bool = False
) -> Outcome:
    """`adapter` is the model that `options.lora` names."""
    copied = Copied()
    if options.asks_only_for_values:
        copied = compare_as_copies(expected, actual)
    if copied.is_whole and not with_all_lines:
        no_plan = Plan(Inventory(expected, constants=()), Inventory(actual, constants=()))
        return Outcome([], [], no_plan, options, copied)
    if adapter:
        from mltool.compare.lora.merging import merge_into, with_new_modules

        expected = with_new_modules(expected, adapter)
    unreadable = [model.lost_weights for model in (expected, actual) if model.lost_weights]
    try:
        selection = _Selection([expected, actual], options)
    except MltoolError as error:
        if unreadable:
            raise unreadable[0] from None  # That is the likelier reason why a name selects nothing.
        raise error from None
    as_stored = layers_as_stored(expected, actual)
    sides = Inventory(expected, as_stored), Inventory(actual, as_stored)
    if adapter:
        merge_into(sides[0], adapter, actual)
    _announce_reads(sides, selection, copied)
    planner = planned(*sides, options)
    plan = planner.plan
    judge = Judge(planner, _audited(planner, options), options)
    lines = [*_claim_lines(planner, judge, selection, copied), *_leftover_lines(planner, judge, selection)]
    errors: list[MltoolError] = [*_errors_shown(plan, selection), *unreadable]
    if not errors and all(line.pair.ok for line in lines):
        errors += _nothing_compared(plan, lines)
    _sort(lines, plan, options.sort)
    return Outcome(lines, errors, plan, options, copied)


def _announce_reads(sides: Sequence[Inventory], selection: _Selection, copied: Copied) -> None:
    """So that progress has a total, and remote files can be fetched ahead."""
    shown = [weight for weight in sides[0].weights if selection.shows(weight)]
    unread = [weight.constant for weight in shown if weight.name not in copied.pairs]
    progress.listener().expect(sum(constant.storage.stored_bytes for constant in unread))
    for side in sides:
        will_read(side.model, (weight.constant for weight in side.weights if selection.shows(weight)))


def _audited(planner: Planner, options: Options) -> Findings:
    if not options.audits and all(claim.placed_by == "name" for claim in planner.plan.claims):
        return Findings()
    from mltool.compare.audits.order import audit

    with progress.unreported():
        findings = audit(planner)
    if options.audits:
        return findings
    # The user asked only about names and values, so faults are dropped. A pair that no name made keeps its doubt.
    return Findings(doubts={claim: doubt for claim, doubt in findings.doubts.items() if claim.placed_by != "name"})


def _prepared_claims(planner: Planner, judge: Judge, selection: _Selection, copied: Copied) -> Iterator[Claim]:
    """All claims in order. Where processes can share the comparisons, each has been made when its claim comes."""
    plan = planner.plan
    if not forks.are_allowed() or any(side.model.folder.is_remote for side in (plan.expected, plan.actual)):
        yield from plan.claims
        return
    from mltool.compare.ahead import compare_ahead

    remaining = iter(plan.claims)
    while claims := list(itertools.islice(remaining, _CLAIMS_AT_ONCE)):
        unsettled = (claim for claim in claims if claim.target.name not in copied.pairs)
        shown = (claim for claim in unsettled if selection.shows(*claim.form.weights, claim.target))
        compare_ahead(shown, planner.verifier, judge.orienter)
        yield from claims


def _claim_lines(planner: Planner, judge: Judge, selection: _Selection, copied: Copied) -> Iterator[Verdict]:
    plan = planner.plan
    will_read(plan.expected.model, (each.constant for each, _ in _sides_shown(plan, selection)))
    will_read(plan.actual.model, (target.constant for _, target in _sides_shown(plan, selection)))
    for claim in _prepared_claims(planner, judge, selection, copied):
        if pair := copied.pairs.get(claim.target.name):
            yield Verdict(pair, claim.form.lead, claim.target, claim)
            continue
        shown = [weight for weight in claim.form.weights if selection.shows(weight, claim.target)]
        if shown:
            with plan.recording_errors(claim.form.lead):
                yield from (line for line in judge.lines(claim) if line.expected in shown)


def _sides_shown(plan: Plan, selection: _Selection) -> Iterator[tuple[Weight, Weight]]:
    sides = ((weight, claim.target) for claim in plan.claims for weight in claim.form.weights)
    return (pair for pair in sides if selection.shows(*pair))


def _leftover_lines(planner: Planner, judge: Judge, selection: _Selection) -> Iterator[Verdict]:
    plan = planner.plan
    maybe_missing = [
        weight for weight in plan.expected.weights if not plan.is_stored_whole(weight) and selection.shows(weight)
    ]
    extras = [weight for weight in plan.unclaimed(plan.actual) if selection.shows(weight)]
    if not maybe_missing and not extras:
        return
    from mltool.compare.leftovers.gains import extra
    from mltool.compare.leftovers.losses import Losses
    from mltool.compare.llama_cpp.rope import as_factors

    losses = Losses(planner)
    for weight in (*maybe_missing, *extras):
        with plan.recording_errors(weight), progress.unreported():
            other = plan.expected if weight.inventory is plan.actual else plan.actual
            if not plan.claims_on(weight) and (factors := as_factors(weight, other.model)):
                found = factors
            elif weight.inventory is plan.actual:
                found = extra(weight, losses.rotary_base)
            elif not plan.claims_on(weight):
                found = losses.missing(weight)
            elif partly := losses.partly_missing(weight):
                found = partly
            else:
                continue
            yield judge.leftover(weight, found)


def _errors_shown(plan: Plan, selection: _Selection) -> list[MltoolError]:
    """One for each message, among the weights that the selection shows."""

    def is_shown(weight: Weight) -> bool:
        claims = plan.claims_on(weight)
        if not claims:
            return selection.shows(weight)
        return any(selection.shows(source, claim.target) for claim in claims for source in claim.form.weights)

    return list({str(error): error for weight, error in plan.errors.items() if is_shown(weight)}.values())


def _nothing_compared(plan: Plan, lines: Sequence[Verdict]) -> list[MltoolError]:
    """Without this error, a run that compared no weight at all would pass."""
    expected, actual = plan.expected.model, plan.actual.model
    paired = [line.expected for line in lines if line.claim and line.expected]
    if not paired:
        empty = [model.path for model in (expected, actual) if not model.constants]
        if plan.claims:
            cause = "all that they share is left out"
        elif empty:
            cause = f"{empty[0]} has no constants"
        else:
            cause = f"{expected.path} and {actual.path} have none in common"
        return [MltoolError(f"nothing was compared: {cause}")]
    lost = [line for line in lines if line.expected and not line.claim and line.expected.is_parameter]
    if lost and not any(weight.is_parameter for weight in paired):
        return [
            MltoolError(f"no weights were compared: none of the {len(lost):,} in {expected.path} is in {actual.path}")
        ]
    return []


def _sort(lines: list[Verdict], plan: Plan, order: Order) -> None:
    """The stored order settles ties in the others."""
    places = {weight: at for at, weight in enumerate((*plan.expected.weights, *plan.actual.weights, None))}
    lines.sort(key=lambda line: (places[line.expected], places[line.actual]))
    if order == "error":
        lines.sort(key=_worst_first)
    elif order == "name":
        lines.sort(key=lambda line: _name_order(line.pair))


def _name_order(pair: Pair) -> Any:
    return natural_key(pair.alias or pair.expected or pair.actual or "")


def _worst_first(line: Verdict) -> tuple[bool, int, float, bool]:
    pair = line.pair
    group = STATUSES.index(pair.status)
    if pair.ok and not pair.paired_by:
        group += len(STATUSES)  # A leftover that is allowed comes after all pairs.
    if pair.status == "equal":
        error = 0.0
    elif pair.rel_l2 is None or math.isnan(pair.rel_l2):
        error = math.inf
    else:
        error = pair.rel_l2
    return pair.ok, group, -error, line.is_harmless and not pair.doubt


def _warnings(outcome: Outcome) -> list[str]:
    warnings = list(outcome.plan.warnings)
    with_nan = [
        line.pair.expected or "" for line in outcome.lines if line.comparison and line.comparison.measures.both_nan
    ]
    if with_nan and outcome.options.tolerance.nan_equal:
        warnings.append(f"both sides hold NaN in {listed(with_nan, 3)}; --no-nan-equal makes that a difference")
    by_value = {line.claim for line in outcome.lines if line.pair.doubt in (PLACED_BY_VALUE, ORIENTED_BY_VALUE)}
    if by_value:
        count = counted(len(by_value), "weight was", "weights were")
        warnings.append(f"{count} placed or oriented by value alone, so a swap among those would not be seen")
    return warnings


def _op_changes(before: Counter[str], after: Counter[str]) -> dict[str, tuple[int, int]]:
    """Largest change first. A weights file has no ops to compare."""
    if not before or not after:
        return {}
    changed = [op for op in before | after if before[op] != after[op]]
    return {op: (before[op], after[op]) for op in sorted(changed, key=lambda op: (-abs(before[op] - after[op]), op))}
