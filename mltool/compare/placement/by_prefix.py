"""By a name that gained, lost or changed a prefix, as a wrapper or an exported submodule brings about.

The pairs vote for their prefixes. So a name that fits an encoder and a decoder goes with the other weights.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from mltool.compare.planner import Planner
from mltool.model.semantics import Scope
from mltool.weights import names
from mltool.weights.inventory import Weight

_Pairs: TypeAlias = list[tuple[Weight, Weight]]

_MOST_CANDIDATES = 8
_SAMPLED = 12
_ENOUGH_WITHOUT_VALUES = 3  # As after training, where no tensor is what it was.


def _words(weight: Weight) -> Iterator[Scope]:
    for name in map(names.without_suffix, weight.own_names):
        if weight.is_variable or not names.is_generated(name):
            yield names.words_of(name)


def _candidates(expected: Sequence[Weight], actual: Sequence[Weight]) -> dict[tuple[Scope, Scope], _Pairs]:
    """By the two prefixes: the pairs whose names have the longest end in common."""
    by_end: dict[Scope, list[tuple[Scope, Weight]]] = defaultdict(list)
    for weight in expected:
        for words in _words(weight):
            for start in range(max(1, len(words) - 1)):
                by_end[words[start:]].append((words[:start], weight))
    found: dict[tuple[Scope, Scope], _Pairs] = defaultdict(list)
    for target in actual:
        for words in _words(target):
            start = next((start for start in range(len(words)) if words[start:] in by_end), 0)
            if len(sources := by_end.get(words[start:], [])) <= _MOST_CANDIDATES:
                for prefix, weight in sources:
                    if weight.elements == target.elements or (
                        weight.is_variable and weight.holds_reals and target.holds_reals
                    ):
                        found[prefix, words[:start]].append((weight, target))
    return found


def place_by_prefix(planner: Planner) -> None:
    plan = planner.plan
    expected, actual = plan.unclaimed(plan.expected), plan.unclaimed(plan.actual)
    ranked = []
    candidates = _candidates(expected, actual) if expected and actual else {}
    alike = {pair for pairs in candidates.values() for pair in pairs if pair[0].elements == pair[1].elements}
    rivals = Counter(weight for pair in alike for weight in pair)
    for (before, after), pairs in candidates.items():
        if before == after:
            continue  # Those names were found to agree by chance.
        if before and after and any(word.isdigit() for word in before + after):
            continue  # Layer 3 does not become layer 17.
        share = _share_that_agrees(planner, pairs)
        is_borne_out = share > 0.5 if before and after else share > 0 or len(pairs) >= _ENOUGH_WITHOUT_VALUES
        if is_borne_out:
            ranked.append(((share * len(pairs), len(pairs)), (before, after), pairs))
    for _, prefixes, pairs in sorted(ranked, key=lambda each: each[0], reverse=True):
        # Where one prefix replaced another, and each pair had a rival, only the values say which became which.
        is_a_choice = all(prefixes) and all(rivals[weight] + rivals[target] > 2 for weight, target in pairs)
        for weight, target in pairs:
            if not plan.claims_on(weight) and not plan.claims_on(target):
                plan.prefixes.update([] if is_a_choice else [prefixes])
                planner.accept(planner.plain(weight), target, "choice" if is_a_choice else "name")


def _share_that_agrees(planner: Planner, pairs: _Pairs) -> float:
    sampled, count = pairs[:: -(-len(pairs) // _SAMPLED)], 0
    for weight, target in sampled:
        with planner.plan.reading(weight):
            count += not planner.verifier.error(planner.plain(weight), target)
    return count / len(sampled)
