"""query / sqrt(head size), for a kernel and its bias, where EXPECTED has no graph and config.json gives the size."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.compare.rules.folding import Layer
from mltool.formulas.expr import Number
from mltool.weights.inventory import Weight
from mltool.weights.names import role_in
from mltool.weights.steps import Term, steps_after

_HEADS = ("num_attention_heads", "encoder_attention_heads", "decoder_attention_heads", "num_heads", "n_head", "n_heads")
_DOUBT = "only the values say that attention's scale was folded in"


def folds(plan: Plan, form: Form) -> Iterator[Form]:
    if not form.is_plain or form.uses or len(form.expr.shape) != 2 or role_in(form.scope) != "query":
        return
    stated = plan.expected.settings_named(*_HEADS)
    outputs, bias = form.expr.shape[0], plan.expected.bias_for(form.lead)
    for heads in dict.fromkeys(each for each in stated if isinstance(each, int) and 0 < each < outputs):
        layer = Layer(form, form.expr, None)
        if bias:
            layer = layer.after(Term("+", bias.stored, (bias,)), ())
        layer = layer.after(Term("*", Number((outputs / heads) ** -0.5), ()), [()])
        yield replace(layer.form("scaled for attention", _is_not_scaled_again), doubt=_DOUBT)


def _is_not_scaled_again(target: Weight) -> bool:
    steps = (step for use in target.kernel_uses for step in steps_after(target.inventory, use, past_scales=True))
    return bool(target.kernel_uses) and not any(step.is_one_factor for step in steps)
