"""A weight that was cut along one axis: its parts are found by their values, one after another."""

from __future__ import annotations

import re
from typing import NamedTuple, cast

from mltool.compare.claims import Form
from mltool.compare.elements.ranges import is_uniform
from mltool.compare.placement.corners import ValueIndex, corners
from mltool.compare.planner import Planner
from mltool.formulas import moves
from mltool.weights.inventory import Weight

_HOLDS_QKV = re.compile(r"in_proj_|qkv|c_attn", re.IGNORECASE)
_FEWEST_ELEMENTS = 4  # Fewer agree by chance.


class _Part(NamedTuple):
    """A slice of a weight along one axis, and the tensor of ACTUAL that holds it."""

    extent: range
    form: Form
    target: Weight


def _part_of(weight: Weight, axis: int, extent: range) -> Form:
    third = weight.shape[axis] / 3
    role = None
    if _HOLDS_QKV.search(weight.name) and len(extent) == third and extent.start % third == 0:
        role = ("query", "key", "value")[extent.start // len(extent)]
    expr = moves.part(weight.stored, axis, extent)
    return Form(expr, weight, note=f"its {role or 'part'}", stated_axes=weight.axes, role=role)


def place_parts(planner: Planner, *, whole_only: bool) -> None:
    """Unless `whole_only`, some parts are enough. A gap then goes with the one leftover of its size, as a fault."""
    plan = planner.plan
    weights = [weight for weight in plan.unclaimed(plan.expected) if weight.is_distinctive]
    if not weights:
        return
    targets = [each for each in plan.open_targets() if each.is_distinctive and each.elements >= _FEWEST_ELEMENTS]
    if not targets:
        return
    index = ValueIndex(plan, planner.verifier.tolerance, targets, lambda target: target.elements, plan.unclaimed_uses)
    for weight in weights:
        with plan.recording_errors(weight):
            _place_along_some_axis(planner, index, weight, whole_only)


def _place_along_some_axis(planner: Planner, index: ValueIndex, weight: Weight, whole_only: bool) -> None:
    for axis, size in enumerate(weight.shape):
        if size <= 1:
            continue
        parts = _parts_along(planner, index, weight, axis)
        is_whole = sum(len(part.extent) for part in parts) == size
        if parts and (is_whole or not whole_only) and not is_uniform(weight.stored):
            for part in parts:
                planner.accept(part.form, part.target, "value")
            _fill_gaps(planner, weight, axis, parts)
            return


def _parts_along(planner: Planner, index: ValueIndex, weight: Weight, axis: int) -> list[_Part]:
    size = weight.shape[axis]
    # After a part that is not found, the search goes on at the next half, third or quarter, or after the first row.
    shares = {size * n // count for count in range(2, 5) if size % count == 0 for n in range(1, count)} | {1}
    parts = []
    start = 0
    while start < size:
        found = _part_from(planner, index, weight, axis, start)
        if found:
            parts.append(found)
            start = found.extent.stop
        else:
            start = min((each for each in shares if each > start), default=size)
    return parts


def _part_from(planner: Planner, index: ValueIndex, weight: Weight, axis: int, start: int) -> _Part | None:
    size = weight.shape[axis]
    first = corners(moves.part(weight.stored, axis, range(start, start + 1))).only_first()
    for elements in index:
        length, rest = divmod(cast(int, elements), weight.elements // size)
        if rest or length >= size or start + length > size:
            continue
        extent = range(start, start + length)
        form = _part_of(weight, axis, extent)
        for target in index.near(elements, first, form.expr, in_a_plain_layout=not form.kernel_uses):
            if planner.verifier.holds(form, target):
                return _Part(extent, form, target)
    return None


def _fill_gaps(planner: Planner, weight: Weight, axis: int, parts: list[_Part]) -> None:
    plan = planner.plan
    starts = [0, *(part.extent.stop for part in parts)]
    stops = [*(part.extent.start for part in parts), weight.shape[axis]]
    for gap in filter(None, map(range, starts, stops)):
        form = _part_of(weight, axis, gap)
        left = (target for target in plan.unclaimed(plan.actual) if target.elements == form.expr.elements)
        fitting = [target for target in left if target.is_parameter and planner.fits(form, target)]
        if len(fitting) == 1:
            planner.accept(form, fitting[0], "context")
