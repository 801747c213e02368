"""What ACTUAL's graph does with a tensor."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.compare.audits.findings import Findings
from mltool.compare.claims import Claim
from mltool.compare.elements.ranges import is_filled_with, range_of
from mltool.compare.elements.rounding import MASKING, Rounding, code_range
from mltool.compare.plan import Plan
from mltool.model.graph import Node, Value
from mltool.model.semantics import Passthrough
from mltool.tensors.statistics import extremes
from mltool.weights import names
from mltool.weights.inventory import Weight


def audit_uses(plan: Plan, claim: Claim, findings: Findings) -> None:
    if _is_unread(plan, claim):
        findings.fault(claim, "unread", "nothing reads it")
    elif node := _op_without_its_bias(plan, claim):
        findings.fault(claim, "unread", f"{node.name} does not read it")
    elif reason := _in_another_part(plan, claim):
        findings.fault(claim, "swapped", reason)
    elif not _quantizers(claim.form.lead):
        for node in _quantizers(claim.target):
            _audit_quantizer(node, claim, findings)


def _is_unread(plan: Plan, claim: Claim) -> bool:
    if claim.target.is_read is not False or claim.form.lead.is_read is False:
        return False
    if any(other.target.is_read and other.form is claim.form for other in plan.claims_on(claim.form.lead)):
        return False  # A spare copy.
    return claim.form.is_kernel or not is_filled_with(claim.target.stored, claim.form.part == "scale")


def _op_without_its_bias(plan: Plan, claim: Claim) -> Node | None:
    """A bias that several ops share is still read when one of them has lost it."""
    kernel = plan.expected.scale_for(claim.form.lead) if claim.target.stated_part == "bias" else None
    if kernel is None or kernel.is_table or not set(kernel.layers) <= set(claim.form.lead.layers):
        return None  # EXPECTED itself may use the kernel without the bias.
    targets = [each.target for each in plan.claims_on(kernel) if len(plan.claims_on(each.target)) == 1]
    ops = (use.node for target in targets for use in target.uses if use.node in target.layers)
    node = next((node for node in ops if node not in plan.actual.biases), None)
    return node if node and not is_filled_with(claim.target.stored, 0) else None


def _in_another_part(plan: Plan, claim: Claim) -> str | None:
    form, found = claim.form, [use.part for use in claim.target.uses]
    if (
        not found
        or not found[0]
        or None in found
        or form.part in (None, *found)
        or form.is_kernel
        or form.lead.is_table
    ):
        return None
    if not form.uses and form.is_plain:
        # A lone `weight` may be anything. Beside a `bias`, it is a scale.
        parts = {names.part_in_name(word) for word in plan.expected.modules.get(form.scope, ())}
        if not {"scale", "bias"} <= parts:
            return None
    return f"it is a {form.part}, but is read as a {found[0]}"


def _quantizers(weight: Weight) -> list[Node]:
    flow = weight.inventory.flow
    passed = dict.fromkeys(node for use in weight.uses for node in use.via)
    return [node for node in passed if isinstance(step := flow.behaviour(node), Passthrough) and step.quantizes]


def _audit_quantizer(node: Node, claim: Claim, findings: Findings) -> None:
    """The stored floats are right, but the graph rounds them before it uses them."""
    scales, stored = Value(node, 0).quantization(), claim.target.stored
    dtype = scales.zero_point.dtype if scales and scales.zero_point else dtypes.UINT8
    if scales is None or dtype.kind != "int" or range_of(stored).largest >= MASKING:
        return
    step = extremes(scales.scale).absmax or 0.0
    if step / 2 > Rounding(stored, stored).coarsest_half_step(dtype) > 0:
        findings.fault(
            claim, "coarse", f"{node.name} quantizes it with a step of {step:.3g}, far coarser than it needs"
        )
    elif scales.scale.elements == 1:
        zero_point = scales.zero_point.read(0, 1).item() if scales.zero_point else 0
        lowest, highest = ((code - zero_point) * step for code in code_range(dtype))
        if range_of(stored).low < lowest - step or range_of(stored).high > highest + step:
            findings.fault(claim, "clipped", f"{node.name} clips it to the range from {lowest:.4g} to {highest:.4g}")
