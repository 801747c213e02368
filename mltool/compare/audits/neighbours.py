"""Where a tensor is read, as the names of its consumers and the other weights of its layer tell."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from mltool.compare.audits.objections import Findings
from mltool.compare.claims import Claim, Form
from mltool.compare.name_fit import LabelIndex, Match, parts_conflict
from mltool.compare.planner import Planner
from mltool.model.semantics import scope_of
from mltool.weights import names
from mltool.weights.inventory import Weight
from mltool.weights.uses import WeightUse

_NO_MATCH = Match(0, False)


def labels_around(target: Weight) -> Sequence[str]:
    """A tensor's own name says nothing of where a graph reads it. In a weights file it is all there is."""
    if target.uses:
        return target.site_labels
    return target.own_names


def _is_read_as_before(claim: Claim) -> bool:
    before, after = (
        {(use.node.name, use.node.op, use.position) for use in uses} for uses in (claim.form.uses, claim.target.uses)
    )
    return bool(before) and before == after


def audit_labels(planner: Planner, claims: Sequence[Claim], findings: Findings) -> None:
    """The names of a tensor's consumers should fit its own source best: `/fc1/Gemm` does not read `fc2.weight`."""
    findings.settled.update(claim for claim in claims if _is_read_as_before(claim) and planner.plan.shares_node_names)
    if len(findings.settled) == len(claims):
        return
    by_form: dict[Form, list[Claim]] = {}
    for claim in claims:
        by_form.setdefault(claim.form, []).append(claim)
    index = LabelIndex(planner.plan, by_form)
    targets = dict.fromkeys(claim.target for claim in claims)
    matches = {target: index.matches(target, labels_around(target)) for target in targets}

    def score(claim: Claim, target: Weight) -> int:
        return matches[target].get(claim.form, _NO_MATCH).score

    for claim in claims:
        target = claim.target
        own = score(claim, target)
        at_least_as_good = (form for form, match in matches[target].items() if match.score >= own)
        rivals = [by_form[form][0] for form in at_least_as_good if not parts_conflict(form, target)]
        rivals = [rival for rival in rivals if all(each.target is not target for each in by_form[rival.form])]
        if own and not rivals:
            findings.settled.add(claim)
        elif own and all(rival.form.scope == claim.form.scope for rival in rivals):
            findings.in_their_modules.add(claim)
        for rival in rivals:
            belongs_here = score(rival, target) > max(own, *(score(each, each.target) for each in by_form[rival.form]))
            if not belongs_here or not matches[target][rival.form].is_firm or planner.are_alike(claim, rival):
                continue
            reason = f"it is read where {rival.form.lead.own_names[0]} belongs"
            if score(claim, rival.target) > own:  # The names also fit the other way round.
                findings.fault(claim, "swapped", reason)
            else:
                findings.doubt(claim, f"the names say that {reason}")


def _layers_of(weight: Weight) -> set[Hashable]:
    """The ops whose kernel, bias or norm vector it is or, with no graph, its module."""
    if weight.uses:
        return set(weight.layers)
    if names.part_in_name(weight.own_names[0]):
        return {scope_of(weight.own_names[0])}
    return set()


def audit_layers(planner: Planner, claims: Sequence[Claim], findings: Findings) -> None:
    """A bias must be read with the kernel that it came with, and a norm's vectors with its scale."""
    plan = planner.plan
    for claim in claims:
        target, source = claim.target, claim.form.lead
        if not target.uses or target.stated_part == "scale" or target.kernel_uses:
            continue
        scales = (plan.actual.scale_at.get(node) for node in target.layers)
        # Leaders are the kernels and scales that ACTUAL reads it with. Fellows are those from its layer in EXPECTED.
        leaders = [each for scale in scales for each in plan.claims_on(scale)]
        own = _layers_of(source)
        fellows = [each for each in leaders if any(own & _layers_of(weight) for weight in each.form.weights)]
        if fellows:
            if len(leaders) == 1:
                if any(each.placed_by == "name" or each in findings.settled for each in (claim, *fellows)):
                    findings.settled.update(fellows)
                findings.settled.add(claim)  # It goes with its kernel, which has the doubt if there is one.
        elif leaders and claim.form.is_plain:
            _against_a_stranger(planner, claim, leaders[0], findings)


def _against_a_stranger(planner: Planner, claim: Claim, leader: Claim, findings: Findings) -> None:
    """A vector is read with another layer's kernel. That is a fault only if EXPECTED pairs each with something else."""
    expected = planner.plan.expected
    rightful = expected.bias_for(leader.form.lead)
    if claim.form.part == "bias" and (expected.scale_for(claim.form.lead) is None or rightful is None):
        return
    if claim.form.part not in ("bias", "mean", "variance") or not _layers_of(leader.form.lead):
        return
    if rightful and planner.verifier.holds(planner.plain(rightful), claim.target):
        return
    # Where the consumer's name bears one of the two out, the other is the stranger.
    stranger, other = claim, leader
    if claim in findings.settled and leader not in findings.settled:
        stranger, other = leader, claim
    findings.fault(stranger, "swapped", f"it is read together with {other.form.lead.own_names[0]}, of another layer")
    if other not in findings.settled:
        findings.doubt(other, f"it is read together with {stranger.form.lead.own_names[0]}, of another layer")


def audit_shared_weights(planner: Planner, claims: Sequence[Claim], findings: Findings) -> None:
    """One of several nodes that share a weight may have been given another. That shows if nodes kept their names."""
    if not any(len(claim.form.uses) > 1 for claim in claims) or not planner.plan.shares_node_names:
        return
    rightful = {_place_name(use): claim for claim in claims for use in claim.form.uses if use.node.name}
    for claim in claims:
        others = [(use, rightful.get(_place_name(use))) for use in claim.target.uses]
        # The names are trusted only if they bear out another of its uses.
        if not any(other is claim for _, other in others):
            continue
        for use, other in others:
            if other and other.target is not claim.target and not planner.are_alike(other, claim):
                reason = f"{use.node.name} reads it in place of {other.form.lead.own_names[0]}"
                findings.fault(claim, "swapped", reason)


def _place_name(use: WeightUse) -> Hashable:
    """What a use is called in both models. The operands of + and * may be exchanged, so their part stands for them."""
    kernel_position = 0
    if use.linear:
        kernel_position = use.position
    return use.node.name, use.node.op, use.part or use.position, kernel_position
