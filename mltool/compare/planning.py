"""From two models to a plan. A selection has no say in it."""

from __future__ import annotations

from collections.abc import Callable

from mltool import progress
from mltool.compare.options import Options
from mltool.compare.placement.by_name import place_by_name
from mltool.compare.plan import Plan
from mltool.compare.planner import Planner
from mltool.compare.verifier import Verifier
from mltool.weights.inventory import Inventory


def planned(expected: Inventory, actual: Inventory, options: Options) -> Planner:
    mapped = map_rule(options)

    def with_epsilon(epsilon: float | None) -> Planner:
        plan = Plan(expected, actual, epsilon)
        planner = Planner(plan, Verifier(plan, options.tolerance))
        mapped(planner)
        place_by_name(planner, suspects_chance=options.allow_converted)
        if options.pair == "auto" and not _is_complete(plan):
            from mltool.compare.placement.order import place_the_rest

            _place_by_converter(planner)
            place_the_rest(planner)
        return planner

    planner = with_epsilon(None)
    # One epsilon serves all the norms of a model that states none: the one that explains the most.
    used = dict.fromkeys(claim.form.norm.epsilon for claim in planner.plan.claims if claim.form.norm)
    used.pop(None, None)
    if len(used) < 2:
        return planner
    with progress.unreported():
        return max(map(with_epsilon, used), key=_explained)


def map_rule(options: Options) -> Callable[[Planner], None]:
    if options.map is None:
        return lambda _: None
    from mltool.compare.maps import read_map

    return read_map(options.map).place


def _place_by_converter(planner: Planner) -> None:
    sides = planner.plan.expected, planner.plan.actual
    for checkpoint, gguf in (sides, sides[::-1]):
        is_converted = gguf.model.format == "gguf" and isinstance(gguf.model.metadata.get("general.architecture"), str)
        if is_converted and checkpoint.model.format != "gguf" and not checkpoint.has_a_graph:
            from mltool.compare.llama_cpp.placement import place_converted

            place_converted(planner, checkpoint, gguf)


def _is_complete(plan: Plan) -> bool:
    """Every constant has kept its name and every op is still there, so nothing was folded or moved."""
    return not plan.unclaimed(plan.expected) and not plan.unclaimed(plan.actual) and plan.has_same_ops


def _explained(planner: Planner) -> int:
    count = 0
    for claim in (claim for claim in planner.plan.claims if claim.form.norm):
        with planner.plan.reading(claim.form.lead):
            count += planner.verifier.holds(claim.form, claim.target)
    return count
