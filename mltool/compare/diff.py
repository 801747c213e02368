"""Are the constants of two models the same?"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal

from mltool import progress
from mltool.arrays.tensor import familiar_name
from mltool.compare.inventory import Entry, Inventory
from mltool.compare.pairing.by_name import pair_by_name
from mltool.compare.pairing.ledger import Ledger
from mltool.compare.results import STATUSES, Diff, Pair
from mltool.compare.tolerance import Tolerance
from mltool.compare.verdicts import Judge
from mltool.errors import MltoolError, ModelError, OptionError
from mltool.model.model import Model
from mltool.tensors.selection import select
from mltool.wording import counted, listed

Pairing = Literal["auto", "name"]


def diff_models(
    expected: Model,
    actual: Model,
    names: Sequence[str],
    tolerance: Tolerance,
    *,
    regex: bool,
    allow_converted: bool,
    common: bool,
    pair: Pairing,
) -> Diff:
    if pair not in ("auto", "name"):
        raise OptionError(f"pair must be auto or name, not {pair!r}")
    chosen = set(select([expected, actual], names, regex=regex))
    ledger = Ledger(Inventory(expected), Inventory(actual), tolerance)

    def is_chosen(*entries: Entry) -> bool:
        return not names or any(entry.tensor in chosen for entry in entries)

    progress.listener().expect(
        sum(entry.tensor.storage.stored_bytes for entry in ledger.expected.entries if is_chosen(entry))
    )
    pair_by_name(ledger)
    if pair == "auto" and _may_pair_more(ledger, is_chosen):
        from mltool.compare.pairing.steps import pair_the_rest

        pair_the_rest(ledger)
    judge = Judge(ledger, allow_converted=allow_converted, common=common)
    pairs, errors = _judge_all(ledger, judge, is_chosen)
    errors += [model.lost_weights for model in (expected, actual) if model.lost_weights and not names]
    if not errors and all(each.ok for each in pairs):
        errors += _nothing_compared(ledger, pairs, is_chosen)
    pairs.sort(key=_badness)
    return Diff(pairs, _warnings(judge, pairs, common), _op_changes(expected, actual), errors)


def _may_pair_more(ledger: Ledger, is_chosen: Callable[..., bool]) -> bool:
    leftovers = ledger.unpaired_expected()
    if any(is_chosen(entry) for entry in (*leftovers, *ledger.unpaired_actual())):
        return bool(leftovers)
    return any(entry.part == "variance" for entry in leftovers)  # A chosen kernel may hold that norm folded in.


def _judge_all(ledger: Ledger, judge: Judge, is_chosen: Callable[..., bool]) -> tuple[list[Pair], list[MltoolError]]:
    pairs = []
    for entry in (*ledger.expected.entries, *ledger.unpaired_actual()):
        try:
            if entry in ledger.links:
                pairs += [judge.pair(link) for link in ledger.links[entry] if is_chosen(entry, link.actual)]
            elif is_chosen(entry):
                pairs.append(judge.missing(entry) if entry.inventory is ledger.expected else judge.extra(entry))
        except ModelError as error:
            ledger.errors.setdefault(entry, error)
    errors = {
        str(error): error for entry, error in ledger.errors.items() if is_chosen(entry, ledger.partner(entry) or entry)
    }
    return pairs, list(errors.values())


def _nothing_compared(ledger: Ledger, pairs: list[Pair], is_chosen: Callable[..., bool]) -> list[MltoolError]:
    """A pass must rest on something."""
    expected, actual = ledger.expected.model, ledger.actual.model
    if not any(each.paired_by for each in pairs):
        empty = [model.path for model in (expected, actual) if not model.constants]
        cause = f"{empty[0]} has no constants" if empty else f"{expected.path} and {actual.path} have none in common"
        return [MltoolError(f"nothing was compared: {cause}")]
    lost = [entry for entry in ledger.unpaired_expected() if is_chosen(entry) and entry.is_weight]
    if lost and not any(entry.is_weight and is_chosen(entry, links[0].actual) for entry, links in ledger.links.items()):
        return [
            MltoolError(f"no weights were compared: none of the {len(lost):,} in {expected.path} is in {actual.path}")
        ]
    return []


def _badness(pair: Pair) -> tuple[bool, int, float, bool]:
    group = STATUSES.index(pair.status)
    if pair.ok and not pair.paired_by:
        group += len(STATUSES)
    error = math.inf if pair.rel_l2 is None or math.isnan(pair.rel_l2) else pair.rel_l2
    return pair.ok, group, -error if pair.status != "equal" else 0, pair.reason == "no weight"


def _warnings(judge: Judge, pairs: list[Pair], common: bool) -> list[str]:
    warnings = []
    if judge.with_nan:
        warnings.append(f"both sides hold NaN in {listed(judge.with_nan, 3)}; --no-nan-equal makes that a difference")
    if judge.placed_by_value:
        count = counted(len(judge.placed_by_value), "weight was", "weights were")
        warnings.append(f"{count} placed or oriented by value alone, so a swap among those would not be seen")
    dropped = [each._tensors[0] for each in pairs if each.status == "missing" and each.ok and not common]
    integers = [
        familiar_name(t)
        for t in dropped
        if t and t.elements > 1 and t.dtype.kind == "int" and t.node.graph.holds_variables
    ]
    if integers:
        warnings.append(f"integer variables are not counted as weights, and these are missing: {listed(integers, 3)}")
    return warnings


def _op_changes(expected: Model, actual: Model) -> dict[str, tuple[int, int]]:
    """Largest change first. A weights file has no ops to compare."""
    before, after = expected.op_counts(), actual.op_counts()
    changed = [op for op in before | after if before[op] != after[op]] if before and after else []
    return {op: (before[op], after[op]) for op in sorted(changed, key=lambda op: (-abs(before[op] - after[op]), op))}
