"""A checkpoint may hold its model more than once: as it was trained, and as moving averages (EMA, SWA) of that.

A release is made from one of these versions. Names say which weights are versions of each other, and values which
version was released.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from mltool.model.semantics import Scope
from mltool.weights import names
from mltool.weights.inventory import Inventory, Weight

_AVERAGE = re.compile(r"(\w+_)?(ema|swa|averaged?|avg_model|shadow)\d*(_\w+)?|\w*EMA\w*|ema[A-Z]\w*")
_NOT_AVERAGED = "online_model"  # ema-pytorch keeps the trained model beside its average.
_NUMBERED = "shadow_params"  # A list in the order of the parameters, as diffusers and torch-ema keep.
_MOST_NAMESAKES = 8

_Twins: TypeAlias = dict[Weight, Weight]  # From an averaged weight to the trained one.
Row: TypeAlias = dict[str, Weight]  # One weight in each version that has it, by the version's prefix.


@dataclass(eq=False)
class Versions:
    """The trained version of one model and its averages. An average may lack the buffers and the frozen weights."""

    trained: str  # The prefix of the version that the others were averaged from.
    rows: dict[Weight, Row] = field(default_factory=dict)  # By the trained weight.


class Averages:
    """The models of one file that come with averages. `row_of` has each weight of each of their versions."""

    def __init__(self, inventory: Inventory) -> None:
        self.row_of: dict[Weight, tuple[Versions, Row]] = {}
        self.settings: set[Weight] = set()  # The single numbers that an average keeps, such as its decay.
        averaged: dict[Scope, list[Weight]] = defaultdict(list)
        trained = []
        for weight in inventory.weights:
            if not weight.is_variable or weight.name in inventory.model.training_state:
                continue
            if prefix := _prefix_of_average(weight):
                averaged[prefix].append(weight)
            else:
                trained.append(weight)
        if averaged:
            self._pair(averaged, _by_end(trained))

    def _pair(self, averaged: dict[Scope, list[Weight]], by_end: dict[str, list[tuple[Scope, Weight]]]) -> None:
        modules: dict[Scope, list[Weight]] = defaultdict(list)
        for found in by_end.values():
            for prefix, weight in found:
                modules[prefix].append(weight)
        models: dict[Scope, Versions] = {}
        for prefix, weights in averaged.items():
            candidates: Iterable[tuple[Scope, _Twins]]
            if prefix[-1] == _NUMBERED:
                candidates = _twins_by_order(weights, modules)
            else:
                candidates = _twins_by_name(len(prefix), weights, by_end)
            for source, twins in candidates:
                if _is_a_whole_copy(weights, twins, modules[source]):
                    self._add(models.setdefault(source, Versions(_label(source))), _label(prefix), twins)
                    self.settings.update(weight for weight in weights if weight not in twins)
                    break

    def _add(self, versions: Versions, label: str, twins: _Twins) -> None:
        for average, weight in twins.items():
            row = versions.rows.setdefault(weight, {versions.trained: weight})
            row[label] = average
            self.row_of[weight] = self.row_of[average] = versions, row


def _label(prefix: Scope) -> str:
    return ".".join(prefix) or "the top level"


def _prefix_of_average(weight: Weight) -> Scope | None:
    """Up to the last word that speaks of an average."""
    words = names.words_of(weight.name)
    if _NOT_AVERAGED in words:
        return None
    for end in reversed(range(1, len(words))):
        if _AVERAGE.fullmatch(words[end - 1][-100:]):
            return words[:end]
    return None


def _by_end(weights: Sequence[Weight]) -> dict[str, list[tuple[Scope, Weight]]]:
    """By each end of a name, with the prefix before it: `a.b.weight` is under `abweight`, `bweight` and `weight`.

    An end has no dots, since latent diffusion's average drops them from its names.
    """
    found = defaultdict(list)
    for weight in weights:
        words = names.words_of(weight.name)
        for start in range(len(words)):
            found["".join(words[start:])].append((words[:start], weight))
    return found


def _twins_by_name(
    skipped: int, averaged: Sequence[Weight], by_end: dict[str, list[tuple[Scope, Weight]]]
) -> list[tuple[Scope, _Twins]]:
    """For each prefix that the trained model may have. The likeliest comes first."""
    found: dict[Scope, _Twins] = defaultdict(dict)
    for average in averaged:
        words = names.words_of(average.name)
        ends = ("".join(words[start:]) for start in range(skipped, len(words)))
        namesakes = next((by_end[end] for end in ends if end in by_end), [])
        for prefix, weight in namesakes[:_MOST_NAMESAKES]:
            if weight.shape == average.shape:
                found[prefix][average] = weight
    return sorted(found.items(), key=lambda each: -len(each[1]))


def _twins_by_order(averaged: Sequence[Weight], modules: dict[Scope, list[Weight]]) -> Iterator[tuple[Scope, _Twins]]:
    """The trained model has the same shapes in the same order, with buffers between them."""
    for prefix in sorted((each for each in modules if len(modules[each]) >= len(averaged)), key=len, reverse=True):
        in_order = sorted(modules[prefix], key=lambda weight: weight.constant.node.row)
        waiting = (weight for weight in in_order if weight.holds_reals and weight.part not in ("mean", "variance"))
        twins = {}
        for average in averaged:
            if twin := next((weight for weight in waiting if weight.shape == average.shape), None):
                twins[average] = twin
        yield prefix, twins


def _is_a_whole_copy(averaged: Sequence[Weight], twins: _Twins, model: Sequence[Weight]) -> bool:
    """All its tensors must have twins and cover most of the model, since a mere module may be called `ema` too."""
    if any(weight.elements > 1 and weight not in twins for weight in averaged):
        return False
    return 2 * sum(weight.elements for weight in twins) > sum(weight.elements for weight in model)
