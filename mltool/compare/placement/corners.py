"""Finding tensors by a few numbers that survive any layout. They only propose: every element must then agree."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.compare.elements.ranges import range_of
from mltool.compare.elements.rounding import FLOAT16_FLOOR, FLOAT32_ERROR, LEAST_MASK
from mltool.compare.elements.tolerance import Tolerance
from mltool.compare.placement.patches import Patches
from mltool.compare.plan import Plan
from mltool.formulas.expr import Expr, Stored, dtype_of
from mltool.support.lazy import Array, np
from mltool.weights.inventory import Weight

_MOST_WITHOUT_RANGES = 2  # With more candidates than this, their minima and maxima are read to rule some out.
_MOST_WITHOUT_PATCHES = 4  # With more left than this, a patch of each is read too.
_ANY_SLACK = 1e300  # With it, every number fits.


class Corners(NamedTuple):
    """Two numbers of a tensor, and how far rounding may have moved each.

    The first and the last element stay in place under any transpose or reshape, and cost two small reads.
    """

    first: float
    last: float
    first_slack: float
    last_slack: float

    def may_equal(self, other: Corners | Array, tolerance: Tolerance) -> Array:
        """`other` may be four rows of many tensors' numbers."""
        first, last = (
            abs(self[at] - other[at]) <= _tolerated(self[at], self[at + 2] + other[at + 2], tolerance) for at in (0, 1)
        )
        return np.asarray(first & last)

    def only_first(self) -> Corners:
        return self._replace(last_slack=_ANY_SLACK)


def _tolerated(value: float, slack: float | Array, tolerance: Tolerance) -> float | Array:
    relative = tolerance.rtol + 10 * tolerance.rel_l2
    return slack * (1 + min(tolerance.ulps, 1 << 20)) + tolerance.atol + relative * abs(value)


def corners(expr: Expr) -> Corners:
    first, first_slack = _element(expr, (0,) * len(expr.shape))
    last, last_slack = _element(expr, tuple(size - 1 for size in expr.shape))
    return Corners(first, last, first_slack, last_slack)


def _element(expr: Expr, index: Shape) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        found = expr.numbers(tuple(range(at, at + 1) for at in index))
    value = float(found.values.real.item())
    terms = step = 0.0
    if found.terms is not None:
        terms = float(found.terms.item())
    if found.step is not None:
        step = float(found.step.item())
    return _with_slack(expr, value, terms, step)


def _with_slack(expr: Expr, value: float, terms: float, step: float) -> tuple[float, float]:
    """The value, and how far casts, arithmetic on `terms` of that size, and a quantization `step` may move it."""
    if math.isnan(value):
        return 0.0, LEAST_MASK / 100
    if abs(value) >= LEAST_MASK:
        # A converter may shrink an attention mask's -3e38 to fit float16, so all that is large counts as one number.
        return math.copysign(LEAST_MASK, value), LEAST_MASK / 100
    dtype = dtype_of(expr)
    if dtype.kind != "float":
        dtype = dtypes.FLOAT32
    floor = FLOAT16_FLOOR if dtype is dtypes.FLOAT16 else dtype.float_info.smallest_subnormal
    relative = 2 * dtype.float_info.eps + 2 * FLOAT32_ERROR
    return value, floor + 1.01 * step + relative * max(abs(value), terms)


def _ends(expr: Expr) -> Corners:
    """The minimum and the maximum survive any layout too, but take a pass over the tensor."""
    scales = [leaf.quantization.scale for leaf in expr.leaves() if leaf.quantization]
    step = max((range_of(Stored(scale)).largest for scale in scales), default=0.0)
    found = range_of(expr)
    if scales and (dtype_of(expr).kind != "int" or not isinstance(expr, Stored)):
        step = found.largest
    (low, low_slack), (high, high_slack) = (_with_slack(expr, end, found.largest, step) for end in found)
    return Corners(low, high, low_slack, high_slack)


