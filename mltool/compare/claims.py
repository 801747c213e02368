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
from mltool.weights.uses import Axes, WeightUse, agreed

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
    """A formula over weights of EXPECTED, such as `kernel * gamma / sqrt(variance + epsilon)`.

    Its lead is the weight that it replaces: here, the kernel. Its uses, axes, part, labels and scope are the lead's,
    unless the `stated_` field of that name says otherwise. The plain form of a weight is that weight as it is stored.
    """

    expr: Expr
    lead: Weight
    others: tuple[Weight, ...] = ()  # The other weights that it accounts for.
    note: str = ""  # What was done, in a user's words.
    places: frozenset[Place] | None = None  # The uses in EXPECTED's graph that it stands for. None is all.
    allows_target: Callable[[Weight], bool] = any_target  # Whether the ops around a target allow it.
    is_required: bool = False  # A target that it allows must hold it, and not the weight as it is.
    bias: Form | None = None  # Of a kernel with something folded in: what the layer's bias must then be.
    output_axes: tuple[int, ...] = ()  # Those along which something was folded in.
    norm: GuessedNorm | None = None
    doubt: str | None = None  # Why it is not certain even if every element agrees.
    alternatives: Sequence[Form] = ()  # The same but for a number that no file states.
    role: str | None = None  # Which of a layer's tensors it is, such as "query". `allows_target` tests the target's.
    reordering: str = ""  # What the target's op called for, beyond a transpose.
    is_laid_out: bool = False  # The formula ends in the target's own layout, so no transpose is left to choose.
    may_drop: bool = False  # It need not hold all of its lead.
    stated_uses: Sequence[WeightUse] | None = None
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
    def uses(self) -> Sequence[WeightUse]:
        """Where EXPECTED's graph reads the result."""
        if self.stated_uses is None:
            return self.lead.uses
        return self.stated_uses

    @property
    def kernel_uses(self) -> list[WeightUse]:
        return [use for use in self.uses if use.linear]

    @cached_property
    def axes(self) -> Axes | None:
        if self.stated_axes:
            return self.stated_axes
        if self.expr.shape != self.lead.shape and self.stated_uses is None:
            return self.stated_axes  # The lead's uses speak of another shape.
        return agreed(use.axes for use in self.kernel_uses)

    @property
    def linear(self) -> Linear | None:
        return agreed(use.linear for use in self.kernel_uses)

    @property
    def part(self) -> Part | None:
        if self.stated_part:
            return self.stated_part
        if self.stated_uses is None:
            return self.lead.part
        return agreed(use.part for use in self.uses)

    @property
    def labels(self) -> Sequence[str]:
        if self.stated_labels is None:
            return self.lead.labels
        return self.stated_labels

    @property
    def scope(self) -> Scope:
        if self.stated_scope is None:
            return self.lead.scope
        return self.stated_scope

    @cached_property
    def as_read(self) -> Form:
        """The form as its linear ops read it, if the graph reshapes it first. Else the form itself."""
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
        if key in found:
            found[key] = _both(found[key], form)
        else:
            found[key] = form
    return list(found.values())


def _both(first: Form, second: Form) -> Form:
    """Joins what each stands for. A field that is None in the first stays so, as do `places` of None in either."""
    return replace(
        first,
        places=first.places and second.places and first.places | second.places,
        bias=first.bias and second.bias and _both(first.bias, second.bias),
        stated_uses=first.stated_uses and list({use.place: use for use in (*first.uses, *second.uses)}.values()),
        stated_labels=first.stated_labels and list(dict.fromkeys([*first.labels, *second.labels])),
    )
