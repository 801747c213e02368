"""The order of the steps. Names and consumers come before values, and kernels before what may be folded into them."""

from __future__ import annotations

from mltool.compare.placement.by_context import place_by_context, place_by_hints
from mltool.compare.placement.by_interpolation import place_interpolations
from mltool.compare.placement.by_learned_number import place_learned_numbers
from mltool.compare.placement.by_likeness import place_by_likeness
from mltool.compare.placement.by_lookup import place_lookups, place_repeats, place_spread_buckets
from mltool.compare.placement.by_parts import place_parts
from mltool.compare.placement.by_place import place_numbers
from mltool.compare.placement.by_prefix import place_by_prefix
from mltool.compare.placement.by_running_ahead import place_results
from mltool.compare.placement.by_sibling import place_biases_by_kernels, place_kernels_by_biases
from mltool.compare.placement.by_value import place_by_value, place_copies
from mltool.compare.planner import Planner


def place_the_rest(planner: Planner) -> None:
    """Everything after plain names."""
    plan = planner.plan
    place_by_prefix(planner)
    named = [claim for claim in plan.claims if claim.placed_by == "name" and claim.form.lead.is_parameter]
    for claim in sorted(named, key=lambda claim: not claim.form.is_kernel):
        planner.reconsider(claim)

    # Kernels, with what was folded into them.
    kernels = [form for form in planner.open_forms() if form.is_kernel]
    place_by_context(planner, kernels)
    place_kernels_by_biases(planner)
    place_by_value(planner, kernels)
    planner.settle_failures()
    place_biases_by_kernels(planner)

    # Whatever else is stored whole.
    place_by_context(planner, planner.open_forms())
    place_kernels_by_biases(planner)
    place_biases_by_kernels(planner)
    place_by_value(planner, planner.open_forms())
    if any(target.is_distinctive for target in plan.unclaimed(plan.actual)):
        place_copies(planner)

    # What an exporter cut up or computed ahead.
    place_parts(planner, whole_only=True)
    place_repeats(planner)
    place_spread_buckets(planner)
    place_lookups(planner)
    place_interpolations(planner)
    place_parts(planner, whole_only=False)
    place_results(planner)
    place_learned_numbers(planner)

    # Pairs whose values disagree, so that they are reported as different and not as missing and extra.
    place_by_hints(planner)
    place_by_likeness(planner)
    planner.settle_failures()
    place_biases_by_kernels(planner)
    planner.settle_failures()

    place_numbers(planner)  # It goes by where the placed weights are read.
