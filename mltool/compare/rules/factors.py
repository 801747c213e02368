"""(x * g) * c = x * (g * c): two multiplications by constants became one, with no kernel to take them in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas.arithmetic import combine
from mltool.formulas.expr import Number
from mltool.model.semantics import Arithmetic
from mltool.weights.inventory import Weight
from mltool.weights.steps import Step, Term, steps_after

_T5_MODELS = ("t5", "mt5", "umt5", "longt5", "switch_transformers")
_T5_LAST_NORM = "decoder.final_layer_norm.weight"


def folds(plan: Plan, form: Form) -> Iterator[Form]:
    if not form.is_plain or form.is_kernel or form.expr.elements < 2 or not form.lead.stored.dtype.is_real:
        return
    steps = _in_the_graph(form) if form.uses else _of_a_tied_head(plan, form)
    expr = form.expr
    for count, step in enumerate(steps, 1):
        expr = combine(step.terms[0].symbol, expr, step.terms[0].expr)
        note = "folded with the factor after it"
        yield replace(form, expr=expr, note=note, allows_target=partial(_keeps_none, steps[:count]))


def _in_the_graph(form: Form) -> list[Step]:
    """The single numbers that EXPECTED multiplies or divides by next."""
    use, *others = form.uses
    if others or not isinstance(use.behaviour, Arithmetic) or use.part != "scale":
        return []
    factors = []
    for step in steps_after(form.lead.inventory, use):
        term = step.terms[0]
        if not step.is_one_factor or term.weights or len(term.expr.shape) > len(form.expr.shape):
            break
        factors.append(step)
    return factors


def _of_a_tied_head(plan: Plan, form: Form) -> list[Step]:
    """T5 divides by the root of its width before an output layer that is tied to the embedding."""
    metadata = plan.expected.model.metadata
    if metadata.get("config.model_type") not in _T5_MODELS or not form.lead.name.endswith(_T5_LAST_NORM):
        return []
    is_tied = metadata.get("config.tie_word_embeddings", True)
    if not metadata.get("config.scale_decoder_outputs", is_tied):
        return []
    return [Step((Term("*", Number(form.expr.elements**-0.5), ()),))]


def _keeps_none(folded: Sequence[Step], target: Weight) -> bool:
    """A factor that is folded in and still applied is applied twice."""
    if target.stated_part != "scale":
        return False
    kept = [step for use in target.uses for step in steps_after(target.inventory, use)]
    return not any(step.equals(other) for step in folded for other in kept)
