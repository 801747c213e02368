"""The order of the audits. Each knows what the earlier ones settled."""

from __future__ import annotations

from mltool.compare.audits import attention_roles, layer_numbers, lost_numbers, neighbours, rivals
from mltool.compare.audits.objections import Findings
from mltool.compare.audits.uses import audit_uses
from mltool.compare.claims import Claim
from mltool.compare.planner import Planner


def audit(planner: Planner) -> Findings:
    plan = planner.plan
    findings = Findings()
    # In a weights file a tensor's name is its place, so one that was paired by name needs no audit.
    claims = [claim for claim in plan.claims if claim.placed_by != "name" or claim.target.is_read is not None]
    claims = [claim for claim in claims if claim.form.lead.is_parameter and claim.target.holds_reals]
    for claim in claims:
        with plan.recording_errors(claim.form.lead):
            audit_uses(planner, claim, findings)
    claims = [claim for claim in claims if claim.placed_by != "map" and _is_readable(planner, claim)]
    neighbours.audit_labels(planner, claims, findings)
    findings.settled_by_name = frozenset(findings.settled)
    neighbours.audit_layers(planner, claims, findings)
    neighbours.audit_shared_weights(planner, claims, findings)
    for claim in claims:
        layer_numbers.audit_numbers(claim, findings)
        attention_roles.audit_named_role(claim, findings)
    layer_numbers.audit_layer_order(planner, claims, findings)
    rivals.audit_the_unsettled(planner, claims, findings)
    rivals.audit_guessed_norms(planner, claims, findings)
    rivals.audit_epsilons(planner, claims, findings)
    lost_numbers.audit_lost_numbers(plan, claims, findings)
    return findings


def _is_readable(planner: Planner, claim: Claim) -> bool:
    weights = (*claim.form.weights, claim.target)
    return not any(weight in planner.plan.errors or weight.fault or weight.constant.storage.fault for weight in weights)
