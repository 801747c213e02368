"""What ACTUAL's graph does with a tensor."""

from __future__ import annotations

from mltool.compare.audits.objections import Findings
from mltool.compare.audits.quantizers import audit_quantizers
from mltool.compare.claims import Claim
from mltool.compare.elements.ranges import every_value, is_filled_with
from mltool.compare.plan import Plan
from mltool.compare.planner import Planner
from mltool.model.graph import Node
from mltool.model.semantics import TO_INTEGERS, Arithmetic
from mltool.weights import names
from mltool.weights.recurrent import read_as
from mltool.weights.steps import axes_after_the_long_one
from mltool.weights.uses import LayerOp, WeightUse, agreed

_VERBS = {"+": "adds", "-": "subtracts", "*": "multiplies by", "/": "divides by"}


def audit_uses(planner: Planner, claim: Claim, findings: Findings) -> None:
    plan = planner.plan
    if _is_unread(plan, claim):
        findings.fault(claim, "unread", "nothing reads it")
    elif claim.placed_by == "map":
        return  # The user has said what it is.
    elif layer := _op_without_its_bias(plan, claim):
        findings.fault(claim, "unread", f"{layer.name} does not read it")
    elif reason := _in_another_part(plan, claim):
        findings.fault(claim, "swapped", reason)
    elif reason := _not_inverted(claim):
        findings.fault(claim, "unconverted", reason)
    elif _lost_its_function(planner, claim):
        findings.fault(claim, "unconverted", "it is stored as it was, but the graph no longer computes with it first")
    elif _is_another_input(claim):
        findings.fault(claim, "swapped", f"{claim.target.uses[0].node.name} reads it as another of its inputs")
    elif planner.lacks_its_bias(claim):
        findings.fault(claim, "unconverted", "a shift was folded away, but no bias holds it")
    elif node := _cast_to_integers(claim):
        findings.fault(claim, "coarse", f"{node.name} rounds it to integers")
    elif _broadcasts_otherwise(plan, claim):
        findings.fault(claim, "shape", "its new shape spreads it along another axis")
    else:
        audit_quantizers(claim, findings)


def _is_unread(plan: Plan, claim: Claim) -> bool:
    if claim.target.is_read is not False or claim.form.lead.is_read is False:
        return False
    if any(other.target.is_read and other.form is claim.form for other in plan.claims_on(claim.form.lead)):
        return False  # A spare copy.
    if claim.form.is_kernel:
        return True
    neutral = 1 if claim.form.part == "scale" else 0  # A scale of ones or a bias of zeros need not be read.
    return not is_filled_with(claim.target.stored, neutral)


def _op_without_its_bias(plan: Plan, claim: Claim) -> LayerOp | None:
    """A bias that several ops share is still read when one of them has lost it."""
    if claim.target.stated_part != "bias":
        return None
    kernel = plan.expected.scale_for(claim.form.lead)
    if kernel is None or kernel.is_table or not set(kernel.layers) <= set(claim.form.lead.layers):
        return None  # EXPECTED itself may use the kernel without the bias.
    targets = [each.target for each in plan.claims_on(kernel) if len(plan.claims_on(each.target)) == 1]
    ops = [node for target in targets for node in target.layers]
    if not set(ops) & set(claim.target.layers):
        return None  # The bias is added in a way that is not followed.
    node = next((node for node in ops if node not in plan.actual.biases), None)
    if node and not is_filled_with(claim.target.stored, 0):
        return node
    return None


def _in_another_part(plan: Plan, claim: Claim) -> str | None:
    """The reason, if a vector is read as another part of its layer, as a scale may be read as a bias."""
    form = claim.form
    found = [use.part for use in claim.target.uses]
    if not found or None in found:
        return None  # Not every consumer says what it takes it for.
    if form.part in (None, *found) or form.is_kernel or form.lead.is_table:
        return None
    if not form.uses and form.is_plain:
        # A lone `weight` may be anything. Beside a `bias`, it is a scale.
        module = plan.expected.modules.get(form.scope, {})
        if not {"scale", "bias"} <= set(map(names.part_in_name, module)):
            return None
        # A block may call the scales of its two branches gamma and beta. They have more axes than a norm's vectors.
        gammas = [each.target for each in plan.claims_on(module.get("gamma"))]
        if len(form.lead.shape) > 1 and gammas and all(each.stated_part == found[0] == "scale" for each in gammas):
            return None
    return f"it is a {form.part}, but is read as a {found[0]}"


def _operation(use: WeightUse) -> str | None:
    """The symbol in `x + w`, `x - w`, `x * w` or `x / w`. None for any other use, such as `w - x`."""
    if not isinstance(use.behaviour, Arithmetic) or use.is_inner:
        return None
    if use.behaviour.symbol in "+*" or use.position == use.behaviour.operands[1]:
        return use.behaviour.symbol
    return None


def _not_inverted(claim: Claim) -> str | None:
    """The reason, if `x / w` became `x * w` or the like, while w stayed as it was."""
    before, after = (agreed(map(_operation, uses)) for uses in (claim.form.uses, claim.target.uses))
    if claim.form.expr.is_computed and claim.form.stated_part:
        return None
    if {before, after} == {"*", "/"}:
        own_inverse = 1
    elif {before, after} == {"+", "-"}:
        own_inverse = 0
    else:
        return None
    if is_filled_with(claim.target.stored, own_inverse):
        return None
    return f"it is stored as it was, but the graph now {_VERBS[str(after)]} it"


def _lost_its_function(planner: Planner, claim: Claim) -> bool:
    """EXPECTED reads f(w) where ACTUAL reads w. Only a fused op may have taken f in."""
    lead, uses = claim.form.lead, claim.target.uses
    if not claim.form.is_plain or not uses or not lead.uses or not all(use.is_inner for use in lead.uses):
        return False
    results = planner.computed_from(lead)
    if len(results) != 1 or results[0].others or not results[0].expr.is_computed:
        return False
    before, after = (set(map(_kind_of_use, each)) for each in (results[0].uses, uses))
    if before != after or after == {None}:
        return False
    return not planner.verifier.holds(results[0], claim.target)


def _kind_of_use(use: WeightUse) -> str | None:
    if symbol := _operation(use):
        return symbol
    if use.linear and not use.is_inner:
        return "kernel"
    return None


def _is_another_input(claim: Claim) -> bool:
    """A recurrent op's kernels for the input and for the state may have one shape, and so may be exchanged."""
    if claim.form.role:
        return False  # Its rule has seen to it that the target is read as that.
    before, after = (
        {(read.role, read.direction or 0) for read in read_as(uses)} for uses in (claim.form.uses, claim.target.uses)
    )
    return bool(before and after and before != after)


def _cast_to_integers(claim: Claim) -> Node | None:
    before, after = (
        [node for use in weight.uses for node in use.via if weight.inventory.flow.behaviour(node) == TO_INTEGERS]
        for weight in (claim.form.lead, claim.target)
    )
    if before or not after or every_value(claim.target.stored, lambda values: values % 1 == 0):
        return None
    return after[0]


def _broadcasts_otherwise(plan: Plan, claim: Claim) -> bool:
    """Such as [C, 1, 1] that became [C]. That is right where NCHW became NHWC, but then the ops have changed too."""
    form, target = claim.form, claim.target
    if not plan.has_same_ops or not form.is_plain or form.lead.long_axes != 1 or target.long_axes != 1:
        return False
    uses = (*form.uses, *target.uses)
    if not form.uses or not all(_operation(use) and use.order is not None for use in uses):
        return False
    return axes_after_the_long_one(form.expr.shape) != axes_after_the_long_one(target.shape)
