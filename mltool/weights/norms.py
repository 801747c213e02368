"""The batch norms and layer scales of a model whose graph does not show them, as their names tell."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from mltool.model.semantics import BatchNorm, Part, Scope
from mltool.weights import names
from mltool.weights.inventory import Inventory, Weight
from mltool.weights.steps import Term, norm_terms

_USUAL_EPSILONS = (1e-5, 1e-3, 1e-4, 1e-6, 2e-5, 1.001e-5)
_LAYER_SCALE = re.compile(r"(^|\.)(gamma_?\d?|lambda_?\d|(layer_|res_)?scale\w*)$")
_BRANCH_SCALE = re.compile(r"(alpha|beta)_?\d?")


@dataclass(frozen=True, eq=False)
class NamedNorm:
    """A batch norm may lack its gamma or its beta. A layer scale has only a scale."""

    scope: Scope
    vectors: dict[Part, Weight]

    @property
    def name(self) -> str:
        return ".".join(self.scope)

    @property
    def weights(self) -> Sequence[Weight]:
        return list(self.vectors.values())

    @property
    def channels(self) -> int:
        return self.weights[0].elements

    @property
    def has_variance(self) -> bool:
        return "variance" in self.vectors

    def terms(self, epsilon: float) -> tuple[Term, ...]:
        vectors = {part: Term("*", weight.stored, (weight,)) for part, weight in self.vectors.items()}
        if self.has_variance:
            return norm_terms(vectors, epsilon)
        return (vectors["scale"],)

    def is_in_a_sequence_with(self, kernel: Scope) -> bool:
        return self.scope[:-1] == kernel[:-1] and all("".join(each[-1:]).isdigit() for each in (self.scope, kernel))

    def precedes(self, kernel: Scope) -> bool:
        return self.is_in_a_sequence_with(kernel) and _last_number(self.scope) < _last_number(kernel)

    def distance_from(self, kernel: Scope) -> tuple[int, int]:
        """`bn2` is nearest to `conv2`, and a sequence's `4` to its `3`."""
        own, other = (_last_number(scope) for scope in (self.scope, kernel))
        return len(self.scope) != len(kernel), abs(2 * (own - other) - 1)


def _last_number(scope: Scope) -> int:
    found = re.search(r"[0-9]{1,9}$", "".join(scope[-1:]))
    if not found:
        return 0
    return int(found[0])


class NamedNorms:
    """A model's named norms. Each is listed under its own scope, and under that of every module around it."""

    def __init__(self, inventory: Inventory) -> None:
        self._within: dict[Scope, list[NamedNorm]] = defaultdict(list)
        for scope, by_word in inventory.modules.items():
            for norm in _norms_in(scope, by_word):
                for length in range(len(norm.scope) + 1):
                    self._within[norm.scope[:length]].append(norm)

    def within(self, scope: Scope) -> Sequence[NamedNorm]:
        return self._within.get(scope, ())


def _norms_in(scope: Scope, by_word: dict[str, Weight]) -> Iterator[NamedNorm]:
    usable = {
        word: weight
        for word, weight in by_word.items()
        if weight.long_axes < 2 and weight.elements and weight.stored.dtype.is_real and not weight.uses
    }
    vectors = {part: weight for word, weight in usable.items() if (part := names.part_in_name(word))}
    if {"mean", "variance"} <= vectors.keys():
        if len({weight.elements for weight in vectors.values()}) == 1:
            yield NamedNorm(scope, vectors)
        return
    # A norm's beta is a plain vector. One that is shaped to broadcast over an image scales a branch.
    branches = {word for word, weight in usable.items() if _BRANCH_SCALE.fullmatch(word) and len(weight.shape) > 2}
    if "bias" not in map(names.part_in_name, usable.keys() - branches):
        for word, weight in usable.items():
            if (word in branches or _LAYER_SCALE.search(word)) and weight.elements > 1:
                yield NamedNorm((*scope, word), {"scale": weight})


@dataclass(frozen=True)
class Epsilons:
    """The epsilon of a model's norms, and the modules that have another."""

    usual: float
    others: Mapping[Scope, float] = field(default_factory=dict)

    def of(self, norm: Scope) -> float:
        return next((epsilon for module, epsilon in self.others.items() if norm[: len(module)] == module), self.usual)


def possible_epsilons(inventory: Inventory) -> tuple[float, ...]:
    """A graph may state epsilons although its variables cannot be traced to their values."""
    behaviours = map(inventory.flow.behaviour, inventory.flow.order)
    return tuple(sorted({each.epsilon for each in behaviours if isinstance(each, BatchNorm)})) or _USUAL_EPSILONS