class ValueIndex:
    """Tensors in groups, sorted by their first element. One that is no longer open is never offered again."""

    def __init__(
        self,
        plan: Plan,
        tolerance: Tolerance,
        weights: Iterable[Weight],
        key_of: Callable[[Weight], Hashable],
        is_open: Callable[[Weight], object],
    ) -> None:
        self._plan, self._tolerance, self._is_open = plan, tolerance, is_open
        self._members: dict[Hashable, list[Weight]] = defaultdict(list)
        for weight in weights:
            self._members[key_of(weight)].append(weight)
        self._groups: dict[Hashable, _Group] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._members)

    def near(
        self, key: Hashable, wanted: Corners, whole: Expr | None = None, *, in_a_plain_layout: bool = False
    ) -> Iterator[Weight]:
        """Those whose corners fit, closest first. If there are many, their range must fit that of `whole` too.

        With `in_a_plain_layout`, only those are wanted that may hold `whole` in one of its `possible_layouts`.
        """
        if key not in self._groups:
            self._groups[key] = _Group(self._plan, self._members.get(key, []))
        group = self._groups[key]
        for index in group.near(wanted, whole, self._tolerance, in_a_plain_layout):
            if self._is_open(group.weights[index]):
                yield group.weights[index]
            else:
                group.open[index] = False


class _Group:
    """The tensors of one key, sorted by their first element. Its arrays have a column for each."""

    def __init__(self, plan: Plan, weights: list[Weight]) -> None:
        self._plan = plan
        readable = []
        for weight in weights:
            with plan.recording_errors(weight):
                readable.append((corners(weight.stored), weight))
        readable.sort(key=lambda item: item[0].first)
        self.weights = [weight for _, weight in readable]
        self.open = np.ones(len(readable), bool)
        self._corners = np.array([numbers for numbers, _ in readable], np.float64).reshape(-1, 4).T.copy()
        self._ranges = np.full(self._corners.shape, np.nan)  # The `_ends` of each, or NaN until they are needed.
        self._widest = float(self._corners[2].max(initial=0))  # The largest `first_slack`.

    @cached_property
    def _patches(self) -> Patches:
        return Patches(self._plan, self.weights)

    def near(self, wanted: Corners, whole: Expr | None, tolerance: Tolerance, in_a_plain_layout: bool) -> Array:
        reach = float(_tolerated(wanted.first, wanted.first_slack + self._widest, tolerance))
        low = int(np.searchsorted(self._corners[0], wanted.first - reach))
        high = int(np.searchsorted(self._corners[0], wanted.first + reach, "right"))
        found = low + np.flatnonzero(self.open[low:high] & wanted.may_equal(self._corners[:, low:high], tolerance))
        distance = abs(self._corners[0, found] - wanted.first) + abs(self._corners[1, found] - wanted.last)
        if whole and len(found) > _MOST_WITHOUT_RANGES:
            for index in found[np.isnan(self._ranges[0, found])].tolist():
                with self._plan.recording_errors(self.weights[index]):
                    self._ranges[:, index] = _ends(self.weights[index].stored)
            own, ranges = _ends(whole), self._ranges[:, found]
            distance += abs(ranges[0] - own.first) + abs(ranges[1] - own.last)
            fits = own.may_equal(ranges, tolerance)
            found, distance = found[fits], distance[fits]
            if len(found) > _MOST_WITHOUT_PATCHES and own.first != own.last:
                gaps = self._patches.gaps(whole, found)
                distance += gaps
                # A tolerance for the whole tensor sets no bound on one element.
                if in_a_plain_layout and not tolerance.rel_l2:
                    slack = max(own.first_slack, own.last_slack) + self._ranges[2:, found].max(axis=0)
                    fits = gaps <= _tolerated(max(-own.first, own.last), slack, tolerance)
                    found, distance = found[fits], distance[fits]
        ordered: Array = found[np.argsort(distance, kind="stable")]
        return ordered
