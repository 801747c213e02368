"""1 / c and -c: a division by a constant became a multiplication, or a subtraction an addition."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas.arithmetic import Applied, combine
from mltool.model.semantics import Arithmetic, Part
from mltool.weights.uses import WeightUse, agreed


def folds(plan: Plan, form: Form) -> Iterator[Form]:
    symbol = agreed(map(_symbol_before, form.uses))
    if symbol not in ("/", "-") or not form.lead.stored.dtype.is_real:
        return
    part: Part
    if symbol == "/":
        part = "scale"
        expr = combine("/", 1, form.expr)
    else:
        part = "bias"
        expr = Applied("-", form.expr)
    yield replace(
        form, expr=expr, note="its inverse", stated_part=part, allows_target=lambda target: target.stated_part == part
    )


def _symbol_before(use: WeightUse) -> str | None:
    """The `/` of `x / c`, where the constant is the right operand."""
    behaviour = use.behaviour
    if isinstance(behaviour, Arithmetic) and use.position == behaviour.operands[1]:
        return behaviour.symbol
    return None
