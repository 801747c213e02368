"""From two models to a plan. All constants take part, whichever of them the user selected."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from mltool.compare.options import Options
from mltool.compare.placement.by_name import place_by_name
from mltool.compare.plan import Plan
from mltool.compare.planner import Planner
from mltool.compare.verifier import Verifier
from mltool.support import progress
from mltool.weights.inventory import Inventory

if TYPE_CHECKING:
    from mltool.weights.norms import Epsilons


def planned(expected: Inventory, actual: Inventory, options: Options) -> Planner:
    """If its folded norms were given different epsilons, the plan is made anew with each, to choose among them."""
    place_by_map = map_rule(options)

    def with_epsilons(epsilons: Epsilons | None) -> Planner:
        plan = Plan(expected, actual, epsilons)
        planner = Planner(plan, Verifier(plan, options.tolerance))
        place_by_map(planner)
        place_by_name(planner, suspects_chance=options.allow_converted)
        if options.pair == "auto" and not _is_complete(plan):
            from mltool.compare.placement.order import place_the_rest

            _place_by_converter(planner)
            place_the_rest(planner)
        return planner

    planner = with_epsilons(None)
    used = dict.fromkeys(claim.form.norm.epsilon for claim in planner.plan.claims if claim.form.norm)
    candidates = [epsilon for epsilon in used if epsilon is not None]
    if len(candidates) < 2:
        return planner
    from mltool.compare.epsilons import chosen_epsilons
    from mltool.weights.norms import Epsilons

    with progress.unreported():
        planners = {epsilon: with_epsilons(Epsilons(epsilon)) for epsilon in candidates}
        chosen = chosen_epsilons(planners)
        if chosen.others:
            return with_epsilons(chosen)
        return planners[chosen.usual]


def map_rule(options: Options) -> Callable[[Planner], None]:
    if options.map is None:
        return lambda _: None
    from mltool.compare.maps import read_map

    return read_map(options.map).place


def _place_by_converter(planner: Planner) -> None:
    """A checkpoint against a GGUF file, in either order, is paired as llama.cpp's converter names its tensors."""
    sides = planner.plan.expected, planner.plan.actual
    for checkpoint, gguf in (sides, sides[::-1]):
        is_converted = gguf.model.format == "gguf" and isinstance(gguf.model.metadata.get("general.architecture"), str)
        if is_converted and checkpoint.model.format != "gguf" and not checkpoint.has_a_graph:
            from mltool.compare.llama_cpp.placement import place_converted

            place_converted(planner, checkpoint, gguf)


def _is_complete(plan: Plan) -> bool:
    """Every constant has kept its name and every op is still there, so nothing was folded or moved."""
    return not plan.unclaimed(plan.expected) and not plan.unclaimed(plan.actual) and plan.has_same_ops
