"""s = gamma / sqrt(variance + epsilon) and beta - mean * s: a batch norm became a multiplication and an addition."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mltool.compare.claims import Form, GuessedNorm
from mltool.compare.plan import Plan
from mltool.formulas.arithmetic import Applied, combine
from mltool.model.semantics import BatchNorm
from mltool.weights.steps import Term, norm_step


def forms(plan: Plan) -> Iterator[Form]:
    yield from _in_the_graph(plan)
    yield from _by_their_names(plan)


def _in_the_graph(plan: Plan) -> Iterator[Form]:
    inventory = plan.expected
    for node in inventory.flow.order:
        behaviour = inventory.flow.behaviour(node)
        if not isinstance(behaviour, BatchNorm):
            continue
        step = norm_step(inventory, node, behaviour)
        if step and all(term.weights for term in step.terms):  # A graph may also make up a norm's vectors.
            scale, shift = _scale_and_shift(step.terms, step.note)
            labels = [*inventory.labels_of([node]), *scale.lead.own_names]
            yield replace(scale, places=step.terms[1].places, stated_labels=labels)
            places = frozenset().union(*(term.places for term in step.terms if not term.is_scale))
            yield replace(shift, places=places, stated_labels=labels)


def _by_their_names(plan: Plan) -> Iterator[Form]:
    for norm in plan.named_norms.within(()):
        if norm.has_variance and not any(map(plan.is_fully_claimed, norm.weights)):
            by_epsilon = []
            for epsilon in plan.epsilons_of(norm.scope):
                both = _scale_and_shift(norm.terms(epsilon), f"the batch norm {norm.name} (epsilon {epsilon:.6g})")
                by_epsilon.append([replace(form, norm=GuessedNorm(norm.scope, epsilon, None)) for form in both])
            for first, *others in zip(*by_epsilon, strict=True):
                yield replace(first, alternatives=others)


def _scale_and_shift(terms: Sequence[Term], note: str) -> tuple[Form, Form]:
    mean, scale, *beta = terms
    moved = combine("*", mean.expr, scale.expr)
    shift = combine("-", beta[0].expr, moved) if beta else Applied("-", moved)
    weights = (*(weight for term in beta for weight in term.weights), *mean.weights)
    return (
        Form(scale.expr, scale.weights[0], scale.weights[1:], note, stated_part="scale"),
        Form(shift, weights[0], weights[1:], note, stated_part="bias"),
    )
