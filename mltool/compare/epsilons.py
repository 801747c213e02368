"""Which epsilon the batch norms have, in a model that states none.

If each norm could choose its own, one that was folded with a wrong epsilon would pass. So one serves them all. Only a
whole module may differ, as a backbone from another library does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from mltool.compare.planner import Planner
from mltool.model.semantics import Scope
from mltool.weights.norms import Epsilons

_FEWEST_NORMS = 2


def chosen_epsilons(planners: Mapping[float, Planner]) -> Epsilons:
    """`planners` has a plan for each epsilon, made as if all norms had that one."""
    explained = {epsilon: _explained_norms(planner) for epsilon, planner in planners.items()}
    usual = max(explained, key=lambda epsilon: len(explained[epsilon]))
    norms = {claim.form.norm.scope for claim in planners[usual].plan.claims if claim.form.norm}
    modules = _by_module(norms)
    others = {}
    for module, members in modules.items():
        fitting = [epsilon for epsilon in explained if members <= explained[epsilon]]
        if fitting and usual not in fitting:
            others[module] = fitting[0]
    # A module with a single norm may differ only if a larger module has the same epsilon.
    backed = {epsilon for module, epsilon in others.items() if len(modules[module]) >= _FEWEST_NORMS}
    return Epsilons(usual, {module: epsilon for module, epsilon in others.items() if epsilon in backed})


def _explained_norms(planner: Planner) -> set[Scope]:
    found = set()
    for claim in planner.plan.claims:
        if claim.form.norm:
            with planner.plan.recording_errors(claim.form.lead):
                if planner.verifier.holds(claim.form, claim.target):
                    found.add(claim.form.norm.scope)
    return found


def _by_module(norms: set[Scope]) -> dict[Scope, set[Scope]]:
    """By the outermost modules that do not hold them all."""
    depth = 1
    while len(norms) > 1 and len({norm[:depth] for norm in norms}) == 1:
        depth += 1
    modules = defaultdict(set)
    for norm in norms:
        modules[norm[:depth]].add(norm)
    return modules
