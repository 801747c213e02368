"""(k - mean) / sqrt(variance + epsilon), over each filter of a convolution, as BiT computes its kernels.

NFNet also multiplies each filter by gain * gamma / sqrt(its size), with a gamma that depends on its activation. An
exporter may store just that factor, and leave the rest to a batch norm.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas.arithmetic import combine, standardized
from mltool.formulas.expr import Expr
from mltool.weights.inventory import Inventory, Weight

_EPSILONS = (1e-5, 1e-6, 1e-8)
_GAMMAS = (1.0, 1.7881293296813965, 1.7015043497085571, 1.7139588594436646)  # None, SiLU, GELU and ReLU.
_DOUBT = "only the values say that the model standardizes its kernels"


def folds(plan: Plan, form: Form) -> Iterator[Form]:
    if not form.is_plain or form.uses:
        return
    if form.lead.name.endswith(".gain"):
        yield from _of_a_gain(plan, form)
    else:
        yield from _of_a_kernel(plan, form)


def _is_a_convolution(kernel: Weight) -> bool:
    has_filters = len(kernel.shape) == 4 and math.prod(kernel.shape[1:]) > 1
    return has_filters and kernel.name.endswith(".weight") and kernel.stored.dtype.is_inexact


def _of_a_gain(plan: Plan, form: Form) -> Iterator[Form]:
    kernel = plan.expected.named(form.lead.name.removesuffix("gain") + "weight")
    if kernel and _is_a_convolution(kernel) and _gain_of(kernel, plan.expected):
        for gamma in _GAMMAS:
            expr = _scale(kernel, form.lead, gamma)
            note = f"scaled for its kernel (gamma {gamma:.4g})"
            yield replace(form, expr=expr, note=note, doubt=_DOUBT, allows_target=_scales_a_constant)


def _scales_a_constant(target: Weight) -> bool:
    return bool(target.uses) and all(use.is_inner and use.is_in_a_norm for use in target.uses)


def _scale(kernel: Weight, gain: Weight, gamma: float) -> Expr:
    return combine("*", gain.stored, gamma / math.sqrt(math.prod(kernel.shape[1:])))


def _of_a_kernel(plan: Plan, form: Form) -> Iterator[Form]:
    kernel = form.lead
    if not _is_a_convolution(kernel):
        return
    gain = _gain_of(kernel, plan.expected)
    if gain is None and _has_batch_norms(plan):
        return  # Standardizing is what models do in place of those.
    for epsilon in _EPSILONS:
        standard = standardized(form.expr, (1, 2, 3), epsilon)
        if gain is None:
            yield replace(form, expr=standard, note=f"standardized (epsilon {epsilon:g})", doubt=_DOUBT)
            continue
        for gamma in _GAMMAS:
            scale = _scale(kernel, gain, gamma)
            note = f"standardized (epsilon {epsilon:g}, gamma {gamma:.4g})"
            yield replace(form, expr=combine("*", standard, scale), others=(gain,), note=note, doubt=_DOUBT)


def _gain_of(kernel: Weight, inventory: Inventory) -> Weight | None:
    gain = inventory.named(kernel.name.removesuffix("weight") + "gain")
    if gain and gain.shape == (kernel.shape[0], 1, 1, 1) and gain.stored.dtype.is_inexact:
        return gain
    return None


def _has_batch_norms(plan: Plan) -> bool:
    return any(norm.has_variance for norm in plan.named_norms.within(()))
