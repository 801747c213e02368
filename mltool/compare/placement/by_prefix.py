"""By a name that gained, lost or changed a prefix, as a wrapper or an exported submodule brings about.

The pairs vote for their prefixes. So a name that fits an encoder and a decoder goes with the other weights.
Where one side has flat names, such as `fc_weight` for `fc.weight`, a second vote cuts all names at underscores too.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from mltool.compare.averages import Averages, Versions
from mltool.compare.planner import Planner
from mltool.model.semantics import Scope
from mltool.weights import names
from mltool.weights.inventory import Inventory, Weight

_Pairs: TypeAlias = list[tuple[Weight, Weight]]
_Words: TypeAlias = Callable[[Weight], Iterator[Scope]]  # Those of each name that a weight has.

_MOST_CANDIDATES = 8
_SAMPLED = 12  # Of the pairs that vote for two prefixes, so many have their values compared.
_ENOUGH_WITHOUT_VALUES = 3  # As after training, where no tensor is what it was.
# What torch.compile, activation checkpointing and FSDP put into the names of a layer that they wrap.
_WRAPPERS = {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}


def _given_names(weight: Weight) -> Iterator[str]:
    for name in map(names.without_suffix, weight.own_names):
        if weight.is_variable or not names.is_generated(name):
            yield name


def _words(weight: Weight) -> Iterator[Scope]:
    return (_without_inner_wrappers(names.words_of(name)) for name in _given_names(weight))


def _flat_words(weight: Weight) -> Iterator[Scope]:
    if weight.holds_reals:
        yield from (names.flat_words_of(".".join(words)) for words in _words(weight))


def _has_flat_names(inventory: Inventory) -> bool:
    return all(names.is_flat(weight.name) for weight in inventory.weights)


def _without_inner_wrappers(words: Scope) -> Scope:
    """Drops the wrapper in `layers.3._orig_mod.fc`. One before the first number is a prefix, and left to the vote."""
    number = next((at for at, word in enumerate(words) if word.isdigit()), len(words))
    return (*words[:number], *(word for word in words[number:] if word not in _WRAPPERS))


def _is_wrapped(weight: Weight) -> bool:
    return not _WRAPPERS.isdisjoint(names.words_of(weight.name))


def _candidates(
    expected: Sequence[Weight], actual: Sequence[Weight], words_of: _Words
) -> dict[tuple[Scope, Scope], _Pairs]:
    """By the two prefixes: the pairs whose names have the longest end in common."""
    by_end: dict[Scope, list[tuple[Scope, Weight]]] = defaultdict(list)
    for weight in expected:
        for words in words_of(weight):
            for start in range(max(1, len(words) - 1)):
                by_end[words[start:]].append((words[:start], weight))
    found: dict[tuple[Scope, Scope], _Pairs] = defaultdict(list)
    for target in actual:
        for words in words_of(target):
            start = next((start for start in range(len(words)) if words[start:] in by_end), 0)
            sources = by_end.get(words[start:], [])
            if len(sources) > _MOST_CANDIDATES:
                continue
            for prefix, weight in sources:
                is_same_size = weight.elements == target.elements
                if is_same_size or (weight.is_variable and weight.holds_reals and target.holds_reals):
                    found[prefix, words[:start]].append((weight, target))
    return found


def place_by_prefix(planner: Planner) -> None:
    _place_by_vote(planner, _words)
    if _has_flat_names(planner.plan.expected) != _has_flat_names(planner.plan.actual):
        _place_by_vote(planner, _flat_words)


def _place_by_vote(planner: Planner, words_of: _Words) -> None:
    plan = planner.plan
    expected, actual = plan.unclaimed(plan.expected), plan.unclaimed(plan.actual)
    if not expected or not actual:
        return
    ranked = []
    candidates = _of_released_versions(planner, _candidates(expected, actual, words_of))
    alike = {pair for pairs in candidates.values() for pair in pairs if pair[0].elements == pair[1].elements}
    rivals = Counter(weight for pair in alike for weight in pair)
    for (before, after), pairs in candidates.items():
        is_wrapped = any(_is_wrapped(weight) or _is_wrapped(target) for weight, target in pairs)
        if before == after and words_of is _words and not is_wrapped:
            continue  # Those names were found to agree by chance.
        is_replaced = before and after and before != after
        if is_replaced and any(word.isdigit() for word in before + after):
            continue  # Layer 3 does not become layer 17.
        share = _share_that_agrees(planner, pairs)
        if is_replaced and share <= 0.5:
            continue  # `encoder.` and `decoder.` may be two modules, so most values must agree.
        if share > 0 or len(pairs) >= _ENOUGH_WITHOUT_VALUES:
            ranked.append(((share * len(pairs), len(pairs)), (before, after), pairs))
    for _, prefixes, pairs in sorted(ranked, key=lambda each: each[0], reverse=True):
        # Where one prefix replaced another, and each pair had a rival, only the values say which became which.
        is_a_choice = all(prefixes) and all(rivals[weight] + rivals[target] > 2 for weight, target in pairs)
        placed: set[Weight] = set()
        for weight, target in dict.fromkeys(pairs):
            if _is_free(planner, weight, target, placed):
                if is_a_choice:
                    planner.accept(planner.plain(weight), target, "choice")
                else:
                    plan.prefixes.add(prefixes)
                    planner.accept(planner.plain(weight), target, "name")
                placed.update((weight, target))
        if placed and not is_a_choice:
            _place_single_words(planner, prefixes, words_of)


def _place_single_words(planner: Planner, prefixes: tuple[Scope, Scope], words_of: _Words) -> None:
    """A name such as `cls_token` is too short to vote, but goes with the prefixes that the others have chosen."""
    plan = planner.plan
    sides = []
    for inventory, prefix in zip((plan.expected, plan.actual), prefixes, strict=True):
        named = ((words, weight) for weight in plan.unclaimed(inventory) for words in words_of(weight))
        sides.append({words[-1]: weight for words, weight in named if words and words[:-1] == prefix})
    expected, actual = sides
    for word, weight in expected.items():
        target = actual.get(word)
        is_alike = target and weight.is_variable and weight.elements == target.elements
        if target and is_alike and _is_free(planner, weight, target, set()):
            planner.accept(planner.plain(weight), target, "name")


def _is_free(planner: Planner, weight: Weight, target: Weight, placed: set[Weight]) -> bool:
    """Whether neither has a claim. A tied weight that this vote has `placed` may have one for each of its names."""
    claimed = [each for each in (weight, target) if planner.plan.claims_on(each)]
    return len(claimed) < 2 and all(each in placed and each.constant.aliases for each in claimed)


def _of_released_versions(
    planner: Planner, candidates: dict[tuple[Scope, Scope], _Pairs]
) -> dict[tuple[Scope, Scope], _Pairs]:
    """Of a model and its moving averages, the version that most targets agree with stands for them all."""
    row_of = Averages(planner.plan.expected).row_of
    votes: dict[Versions, Counter[str]] = defaultdict(Counter)
    for weight, target in dict.fromkeys(pair for pairs in candidates.values() for pair in pairs if pair[0] in row_of):
        versions, row = row_of[weight]
        for label, twin in row.items():
            with planner.plan.recording_errors(twin):
                votes[versions][label] += planner.verifier.holds(planner.plain(twin), target)

    def released(weight: Weight) -> Weight:
        if weight not in row_of:
            return weight
        versions, row = row_of[weight]
        label = max(votes[versions], key=votes[versions].__getitem__)
        return row.get(label, row[versions.trained])

    return {prefixes: [(released(each), target) for each, target in pairs] for prefixes, pairs in candidates.items()}


def _share_that_agrees(planner: Planner, pairs: _Pairs) -> float:
    sampled = pairs[:: math.ceil(len(pairs) / _SAMPLED)]
    count = 0
    for weight, target in sampled:
        with planner.plan.recording_errors(weight):
            count += not planner.verifier.error(planner.plain(weight), target)
    return count / len(sampled)
