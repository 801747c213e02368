"""-exp(A_log) and exp(A_log): Mamba and the linear attentions store their rates of decay as logarithms."""

from __future__ import annotations

from collections.abc import Iterator

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas.arithmetic import Applied
from mltool.weights.inventory import Weight


def forms(plan: Plan) -> Iterator[Form]:
    for weight in plan.expected.weights:
        if weight.name.endswith("A_log") and not weight.uses and weight.stored.dtype.is_real:
            rate = Applied("exp", weight.stored)
            yield Form(Applied("-", rate), weight, note="its rates", allows_target=_multiplies, is_required=True)
            yield Form(rate, weight, note="its rates", allows_target=_is_negated, is_required=True)


def _multiplies(target: Weight) -> bool:
    return target.stated_part == "scale"


def _is_negated(target: Weight) -> bool:
    return bool(target.uses) and all(use.node.op.lower() == "neg" for use in target.uses)
