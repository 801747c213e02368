"""Which of two tensors is read first in ACTUAL, and which should be."""

from __future__ import annotations

from collections.abc import Iterable

from mltool.compare.audits.objections import Findings
from mltool.compare.claims import Claim
from mltool.model.graph import Node
from mltool.model.semantics import Scope
from mltool.support.numbering import natural_key
from mltool.weights import names

_FIRST_MODULES = {"stem", "embeddings", "patch_embed", "conv_stem"}  # They come before any numbered one.
_LAST_MODULES = {"head", "lm_head", "cls", "classifier", "pooler", "conv_head"}
_ATTENTIONS = {"attn", "attention", "self_attn", "self_attention"}
_CROSS_ATTENTIONS = {"encoder_attn", "cross_attn", "crossattention", "multihead_attn"}
_FEED_FORWARDS = {"mlp", "ffn", "feed_forward", "intermediate", "output", "fc1", "fc2"}
_USUAL_ORDERS = (
    ({"encoder"}, {"decoder"}),
    (_ATTENTIONS, _CROSS_ATTENTIONS),
    (_ATTENTIONS | _CROSS_ATTENTIONS, _FEED_FORWARDS),
)
_MOST_INNER_STEPS = 8


def _site(claim: Claim) -> Node:
    """The first node that computes with it at run time."""
    flow = claim.target.inventory.flow
    node = claim.target.uses[0].node
    for _ in range(_MOST_INNER_STEPS):
        if node in flow.constant_valued and (readers := flow.readings.get(node)):
            node = readers[0].node
    return node


def in_flow_order(claims: Iterable[Claim]) -> list[Claim]:
    return sorted(claims, key=lambda claim: claim.target.inventory.flow.order[_site(claim)])


def is_read_before(first: Claim, second: Claim) -> bool:
    """In ACTUAL. Of two tensors on parallel branches, neither is read before the other."""
    return first.target.inventory.flow.precedes(_site(first), _site(second))


def should_come_before(first: Claim, second: Claim) -> bool:
    """As EXPECTED's graph shows or, if it has none, as the names suggest."""
    before, after = first.form.uses, second.form.uses
    if before and after:
        return first.form.lead.inventory.flow.precedes(before[0].node, after[0].node)
    if _is_a_tied_output_layer(first) or _is_a_tied_output_layer(second):
        return not _is_a_tied_output_layer(first)
    early, late = ((*each.form.scope, names.last_word(each.form.lead.own_names[0])) for each in (first, second))
    return is_named_before(early, late)


def _is_a_tied_output_layer(claim: Claim) -> bool:
    return claim.form.lead.is_table and not claim.target.is_table and bool(claim.target.kernel_uses)


def first_difference(one: Scope, other: Scope) -> int | None:
    return next((at for at, words in enumerate(zip(one, other, strict=False)) if words[0] != words[1]), None)


def is_named_before(early: Scope, late: Scope) -> bool:
    """By the first words in which they differ: `2` comes before `10`, `bn1` before `bn2`, and a stem before both."""
    at = first_difference(early, late)
    if at is None:
        return False
    if any(early[at] in before and late[at] in after for before, after in _USUAL_ORDERS):
        return True
    if early[at] in _FIRST_MODULES:
        return any(word.isdigit() for word in late[at:])
    if late[at] in _LAST_MODULES:
        return any(word.isdigit() for word in early[at:])
    first, second = (natural_key(scope[at]) for scope in (early, late))
    differ_only_in_numbers = first[0][::2] == second[0][::2]  # In a key, text and numbers alternate.
    return differ_only_in_numbers and first < second


def report_exchange(first: Claim, second: Claim, findings: Findings) -> None:
    findings.fault(first, "swapped", f"it is read before {second.form.lead.own_names[0]}, which should come first")
    findings.fault(second, "swapped", f"it is read after {first.form.lead.own_names[0]}, which should come later")
