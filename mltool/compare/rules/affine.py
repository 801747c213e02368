"""(x * a + b) @ k * c + d = x @ (a * k * c) + (b @ k * c + d), for the steps that EXPECTED's graph has around a kernel.

A batch norm is such a step: (y - mean) * gamma / sqrt(variance + epsilon) + beta.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from mltool.compare.claims import Form, merged
from mltool.compare.plan import Plan
from mltool.compare.rules.layers import Layer, channel_axes
from mltool.formulas.expr import FormulaError
from mltool.weights.inventory import Weight
from mltool.weights.steps import Step, Term, steps_after, steps_before
from mltool.weights.uses import Use


def folds(plan: Plan, form: Form) -> list[Form]:
    uses = [use for use in form.kernel_uses if use.linear and use.linear.kind not in ("lookup", "recurrent")]
    return merged(fold for use in uses if not use.is_inner for fold in _at(form, use))


def _at(root: Form, use: Use) -> Iterator[Form]:
    inventory, form = root.lead.inventory, root.as_read
    before, after = steps_before(inventory, use.node), steps_after(inventory, use.node)
    axes = next((each.axes for each in form.kernel_uses if each.place == use.place), None)
    if axes is None or not use.linear or not (before or after):
        return
    own = [inventory.evaluator.at(use.node, position) for position in use.linear.biases if use.node.input(position)]
    if not all(own):
        return
    places = frozenset([use.place]) if root.places is None else root.places
    layer = Layer(form, form.expr, None, kernel_places=places)
    for bias in filter(None, own):
        layer = layer.after(Term.of("+", bias, inventory), ())
    letters = "".join(letter for letter, _ in axes)
    with suppress(FormulaError):
        for count in range(len(before) + 1):
            if count:
                layer = layer.before(before[count - 1], letters)
            yield from _with_steps_after(layer, before[:count], after, letters)


def _with_steps_after(layer: Layer, before: Sequence[Step], after: Sequence[Step], letters: str) -> Iterator[Form]:
    with suppress(FormulaError):
        for count in range(len(after) + 1):
            for term in after[count - 1].terms if count else ():
                layer = layer.after(term, channel_axes(layer.kernel.shape, term.expr.elements, letters)[:1])
            if layer.is_folded:
                folded = [*before, *after[:count]]
                note = next((step.note for step in folded if step.is_norm), "folded with the arithmetic around it")
                yield layer.form(note, partial(_keeps_none, before, after[:count]))


def _keeps_none(before: Sequence[Step], after: Sequence[Step], target: Weight) -> bool:
    """A step that is folded in and still done is done twice."""
    for use in target.kernel_uses:
        if use.node.setting("alpha") not in (None, 1) and any(step.is_one_factor for step in (*before, *after)):
            return False
        sides = (before, steps_before), (after, partial(steps_after, past_scales=True))
        for folded, steps_of in sides:
            kept = steps_of(target.inventory, use.node) if folded else ()
            # Its own bias is no step that was folded.
            if any(
                step.equals(other) and not (folded is after and step.only_shifts) for step in folded for other in kept
            ):
                return False
    return True
