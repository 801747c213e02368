"""By context: the module of a form, found in the names of the nodes around a tensor of ACTUAL."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mltool.compare.claims import Evidence, Form
from mltool.compare.elements.ranges import is_filled_with
from mltool.compare.name_fit import LabelIndex, Match, parts_conflict
from mltool.compare.planner import Planner
from mltool.weights import names
from mltool.weights.inventory import Weight


class _Candidate(NamedTuple):
    """A form and a tensor of ACTUAL that a label ties together. Their values have not been compared yet."""

    form: Form
    target: Weight
    match: Match


def place_by_context(planner: Planner, forms: Sequence[Form]) -> None:
    """The best matches are settled first."""
    if not forms:
        return
    plan = planner.plan
    index = LabelIndex(plan, forms)
    by_score = defaultdict(list)
    position = {form: at for at, form in enumerate(forms)}
    for target in plan.open_targets():
        labels = [label for label in target.labels if label != target.name or not names.is_numbered_anew(label)]
        for form, match in index.matches(target, labels).items():
            if not parts_conflict(form, target) and form.allows_target(target):
                by_score[match.score].append(_Candidate(form, target, match))
    for score in sorted(by_score, reverse=True):
        _settle(planner, sorted(by_score[score], key=lambda each: position[each.form]))


def _still_open(planner: Planner, candidates: Sequence[_Candidate]) -> list[_Candidate]:
    return [each for each in candidates if planner.plan.is_open(each.form) and planner.plan.unclaimed_uses(each.target)]


def _sole(candidates: Sequence[_Candidate]) -> set[_Candidate]:
    """Those where the form and the target are each other's only choice."""
    targets: dict[Weight, set[Weight]] = defaultdict(set)
    leads: dict[Weight, set[Weight]] = defaultdict(set)
    for form, target, _ in candidates:
        targets[form.lead].add(target)
        leads[target].add(form.lead)
    return {each for each in candidates if len(targets[each.form.lead]) == len(leads[each.target]) == 1}


def _settle(planner: Planner, candidates: list[_Candidate]) -> None:
    """Of candidates with one score, those whose values agree are accepted. Any other needs firm evidence."""
    plan = planner.plan
    candidates = _still_open(planner, candidates)
    sole = _sole(candidates)
    # Targets without a claim go first. Else two equal weights could share one target, and leave its twin over.
    for each in sorted(candidates, key=lambda each: bool(plan.claims_on(each.target))):
        if _still_open(planner, [each]):
            evidence: Evidence = "context" if each in sole else "choice"
            planner.offer(each.form, each.target, evidence)
    failed = _from_present_modules(planner, _still_open(planner, candidates))
    sole = _sole(failed)
    # A form that a rule made goes before the plain one, since it explains more of what the target should be.
    for each in sorted(failed, key=lambda each: each.form.is_plain):
        form, target, match = each
        is_alike = (form.part is not None and form.part == target.part) or (form.is_kernel and target.is_kernel)
        may_be_looked_up = form.lead.is_table and not target.is_table and form.expr.shape != target.shape
        is_alike = is_alike and not may_be_looked_up and bool(planner.verifier.arrangements(form, target))
        if each in sole and match.is_firm and is_alike and not plan.claims_on(target) and plan.is_open(form):
            _insist(planner, form, target)
        else:
            planner.hints.append((form, target))


def _insist(planner: Planner, form: Form, target: Weight) -> None:
    """The names point to a weight rather than to one of its forms, so the others get their turn first."""
    others = [each for each in planner.forms_of(form.lead) if each is not form and planner.plan.is_open(each)]
    # If the form is computed from several weights, its lead alone cannot stand for it. If it is computed from the lead
    # only, the plain weight may do, since a fused op may compute the rest.
    others = [each for each in others if not (each.is_plain and form.others)]
    if not any(planner.offer(each, target, "context") for each in others):
        planner.insist(form, target, "context")


def _from_present_modules(planner: Planner, candidates: list[_Candidate]) -> list[_Candidate]:
    """Where a label fits both `encoder.fc` and `decoder.fc`, keeps the one whose module other claims come from."""
    if not any(each.match.left_out for each in candidates):
        return candidates
    scopes = {claim.form.scope for claim in planner.plan.claims}
    present = {scope[:length] for scope in scopes for length in range(len(scope) + 1)}
    settled = {each.target for each in candidates if each.match.left_out in present}
    return [each for each in candidates if each.match.left_out in present or each.target not in settled]


def place_by_hints(planner: Planner) -> None:
    """Weak evidence is enough once both sides are left over, and nothing else proposes either."""
    plan = planner.plan
    hints = (_Candidate(form, target, Match(0, False)) for form, target in dict.fromkeys(planner.hints))
    left = [each for each in _still_open(planner, list(hints)) if each.target.is_parameter]
    left = [each for each in left if not plan.claims_on(each.target)]
    left = [each for each in left if planner.verifier.arrangements(each.form, each.target)]
    sole = _sole(left)
    for each in sorted(left, key=lambda each: each.form.is_plain):
        if each in sole and _still_open(planner, [each]) and not plan.claims_on(each.target):
            with plan.recording_errors(each.target):
                if not _is_a_default_of_another_kind(each):
                    planner.insist(each.form, each.target, "context")


def _is_a_default_of_another_kind(candidate: _Candidate) -> bool:
    """An exporter writes ones for a norm that has no scale. Those are not a faulty copy of some dropped weight."""
    form, target, _ = candidate
    return target.part == "scale" and form.part is None and is_filled_with(target.stored, 1)
