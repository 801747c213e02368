"""What a converter may store, and the claim that a tensor of ACTUAL holds that."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from mltool.formulas.expr import Expr
from mltool.model.semantics import Linear, Part, Scope
from mltool.weights.evaluation import Place
from mltool.weights.inventory import Weight
from mltool.weights.names import last_word
from mltool.weights.uses import Axes, Use, agreed

# What says that a form belongs to its target. With `choice`, names left several targets, and the values chose.
Evidence: TypeAlias = Literal["map", "name", "context", "sibling", "place", "choice", "value", "copy"]


def any_target(target: Weight) -> bool:
    return True


class GuessedNorm(NamedTuple):
    """A norm that no graph ties to the kernel, and the epsilon that it was tried with."""

    scope: Scope
    epsilon: float | None  # None where it has no variance.
    rivals: Hashable  # Shared by the norms among which the names allow a choice. None if there is none.


@dataclass(frozen=True, eq=False)
class Form:
    """A formula over weights of EXPECTED. What it does not state, it has from its lead: the weight that it replaces."""

    expr: Expr
    lead: Weight
    others: tuple[Weight, ...] = ()  # The other weights that it accounts for.
    note: str = ""  # What was done, in a user's words.
    places: frozenset[Place] | None = None  # The uses in EXPECTED's graph that it stands for. None is all.
    suits: Callable[[Weight], bool] = any_target
    is_required: bool = False  # A target that it suits must hold it, and not the weight as it is.
    bias: Form | None = None  # Of a kernel with something folded in: what the layer's bias must then be.
    output_axes: tuple[int, ...] = ()  # Those along which something was folded in.
    norm: GuessedNorm | None = None
    doubt: str | None = None
    alternatives: Sequence[Form] = ()  # The same but for a number that no file states.
    role: str | None = None  # Which of a layer's tensors it is, where `suits` sees to it that its target is that too.
    reordering: str = ""  # What the target's op called for, beyond a transpose.
    is_laid_out: bool = False  # The formula ends in the target's own layout, so no transpose is left to choose.
    may_drop: bool = False  # It need not hold all of its lead.
    stated_uses: Sequence[Use] | None = None
    stated_axes: Axes | None = None
    stated_part: Part | None = None
    stated_labels: Sequence[str] | None = None
    stated_scope: Scope | None = None

    @property
    def weights(self) -> tuple[Weight, ...]:
        return self.lead, *self.others

    @property
    def is_plain(self) -> bool:
        return self.expr is self.lead.stored

    @property
    def uses(self) -> Sequence[Use]:
        """Where EXPECTED's graph reads the result."""
        return self.lead.uses if self.stated_uses is None else self.stated_uses

    @property
    def kernel_uses(self) -> list[Use]:
        return [use for use in self.uses if use.linear]

    @cached_property
    def axes(self) -> Axes | None:
        if self.stated_axes or (self.expr.shape != self.lead.shape and self.stated_uses is None):
            return self.stated_axes
        return agreed(use.axes for use in self.kernel_uses)

    @property
    def linear(self) -> Linear | None:
        return agreed(use.linear for use in self.kernel_uses)

    @property
    def part(self) -> Part | None:
        if self.stated_part or self.stated_uses is None:
            return self.stated_part or self.lead.part
        return agreed(use.part for use in self.uses)

    @property
    def labels(self) -> Sequence[str]:
        return self.lead.labels if self.stated_labels is None else self.stated_labels

    @property
    def scope(self) -> Scope:
        return self.lead.scope if self.stated_scope is None else self.stated_scope

    @cached_property
    def as_read(self) -> Form:
        """Where a reshape hides what its axes are, the shape in which its linear ops read it."""
        if not self.is_plain or self.axes or not self.kernel_uses:
            return self
        found = [self.lead.inventory.evaluator.at(*use.place) for use in self.kernel_uses]
        if found[0] is None or not agreed(each and each.expr.formula() for each in found):
            return self
        order = tuple(range(len(found[0].expr.shape)))
        return replace(self, expr=found[0].expr, stated_uses=[use._replace(order=order) for use in self.kernel_uses])

    @property
    def is_kernel(self) -> bool:
        is_named_so = last_word(self.lead.own_names[0]).endswith(("weight", "weights", "kernel"))
        return (
            sum(size > 1 for size in self.expr.shape) > 1
            or bool(self.kernel_uses)
            or (len(self.expr.shape) > 1 and is_named_so)
        )


@dataclass(frozen=True, eq=False, slots=True)
class Claim:
    """`target` should hold `form`. Whether it does is the verifier's to say."""

    form: Form
    target: Weight
    placed_by: Evidence


def merged(forms: Iterable[Form]) -> list[Form]:
    """One form for each formula, which stands for the uses of all that have it."""
    found: dict[Hashable, Form] = {}
    for form in forms:
        key = form.weights, form.expr.formula(), form.bias and form.bias.expr.formula()
        found[key] = _both(found[key], form) if key in found else form
    return list(found.values())


def _both(first: Form, second: Form) -> Form:
    return replace(
        first,
        places=first.places and second.places and first.places | second.places,
        bias=first.bias and second.bias and _both(first.bias, second.bias),
        stated_uses=first.stated_uses and list({use.place: use for use in (*first.uses, *second.uses)}.values()),
        stated_labels=first.stated_labels and list(dict.fromkeys([*first.labels, *second.labels])),
    )
