"""Query, key and value, or gate and up, have one shape. Names and the graph after them tell them apart."""

from __future__ import annotations

from mltool.compare.audits.neighbours import labels_around
from mltool.compare.audits.objections import Findings
from mltool.compare.claims import Claim
from mltool.compare.elements.ranges import is_uniform
from mltool.model.semantics import scope_of
from mltool.weights import names
from mltool.weights.attention import role_in_graph

_OF_ATTENTION = {"query", "key", "value"}
_OF_GATED_LAYERS = {"gate", "up"}


def _expected_role(claim: Claim) -> str | None:
    form = claim.form
    if form.role or not form.is_plain:
        return form.role
    if form.uses:
        return role_in_graph(form.lead)
    word = names.last_word(form.lead.own_names[0])
    if word.endswith("_bias"):  # As in `attn.q_bias`, where the module does not tell.
        return names.role_in((word.removesuffix("_bias"),))
    return names.role_in(form.scope)


def audit_named_role(claim: Claim, findings: Findings) -> None:
    """`q_proj` may become `query`. It does not become `key`."""
    if claim.placed_by not in ("value", "choice") or claim in findings.settled:
        return
    role = _expected_role(claim)
    if role not in _OF_ATTENTION:
        return
    named = (names.role_in(scope_of(label)) for label in labels_around(claim.target))
    found = {each for each in named if each in _OF_ATTENTION}
    if found and role not in found and not is_uniform(claim.form.expr):
        findings.fault(claim, "swapped", f"it is attention's {role}, but is named as its {min(found)}")


def confirmed_role(claim: Claim, findings: Findings) -> str | None:
    """Its role, if ACTUAL's graph reads it so. Another role there is a finding."""
    role = _expected_role(claim)
    if role not in _OF_ATTENTION | _OF_GATED_LAYERS:
        return role  # Its rule has seen to it that the target is read as that.
    found = role_in_graph(claim.target)
    if found in (None, role):
        return found
    if {found, role} <= _OF_ATTENTION:
        findings.fault(claim, "swapped", f"it is attention's {role}, but is read as its {found}")
    else:
        findings.doubt(claim, f"it is the {role}, but is read as the {found}")
    return None
