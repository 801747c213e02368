"""Tensors of one shape that no name settles could be in each other's places, unless the flow tells them apart."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeAlias

from mltool.compare.audits import precedence
from mltool.compare.audits.attention_roles import confirmed_role
from mltool.compare.audits.layer_numbers import possible_layers
from mltool.compare.audits.objections import Findings
from mltool.compare.claims import Claim
from mltool.compare.planner import Planner
from mltool.compare.results import PLACED_BY_VALUE
from mltool.model.semantics import Scope, scope_of
from mltool.support.numbering import natural_key
from mltool.weights import names

_Neighbours: TypeAlias = tuple[Claim, Claim]  # In the order of ACTUAL's flow.

_UNCONFIRMED = "nothing shows that it is read in its own place"
_CALL_NUMBER = re.compile(r"_[0-9]+$")


def audit_the_unsettled(planner: Planner, claims: Sequence[Claim], findings: Findings) -> None:
    groups: dict[Hashable, list[Claim]] = defaultdict(list)
    for claim in (claim for claim in claims if claim not in findings.settled):
        if claim.placed_by == "copy" and not claim.form.lead.is_table and len(claim.form.uses) < 2:
            if not _is_called_again(planner, claim):
                findings.doubt(claim, "it is stored again, and nothing says that it is used twice")
        elif claim.target.uses:
            for key in _groups_of(claim, findings):
                groups[key].append(claim)
        elif claim.placed_by != "name":
            findings.doubt(claim, PLACED_BY_VALUE)
    # If each comes after its neighbour as it should, no two of a group can have been exchanged.
    chains = [list(itertools.pairwise(precedence.in_flow_order(members))) for members in groups.values()]
    pairs = list(dict.fromkeys(itertools.chain(*chains)))
    regular = _alike_in_several_layers(pairs) | {chain[-1] for chain in chains if _ends_outside_the_layers(chain)}
    for pair in pairs:
        _tell_apart(planner, *pair, pair in regular and all(map(_has_only_its_name, pair)), findings)


def _groups_of(claim: Claim, findings: Findings) -> list[Hashable]:
    """Two claims that share no group could not be exchanged without it being seen."""
    target = claim.target
    role = confirmed_role(claim, findings)
    modules: list[Hashable] = []
    if claim.form.scope:
        modules.append(claim.form.scope)
    if claim not in findings.in_their_modules or not modules:
        modules += possible_layers(claim)
    parts = frozenset(use.part for use in target.uses)
    return [(target.shape, parts, target.is_table, module, role) for module in modules]


def _is_called_again(planner: Planner, copy: Claim) -> bool:
    """TorchScript numbers the further calls of a module: `query`, `query_1`."""

    def modules(claim: Claim) -> set[Scope]:
        scopes = filter(None, map(scope_of, claim.target.site_labels))
        return {tuple(_CALL_NUMBER.sub("", word) for word in scope) for scope in scopes}

    return bool(modules(planner.plan.claims_on(copy.form.lead)[0]) & modules(copy))


def _has_only_its_name(claim: Claim) -> bool:
    """It was paired by its name, and EXPECTED has no graph to give an order."""
    return claim.placed_by == "name" and not claim.form.uses


def _layer_of(claim: Claim) -> tuple[int, ...]:
    return names.layer_numbers(claim.form.scope)


def _alike_in_several_layers(pairs: Sequence[_Neighbours]) -> set[_Neighbours]:
    """The pairs whose order is a habit of the model: `norm1` is before `norm2` in several layers, and never after."""
    patterns = {
        (first, second): tuple(names.without_numbers(each.form.lead.own_names[0]) for each in (first, second))
        for first, second in pairs
        if _layer_of(first) and _layer_of(first) == _layer_of(second)
    }
    counts = Counter(patterns.values())
    return {pair for pair, pattern in patterns.items() if counts[pattern] > 1 and not counts[pattern[::-1]]}


def _ends_outside_the_layers(chain: Sequence[_Neighbours]) -> bool:
    """As with the final norm: it is the only one without a layer, and it comes last."""
    return len(chain) > 1 and all(_layer_of(first) for first, _ in chain) and not _layer_of(chain[-1][1])


def _tell_apart(planner: Planner, first: Claim, second: Claim, is_regular: bool, findings: Findings) -> None:
    """Doubts both, unless something shows that they were not exchanged. If they clearly were, both fail."""
    is_read_once = all(len(uses) == 1 for each in (first, second) for uses in (each.form.uses, each.target.uses))
    if first.target is second.target or (is_read_once and _are_inputs_of_one_node_as_before(first, second)):
        return
    if not first.form.uses and (_is_the_class_token_before(first, second) or _is_the_class_token_before(second, first)):
        return
    is_ordered = precedence.is_read_before(first, second)
    if is_ordered and (is_regular or precedence.should_come_before(first, second)):
        return
    if planner.are_alike(first, second):
        return
    if is_ordered and is_read_once and precedence.should_come_before(second, first):
        precedence.report_exchange(first, second, findings)
    for claim in (first, second):
        if claim.placed_by == "name":
            findings.doubt(claim, _UNCONFIRMED)
        else:
            findings.doubt(claim, PLACED_BY_VALUE)


def _is_the_class_token_before(token: Claim, other: Claim) -> bool:
    """It comes first where the tokens are joined, perhaps after each was repeated for the batch."""
    words = [names.last_word(each.form.lead.own_names[0]) for each in (token, other)]
    if words[0] != "cls_token" or not words[1].endswith(("_token", "_tokens")):
        return False
    readings = token.target.inventory.flow.readings
    positions = []  # For each of the two, the position at which each node reads it.
    for use in (token.target.uses[0], other.target.uses[0]):
        positions.append({each.node: each.position for each in readings.get(use.node, ())} | {use.node: use.position})
    return any(at < positions[1].get(node, -1) for node, at in positions[0].items())


def _are_inputs_of_one_node_as_before(first: Claim, second: Claim) -> bool:
    sides = (first.form.uses[0], second.form.uses[0]), (first.target.uses[0], second.target.uses[0])
    if any(one.node is not other.node for one, other in sides):
        return False
    before, after = ((one.node.op, one.position, other.position) for one, other in sides)
    return before == after


def audit_guessed_norms(planner: Planner, claims: Sequence[Claim], findings: Findings) -> None:
    """Where the values chose among the norms of a module, those must follow each other as their kernels do."""
    groups: dict[Hashable, dict[Claim, Scope]] = defaultdict(dict)
    for claim in claims:
        if (norm := claim.form.norm) and norm.rivals:
            groups[norm.rivals][claim] = norm.scope
    for norm_of in groups.values():
        if all(len(claim.target.uses) == 1 for claim in norm_of):
            ordered = precedence.in_flow_order(norm_of)
        else:
            ordered = sorted(norm_of, key=lambda claim: natural_key(claim.form.lead.name))
        for pair in itertools.pairwise(ordered):
            kernels = [claim.form.scope[:-1] for claim in pair]
            norms = [norm_of[claim] for claim in pair]
            each_has_its_own_module = kernels == [scope[:-1] for scope in norms] and kernels[0] != kernels[1]
            if not (each_has_its_own_module or precedence.is_named_before(*norms) or _are_equal(planner, *norms)):
                for claim in pair:
                    findings.doubt(claim, f"only the values say that {'.'.join(norm_of[claim])} is its norm")


def audit_epsilons(planner: Planner, claims: Sequence[Claim], findings: Findings) -> None:
    chosen = planner.plan.chosen_epsilons
    for claim in claims:
        if chosen and (norm := claim.form.norm) and norm.epsilon not in (None, chosen.usual):
            findings.doubt(claim, f"only the values say that its module has its own epsilon, {norm.epsilon:g}")


def _are_equal(planner: Planner, *scopes: Scope) -> bool:
    """Whether two norms have the same vectors, as they do before training."""
    first, second = (planner.plan.named_norms.within(scope)[0].vectors for scope in scopes)
    if first.keys() != second.keys():
        return False
    return all(planner.verifier.holds(planner.plain(first[part]), second[part]) for part in first)
