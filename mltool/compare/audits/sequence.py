"""Layer numbers and the order of the flow are evidence too. Often they are all that is left."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from mltool.compare.audits.findings import Findings
from mltool.compare.audits.neighbours import labels_around
from mltool.compare.claims import Claim
from mltool.compare.elements.ranges import is_uniform
from mltool.compare.planner import Planner
from mltool.model.graph import Node
from mltool.model.semantics import Scope, scope_of
from mltool.numbering import natural_key
from mltool.weights import names
from mltool.weights.attention import role_in_graph

BY_VALUE = "placed by value alone"
_FIRST_MODULES = {"stem", "embeddings", "patch_embed", "conv_stem"}  # They come before any numbered one.
_LAST_MODULES = {"head", "lm_head", "cls", "classifier", "pooler", "conv_head"}
_MOST_INNER_STEPS = 8
_QKV = ("query", "key", "value")
_CALL_NUMBER = re.compile(r"_[0-9]+$")
_UNCONFIRMED = "nothing shows that it is read in its own place"


def _site(claim: Claim) -> Node:
    """The first node that computes with it at run time."""
    flow, node = claim.target.inventory.flow, claim.target.uses[0].node
    for _ in range(_MOST_INNER_STEPS):
        if node in flow.constant_valued and (readers := flow.readings.get(node)):
            node = readers[0].node
    return node


def _in_flow_order(claims: Sequence[Claim]) -> list[Claim]:
    return sorted(claims, key=lambda claim: claim.target.inventory.flow.order[_site(claim)])


def _is_read_before(first: Claim, second: Claim) -> bool:
    return first.target.inventory.flow.precedes(_site(first), _site(second))


def audit_numbers(claim: Claim, findings: Findings) -> None:
    """Layer 3 does not become layer 17."""
    own = names.layer_numbers(claim.form.scope)
    if not own or claim.placed_by not in ("value", "choice", "context") or not claim.form.is_kernel:
        return
    found = _layers_around(claim)
    if _has_its_numbers(claim):
        return
    if found and all(len(each) == len(own) and each != own for each in found) and not is_uniform(claim.form.expr):
        findings.fault(claim, "swapped", f"it belongs to layer {_dotted(own)}, but is in layer {_dotted(min(found))}")


def audit_role(claim: Claim, findings: Findings) -> None:
    """`q_proj` may become `query`, and then says which it is. It does not become `key`."""
    role = _role_of(claim) if claim.placed_by in ("value", "choice") and claim not in findings.settled else None
    scopes = {scope_of(label) for label in labels_around(claim.target)} if role in _QKV else set()
    found = {names.role_in(scope) for scope in scopes}.intersection(_QKV)
    if found and role not in found and not is_uniform(claim.form.expr):
        findings.fault(claim, "swapped", f"it is attention's {role}, but is named as its {min(map(str, found))}")


def _layers_around(claim: Claim) -> set[tuple[int, ...]]:
    return {names.layer_numbers(scope_of(label)) for label in labels_around(claim.target)} - {()}


def _numbers_in(scope: Scope) -> Scope:
    return tuple(word for word in scope if word.isdigit())


def _has_its_numbers(claim: Claim) -> bool:
    """`block.1.0` may become `stages.1.blocks.0`."""
    return _numbers_in(claim.form.scope) in {_numbers_in(scope_of(label)) for label in labels_around(claim.target)}


def _confirmed_layer(claim: Claim) -> Hashable:
    """Modules may have been renamed, and still have their numbers."""
    own = names.layer_numbers(claim.form.scope)
    if own and _has_its_numbers(claim):
        return _numbers_in(claim.form.scope)
    return own if _layers_around(claim) == {own} else None


def _dotted(numbers: Sequence[int]) -> str:
    return ".".join(map(str, numbers))


def audit_layer_order(planner: Planner, claims: Sequence[Claim], findings: Findings) -> None:
    """Layer 3's weight is not read after the same weight of layer 4."""
    series: dict[Hashable, list[Claim]] = defaultdict(list)
    for claim in claims:
        scope = claim.form.scope
        is_read_once = len(claim.target.uses) == 1 and not claim.target.uses[0].is_inner
        if (
            is_read_once
            and not claim.form.uses
            and claim not in findings.settled_by_name
            and names.layer_numbers(scope)
        ):
            series[_pattern_of(claim), claim.form.role, claim.form.expr.shape].append(claim)
    for members in series.values():
        for first, second in itertools.pairwise(_in_flow_order(members)):
            is_reversed = _numbered_order(second.form.scope, first.form.scope, layers_only=True)
            if is_reversed and _is_read_before(first, second) and not planner.are_alike(first, second):
                _exchanged(first, second, findings)


