"""Layer numbers are evidence, also where the words around them have changed."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence

from mltool.compare.audits import precedence
from mltool.compare.audits.neighbours import labels_around
from mltool.compare.audits.objections import Findings
from mltool.compare.claims import Claim
from mltool.compare.elements.ranges import is_uniform
from mltool.compare.planner import Planner
from mltool.model.semantics import Scope, scope_of
from mltool.weights import names


def _layers_around(claim: Claim) -> set[tuple[int, ...]]:
    return {names.layer_numbers(scope_of(label)) for label in labels_around(claim.target)} - {()}


def _numbers_in(scope: Scope) -> Scope:
    return tuple(word for word in scope if word.isdigit())


def _has_its_numbers(claim: Claim) -> bool:
    """`block.1.0` may become `stages.1.blocks.0`."""
    return _numbers_in(claim.form.scope) in {_numbers_in(scope_of(label)) for label in labels_around(claim.target)}


def possible_layers(claim: Claim) -> list[Hashable]:
    """The layers that ACTUAL may read it in, by their numbers. None stands for any layer."""
    own = names.layer_numbers(claim.form.scope)
    if not own:
        return [None]
    if _has_its_numbers(claim) or _layers_around(claim) == {own}:
        return [own]  # The names around its target confirm the layer.
    return [own, None]


def audit_numbers(claim: Claim, findings: Findings) -> None:
    """Layer 3 does not become layer 17."""
    own = names.layer_numbers(claim.form.scope)
    if not own or claim.placed_by not in ("value", "choice", "context") or not claim.form.is_kernel:
        return
    if claim.form.lead.is_table:
        return  # All layers may look up the first one's.
    found = _layers_around(claim)
    is_in_another = found and all(len(each) == len(own) and each != own for each in found)
    serves = {names.layer_numbers(scope_of(label)) for label in claim.form.labels}  # Layers may share a weight.
    if is_in_another and serves.isdisjoint(found) and not _has_its_numbers(claim) and not is_uniform(claim.form.expr):
        wanted, actual = (".".join(map(str, numbers)) for numbers in (own, min(found)))
        findings.fault(claim, "swapped", f"it belongs to layer {wanted}, but is in layer {actual}")


def audit_layer_order(planner: Planner, claims: Sequence[Claim], findings: Findings) -> None:
    """Layer 3's weight is not read after the same weight of layer 4."""
    series: dict[Hashable, list[Claim]] = defaultdict(list)
    for claim in claims:
        form, uses = claim.form, claim.target.uses
        is_read_once = len(uses) == 1 and not uses[0].is_inner
        # A graph of its own says better in which order EXPECTED runs its layers, and so do the names of ACTUAL's nodes.
        if is_read_once and not form.uses and claim not in findings.settled_by_name:
            series[names.without_numbers(form.lead.own_names[0]), form.role, form.expr.shape].append(claim)
    for members in series.values():
        for first, second in itertools.pairwise(precedence.in_flow_order(members)):
            is_reversed = _is_a_later_layer(first, second) and precedence.is_read_before(first, second)
            if is_reversed and not planner.are_alike(first, second):
                precedence.report_exchange(first, second, findings)


def _is_a_later_layer(claim: Claim, other: Claim) -> bool:
    """Only after a word such as `layers`: other lists of modules may well be run backwards."""
    scope = claim.form.scope
    at = precedence.first_difference(scope, other.form.scope)
    if not at or not names.layer_numbers(scope[at - 1 : at + 1]):
        return False
    return precedence.is_named_before(other.form.scope, scope)
