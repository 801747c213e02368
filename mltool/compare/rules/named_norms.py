"""k * s and (b - mean) * s + beta, with s = gamma / sqrt(variance + epsilon), where EXPECTED has only names.

No graph says which norm follows a kernel, so those of the nearest module are proposed. A layer scale is folded alike,
also after a norm.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from mltool.compare.claims import Form, GuessedNorm
from mltool.compare.plan import Plan
from mltool.compare.rules.folding import Layer, channel_axes
from mltool.model.semantics import scope_of
from mltool.weights.inventory import Weight
from mltool.weights.norms import NamedNorm
from mltool.weights.steps import Step, Term, steps_after

_MOST_NORMS = 64


def folds(plan: Plan, form: Form) -> Iterator[Form]:
    if form.uses or not form.is_kernel or not form.expr.elements or form.lead.is_table:
        return
    if not form.lead.stored.dtype.is_real:
        return
    batch_norms = _nearest(plan, form, are_batch_norms=True)
    scales = _nearest(plan, form, are_batch_norms=False)
    for norm in _untaken(plan, batch_norms):
        for epsilon in plan.epsilons_of(norm.scope):
            yield from _folded(plan, form, norm, epsilon, batch_norms)
    for scale in _untaken(plan, scales):
        yield from _folded(plan, form, scale, plan.epsilons_of(scale.scope)[0], scales)
    for scale, norm in itertools.product(_untaken(plan, scales[:2]), _untaken(plan, batch_norms[:2])):
        if scale.channels != norm.channels:
            continue
        for epsilon in plan.epsilons_of(norm.scope):
            yield from _folded(plan, form, norm, epsilon, batch_norms, scale)


def _untaken(plan: Plan, norms: list[NamedNorm]) -> Iterator[NamedNorm]:
    """Skips those that another kernel has taken meanwhile. They stay in the list, since they still count as rivals."""
    return (norm for norm in norms if not any(map(plan.is_fully_claimed, norm.weights)))


def _nearest(plan: Plan, form: Form, are_batch_norms: bool) -> list[NamedNorm]:
    """Those that fit and that have not kept their names, from the kernel's own module outwards."""
    scope = form.scope
    for length in range(len(scope), -1, -1):
        within = [norm for norm in plan.named_norms.within(scope[:length]) if norm.has_variance == are_batch_norms]
        sizes = {size for size in {norm.channels for norm in within} if channel_axes(form.expr.shape, size, None)}
        fitting = (norm for norm in within if norm.channels in sizes and not norm.precedes(scope))
        found = sorted(
            (norm for norm in fitting if not _is_named(plan, norm)), key=lambda norm: norm.distance_from(scope)
        )
        if found and found[0].is_in_a_sequence_with(scope):
            return found[:1]  # In a Sequential, only the next norm can have been folded in.
        if found:
            return found[:_MOST_NORMS]
        if length < len(scope) - 1 and within:
            break  # The module has norms, and none of them is this kernel's.
    return []


def _is_named(plan: Plan, norm: NamedNorm) -> bool:
    return any(claim.form.is_plain for weight in norm.weights for claim in plan.claims_on(weight))


def _folded(
    plan: Plan, form: Form, norm: NamedNorm, epsilon: float, all_norms: list[NamedNorm], scale: NamedNorm | None = None
) -> Iterator[Form]:
    bias = plan.expected.bias_for(form.lead) if form.is_plain else plan.expected.bias_in(form.scope)
    guess = _guess(norm, epsilon, all_norms)
    note = f"folded with {norm.name}"
    if norm.has_variance:
        note += f" (epsilon {epsilon:.6g})"
    terms = norm.terms(epsilon)
    if scale:
        note += f" and {scale.name}"
        terms = (*terms, *scale.terms(epsilon))
    rivals = {each.scope for each in all_norms} - {norm.scope}

    def allows_target(target: Weight) -> bool:
        steps = (step for use in target.kernel_uses for step in steps_after(target.inventory, use))
        if any(Step(norm.terms(epsilon)).equals(step) for step in steps):
            return False  # ACTUAL still applies the norm.
        # A target that is named after a rival, and not after this norm, holds the rival.
        named = {scope_of(label) for label in target.labels}
        return not any(_ends_with(scope, rivals) for scope in named) or any(_ends_with(s, {norm.scope}) for s in named)

    for axes in channel_axes(form.expr.shape, norm.channels, None):
        layer = Layer(form, form.expr, None)
        if bias and bias.elements == norm.channels and bias.stored.dtype.is_real:
            layer = layer.after(Term("+", bias.stored, (bias,)), ())
        for term in terms:
            layer = layer.after(term, [axes])
        labels = form.stated_labels
        if guess.rivals is None:  # An exporter may name the folded op after the norm.
            labels = [*form.labels, norm.weights[0].own_names[0]]
        yield replace(layer.form(note, allows_target), norm=guess, stated_labels=labels)


def _guess(norm: NamedNorm, epsilon: float, all_norms: list[NamedNorm]) -> GuessedNorm:
    """Norms of one size are rivals: the names do not say which of them belongs to the kernel."""
    same_size = [each.scope for each in all_norms if each.channels == norm.channels]
    rivals = None
    if len(same_size) > 1:
        rivals = min(same_size), norm.channels
    if norm.has_variance:
        return GuessedNorm(norm.scope, epsilon, rivals)
    return GuessedNorm(norm.scope, None, rivals)


def _ends_with(scope: tuple[str, ...], tails: set[tuple[str, ...]]) -> bool:
    return any(scope[start:] in tails for start in range(len(scope)))