def _exchanged(first: Claim, second: Claim, findings: Findings) -> None:
    findings.fault(first, "swapped", f"it is read before {second.form.lead.own_names[0]}, which should come first")
    findings.fault(second, "swapped", f"it is read after {first.form.lead.own_names[0]}, which should come later")


def _numbered_order(early: Scope, late: Scope, *, layers_only: bool = False) -> bool:
    """Whether the first words in which they differ are numbers, or the same word numbered, that ascend."""
    at = next((at for at, words in enumerate(zip(early, late, strict=False)) if words[0] != words[1]), None)
    if at is None or (layers_only and not names.layer_numbers(early[max(0, at - 1) : at + 1])):
        return False
    if (early[at], late[at]) == ("encoder", "decoder"):
        return True
    if early[at] in _FIRST_MODULES or late[at] in _LAST_MODULES:
        return any(word.isdigit() for word in (late if early[at] in _FIRST_MODULES else early)[at:])
    first, second = (natural_key(scope[at])[0] for scope in (early, late))
    return len(first) == len(second) > 1 and first[::2] == second[::2] and first[1] < second[1]  # type: ignore[operator]


def _should_come_before(first: Claim, second: Claim) -> bool:
    before, after = first.form.uses, second.form.uses
    if before and after:
        return first.form.lead.inventory.flow.precedes(before[0].node, after[0].node)
    early, late = ((*each.form.scope, names.last_word(each.form.lead.own_names[0])) for each in (first, second))
    return _numbered_order(early, late)


def _role_of(claim: Claim) -> str | None:
    """Query, key, value, gate or up, as EXPECTED has it."""
    form = claim.form
    if form.role or not form.is_plain:
        return form.role
    return role_in_graph(form.lead) if form.uses else names.role_in(form.scope)


def audit_the_unsettled(planner: Planner, claims: Sequence[Claim], findings: Findings) -> None:
    """Tensors of one shape that no name settles could be in each other's places, unless the flow tells them apart."""
    groups: dict[Hashable, list[Claim]] = defaultdict(list)
    for claim in (claim for claim in claims if claim not in findings.settled):
        target = claim.target
        if claim.placed_by == "copy" and not claim.form.lead.is_table and len(claim.form.uses) < 2:
            if not _is_called_again(planner, claim):
                findings.doubt(claim, "it is stored again, and nothing says that it is used twice")
        elif target.uses:
            module = claim.form.scope if claim in findings.in_their_modules else _confirmed_layer(claim)
            parts = frozenset(use.part for use in target.uses)
            groups[target.shape, parts, target.is_table, module, _confirmed_role(claim, findings)].append(claim)
        elif claim.placed_by != "name":
            findings.doubt(claim, BY_VALUE)
    for members in groups.values():
        pairs = list(itertools.pairwise(_in_flow_order(members)))
        regular = _regular_pairs(pairs)
        for first, second in pairs:
            _tell_apart(planner, first, second, (first, second) in regular, findings)


def _is_called_again(planner: Planner, copy: Claim) -> bool:
    """TorchScript numbers the further calls of a module: `query`, `query_1`."""
    first = planner.plan.claims_on(copy.form.lead)[0]
    before, after = (
        {tuple(_CALL_NUMBER.sub("", word) for word in scope_of(label)) for label in each.target.site_labels} - {()}
        for each in (first, copy)
    )
    return bool(before & after)


