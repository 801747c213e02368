"""Scalars that a conversion may have dropped, such as the `* 0.125` after a query's projection.

One may rightly vanish into a fold or a fused op. One that did neither, and is not there in ACTUAL, is a doubt.
"""

from __future__ import annotations

from collections.abc import Sequence

from mltool.compare.audits.objections import Findings
from mltool.compare.claims import Claim
from mltool.compare.plan import Plan
from mltool.model.graph import Node
from mltool.model.semantics import Arithmetic, Linear
from mltool.weights.flow import Flow
from mltool.weights.steps import Step, steps_after, steps_before
from mltool.weights.uses import WeightUse


def audit_lost_numbers(plan: Plan, claims: Sequence[Claim], findings: Findings) -> None:
    accounted_for = {leaf.constant for claim in plan.claims for leaf in claim.form.expr.leaves()}
    for claim in claims:
        before, after = _foldable(claim.form.kernel_uses), _foldable(claim.target.kernel_uses)
        if not before or not after or any(_may_hide_a_number(plan.actual.flow, use) for use in after):
            continue
        lost = [
            step
            for use in before
            for step in (*steps_before(plan.expected, use), *steps_after(plan.expected, use))
            if _is_one_number(step) and accounted_for.isdisjoint(leaf.constant for leaf in step.terms[0].expr.leaves())
        ]
        if not lost:
            continue
        kept = [step for use in after for step in steps_before(plan.actual, use)]
        kept += [step for use in after for step in steps_after(plan.actual, use, past_scales=True)]
        # Two numbers in a row may have become one, so any step of the same kind may stand for it.
        for step in lost:
            if not any(_is_alike(step, other) for other in kept):
                term = step.terms[0]
                operation = f"{term.symbol} {term.expr.array().item():.6g}"
                findings.doubt(claim, f"EXPECTED has `{operation}` beside it, which was neither kept nor folded in")
                break


def _foldable(uses: Sequence[WeightUse]) -> list[WeightUse]:
    """The uses in linear ops into which a number can be folded."""
    return [use for use in uses if use.linear and use.linear.kind not in ("lookup", "recurrent") and not use.is_inner]


def _is_one_number(step: Step) -> bool:
    term = step.terms[0]
    return not step.is_norm and term.expr.elements == 1 and not term.weights


def _is_alike(step: Step, other: Step) -> bool:
    if other.is_norm:
        return False
    return other.terms[0].expr.elements == 1 and other.only_scales == step.only_scales


def _may_hide_a_number(flow: Flow, kernel: WeightUse) -> bool:
    """Whether the op, or one next to it, may have taken a number in as an attribute."""
    neighbours = [each.node for each in flow.readings.get(kernel.node, ())]
    sums = [node for node in neighbours if flow.behaviour(node) == Arithmetic("+")]  # That adds its bias.
    neighbours += [each.node for node in sums for each in flow.readings.get(node, ())]
    if kernel.linear and (data := kernel.node.input(kernel.linear.data)):
        neighbours.append(flow.origin(data).node)
    return any(_is_fused(flow, node) for node in (kernel.node, *neighbours))


def _is_fused(flow: Flow, node: Node) -> bool:
    behaviour = flow.behaviour(node)
    if isinstance(behaviour, Linear):
        return behaviour.alpha != 1
    return behaviour is None and node.kind == "op" and any(isinstance(each, float) for each in node.attributes.values())
