"""(x * a + b) @ k * c + d = x @ (a * k * c) + (b @ k * c + d), for the steps that EXPECTED's graph has around a kernel.

A batch norm is such a step: (y - mean) * gamma / sqrt(variance + epsilon) + beta.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mltool.compare.claims import Form, merged
from mltool.compare.plan import Plan
from mltool.compare.rules.folding import Layer, channel_axes
from mltool.formulas.arithmetic import combine
from mltool.formulas.expr import FormulaError, Number
from mltool.weights.inventory import Weight
from mltool.weights.steps import Step, Term, steps_after, steps_before
from mltool.weights.uses import WeightUse


def folds(plan: Plan, form: Form) -> list[Form]:
    uses = [use for use in form.kernel_uses if use.linear and use.linear.kind not in ("lookup", "recurrent")]
    return merged(fold for use in uses if not use.is_inner for fold in _at(form, use))


def _at(root: Form, use: WeightUse) -> Iterator[Form]:
    """The folds at one use: with the nearest 0, 1, 2, ... steps before the op, and the nearest 0, 1, 2, ... after."""
    inventory = root.lead.inventory
    form = root.as_read
    before, after = steps_before(inventory, use), steps_after(inventory, use)
    axes = next((each.axes for each in form.kernel_uses if each.place == use.place), None)
    if axes is None or not use.linear or not (before or after or _has_factors(use)):
        return
    biases = [inventory.evaluator.at(use.node, position) for position in use.linear.biases if use.node.input(position)]
    if not all(biases):
        return  # One of the op's own biases is no constant.
    places = root.places
    if places is None:
        places = frozenset([use.place])
    layer = Layer(form, form.expr, None, kernel_places=places)
    if use.linear.alpha != 1:
        layer = layer.after(Term("*", Number(use.linear.alpha), ()), [()])
    for bias in (Term.of("+", found, inventory) for found in biases if found):
        if use.linear.beta != 1:
            bias = bias._replace(expr=combine("*", bias.expr, use.linear.beta))
        layer = replace(layer.after(bias, ()), is_folded=_has_factors(use))
    letters = "".join(letter for letter, _ in axes)
    with suppress(FormulaError):
        for count in range(len(before) + 1):
            if count:
                step = before[count - 1]
                if not step.only_scales and _sees_padding(form, use, letters):
                    break  # In the bias, the shift would also apply to the zeros that pad the input.
                layer = layer.before(step, letters)
            yield from _with_steps_after(layer, before[:count], after, letters)


def _has_factors(use: WeightUse) -> bool:
    """As a Gemm has with its alpha and beta."""
    return bool(use.linear and (use.linear.alpha, use.linear.beta) != (1, 1))


def _sees_padding(form: Form, use: WeightUse, letters: str) -> bool:
    if use.linear and use.linear.kind != "convolution":
        return use.linear.kind == "transposed"
    is_a_point = all(size == 1 for size, letter in zip(form.expr.shape, letters, strict=True) if letter == "S")
    padding = form.lead.inventory.flow.semantics.padding(use.node)
    return padding == "stated" or (padding == "same" and not is_a_point)


def _with_steps_after(layer: Layer, before: Sequence[Step], after: Sequence[Step], letters: str) -> Iterator[Form]:
    with suppress(FormulaError):
        for count in range(len(after) + 1):
            if count:
                for term in after[count - 1].terms:
                    layer = layer.after(term, channel_axes(layer.kernel.shape, term.expr.elements, letters)[:1])
            if layer.is_folded:
                folded = [*before, *after[:count]]
                note = next((step.note for step in folded if step.is_norm), "folded with the arithmetic around it")
                yield layer.form(note, partial(_keeps_none, before, after[:count]))


def _keeps_none(before: Sequence[Step], after: Sequence[Step], target: Weight) -> bool:
    """Whether ACTUAL's graph has dropped all these steps. One that is folded in and still done is done twice."""
    for use in target.kernel_uses:
        if _has_factors(use):
            return False
        inventory = target.inventory
        kept_before, kept_after = steps_before(inventory, use), steps_after(inventory, use, past_scales=True)
        if kept_after and kept_after[0].only_shifts and use.linear and not any(map(use.node.input, use.linear.biases)):
            del kept_after[0]  # That is its bias.
        for folded, kept in ((before, kept_before), (after, kept_after)):
            if any(step.equals(other) for step in folded for other in kept):
                return False
    return True
