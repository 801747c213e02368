"""(k - mean) / sqrt(variance + epsilon), over each filter of a convolution, as BiT computes its kernels.

NFNet also multiplies each filter by gain * gamma / sqrt(its size), with a gamma that depends on its activation.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas.arithmetic import Applied, combine, total
from mltool.formulas.expr import Expr
from mltool.weights.inventory import Inventory, Weight

_EPSILONS = (1e-5, 1e-6, 1e-8)
_GAMMAS = (1.0, 1.7881293296813965, 1.7015043497085571, 1.7139588594436646)  # None, SiLU, GELU and ReLU.
_DOUBT = "only the values say that the model standardizes its kernels"


def folds(plan: Plan, form: Form) -> Iterator[Form]:
    kernel = form.lead
    is_a_convolution = len(kernel.shape) == 4 and math.prod(kernel.shape[1:]) > 1 and kernel.name.endswith(".weight")
    if not form.is_plain or form.uses or not is_a_convolution or not kernel.stored.dtype.is_inexact:
        return
    gain = _gain_of(kernel, plan.expected)
    if gain is None and _has_batch_norms(plan):
        return  # Standardizing is what models do in place of those.
    for epsilon in _EPSILONS:
        standard = _standardized(form.expr, epsilon)
        if gain is None:
            yield replace(form, expr=standard, note=f"standardized (epsilon {epsilon:g})", doubt=_DOUBT)
            continue
        for gamma in _GAMMAS:
            scale = combine("*", gain.stored, gamma / math.sqrt(math.prod(kernel.shape[1:])))
            note = f"standardized (epsilon {epsilon:g}, gamma {gamma:.4g})"
            yield replace(form, expr=combine("*", standard, scale), others=(gain,), note=note, doubt=_DOUBT)


def _gain_of(kernel: Weight, inventory: Inventory) -> Weight | None:
    gain = inventory.named(kernel.name.removesuffix("weight") + "gain")
    fits = gain and gain.shape == (kernel.shape[0], 1, 1, 1) and gain.stored.dtype.is_inexact
    return gain if fits else None


def _has_batch_norms(plan: Plan) -> bool:
    return any(norm.has_variance for norm in plan.named_norms.within(()))


def _standardized(kernel: Expr, epsilon: float) -> Expr:
    def mean(values: Expr) -> Expr:
        return combine("/", total(values, (1, 2, 3), keepdims=True), math.prod(kernel.shape[1:]))

    centred = combine("-", kernel, mean(kernel))
    return combine("/", centred, Applied("sqrt", combine("+", mean(combine("**", centred, 2)), epsilon)))
