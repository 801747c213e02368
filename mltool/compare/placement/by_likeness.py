"""Near misses: a missing and an extra tensor that correlate with each other, and with no third, are a faulty pair."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict

from mltool.arrays.boxes import Shape, read_runs
from mltool.arrays.dequantization import dequantized
from mltool.arrays.widening import widened
from mltool.compare.arrangement.layouts import Layout, distinct, possible_layouts
from mltool.compare.plan import Plan
from mltool.compare.planner import Planner
from mltool.support.lazy import Array, np
from mltool.weights.inventory import Inventory, Weight

_SAMPLES = 256
_FEWEST_ELEMENTS = 16  # Fewer correlate by chance.
_LEAST_CORRELATION = 0.9
_MOST_PAIRS = 10**8  # Of two shapes. Past it they stay missing and extra.
_ROWS_AT_ONCE = 256
_MOST_LIKES = 8  # For one tensor. Two are already enough to rule it out.
_GOLDEN_RATIO = 0.6180339887498949  # Its fractional part.


def place_by_likeness(planner: Planner) -> None:
    plan = planner.plan
    expected = _by_shape(plan, plan.expected)
    if not expected:
        return
    actual = _by_shape(plan, plan.actual)
    likes: set[tuple[Weight, Weight]] = set()
    for count in expected.keys() & actual.keys():
        for (shape, lefts), (other_shape, rights) in itertools.product(expected[count].items(), actual[count].items()):
            if len(lefts) * len(rights) > _MOST_PAIRS:
                continue
            for layout in distinct(possible_layouts(shape, other_shape)):
                likes |= _alike(plan, lefts, rights, layout, count)
    seen = Counter(weight for pair in likes for weight in pair)
    partners = {left: right for left, right in likes if seen[left] == seen[right] == 1}
    for weight in filter(partners.__contains__, plan.expected.weights):
        planner.insist(planner.plain(weight), partners[weight], "value")


def _by_shape(plan: Plan, side: Inventory) -> dict[int, dict[Shape, list[Weight]]]:
    """The unclaimed parameters, by their number of elements and then by their shape."""
    groups: dict[int, dict[Shape, list[Weight]]] = defaultdict(lambda: defaultdict(list))
    for weight in plan.unclaimed(side):
        if weight.elements >= _FEWEST_ELEMENTS and weight not in plan.errors and weight.is_parameter:
            groups[weight.elements][weight.shape].append(weight)
    return groups


def _alike(
    plan: Plan, lefts: list[Weight], rights: list[Weight], layout: Layout, count: int
) -> set[tuple[Weight, Weight]]:
    positions = _sampled_positions(count)
    coordinates = np.unravel_index(positions, layout.expected)
    moved = np.ravel_multi_index([coordinates[axis] for axis in layout.order], layout.transposed_shape)
    left = np.array([_sample(plan, weight, positions) for weight in lefts])
    right = np.array([_sample(plan, weight, moved) for weight in rights])
    likes = set()
    for start in range(0, len(lefts), _ROWS_AT_ONCE):
        for row, alike in enumerate(left[start : start + _ROWS_AT_ONCE] @ right.T > _LEAST_CORRELATION, start):
            likes |= {(lefts[row], rights[column]) for column in np.flatnonzero(alike)[:_MOST_LIKES]}
    return likes


def _sampled_positions(count: int) -> Array:
    if count <= _SAMPLES:
        return np.arange(count)
    # Steps of the golden ratio spread over all rows and columns, whatever the shape.
    return np.unique((np.arange(_SAMPLES) * _GOLDEN_RATIO % 1 * count).astype(np.int64))


def _sample(plan: Plan, weight: Weight, positions: Array) -> Array:
    """The values at these positions, centred and of length 1; zeros if they do not vary."""
    values = np.zeros(len(positions))
    with plan.recording_errors(weight), np.errstate(all="ignore"):
        reals = dequantized(weight.constant, weight.stored.quantization)
        order = np.argsort(positions)
        reals.require_readable()
        values[order] = widened(read_runs(reals.storage, positions[order], 1), reals.dtype).real.reshape(-1)
        values[~np.isfinite(values)] = 0
        values -= values.mean()
        values /= np.linalg.norm(values)
    return np.nan_to_num(values, posinf=0, neginf=0).astype(np.float32)