def _pattern_of(claim: Claim) -> Scope:
    return tuple("" if word.isdigit() else word for word in names.words_of(claim.form.lead.own_names[0]))


def _regular_pairs(pairs: Sequence[tuple[Claim, Claim]]) -> set[tuple[Claim, Claim]]:
    """Of tensors that kept their names: those that follow each other in every layer, and one outside the layers."""
    named = [pair for pair in pairs if all(claim.placed_by == "name" and not claim.form.uses for claim in pair)]
    numbers = {claim: names.layer_numbers(claim.form.scope) for pair in named for claim in pair}
    within = [pair for pair in named if numbers[pair[0]] == numbers[pair[1]] != ()]
    counts = Counter(tuple(map(_pattern_of, pair)) for pair in within)
    regular = {pair for pair in within if counts[key := tuple(map(_pattern_of, pair))] > 1 and not counts[key[::-1]]}
    outside = [claim for claim, found in numbers.items() if not found]
    if len(outside) == 1 and len(pairs) > 1 and pairs[-1][1] is outside[0]:
        regular.add(pairs[-1])
    return regular


def _confirmed_role(claim: Claim, findings: Findings) -> str | None:
    role = _role_of(claim)
    if role not in (*_QKV, "gate", "up"):
        return role  # Its rule has seen to it that the target is read as that.
    found = role_in_graph(claim.target)
    if found and found != role and {found, role} <= set(_QKV):
        findings.fault(claim, "swapped", f"it is attention's {role}, but is read as its {found}")
    elif found and found != role:
        findings.doubt(claim, f"it is the {role}, but is read as the {found}")
    return role if found == role else None


def _are_inputs_of_one_node_as_before(first: Claim, second: Claim) -> bool:
    if any(len(uses) != 1 for each in (first, second) for uses in (each.form.uses, each.target.uses)):
        return False
    sides = (first.form.uses[0], second.form.uses[0]), (first.target.uses[0], second.target.uses[0])
    before, after = (
        (one.node.op, one.position, other.position) if one.node is other.node else None for one, other in sides
    )
    return before is not None and before == after


def _tell_apart(planner: Planner, first: Claim, second: Claim, is_regular: bool, findings: Findings) -> None:
    if first.target is second.target:
        return
    if _are_inputs_of_one_node_as_before(first, second):
        return
    is_ordered = _is_read_before(first, second)
    if (is_ordered and (is_regular or _should_come_before(first, second))) or planner.are_alike(first, second):
        return
    is_read_once = all(len(uses) == 1 for each in (first, second) for uses in (each.form.uses, each.target.uses))
    if is_ordered and is_read_once and _should_come_before(second, first):
        _exchanged(first, second, findings)
    for claim in (first, second):
        findings.doubt(claim, _UNCONFIRMED if claim.placed_by == "name" else BY_VALUE)


def audit_guessed_norms(planner: Planner, claims: Sequence[Claim], findings: Findings) -> None:
    """Where the values chose among the norms of a module, those must follow each other as their kernels do."""
    groups: dict[Hashable, list[tuple[Claim, Scope]]] = defaultdict(list)
    for claim in claims:
        norm = claim.form.norm
        if norm and norm.rivals:
            groups[norm.rivals].append((claim, norm.scope))
    for members in groups.values():
        norm_of = dict(members)
        if all(len(claim.target.uses) == 1 for claim in norm_of):
            ordered = _in_flow_order(list(norm_of))
        else:
            ordered = sorted(norm_of, key=lambda claim: natural_key(claim.form.lead.name))
        for first, second in itertools.pairwise(ordered):
            is_beside = all(norm_of[each][:-1] == each.form.scope[:-1] for each in (first, second))
            is_apart = is_beside and first.form.scope[:-1] != second.form.scope[:-1]
            if not is_apart and not _numbered_order(norm_of[first], norm_of[second]):
                for claim in (first, second):
                    findings.doubt(claim, f"only the values say that {'.'.join(norm_of[claim])} is its norm")
