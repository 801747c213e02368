"""Pairing by value. A few numbers that survive any layout propose a pair; only every element accepts it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.compare.inventory import Entry
from mltool.compare.operands import Operand
from mltool.compare.pairing.ledger import Ledger
from mltool.compare.rounding import FLOAT32_ERROR
from mltool.compare.tolerance import Tolerance
from mltool.lazy import Array, np
from mltool.tensors.arithmetic import widened
from mltool.tensors.statistics import extremes

_FEW = 2
_LARGE = 1e300


class Corners(NamedTuple):
    """Two numbers of a tensor, and how far rounding may have moved each.

    The first and the last element stay in place under any transpose or reshape, and cost two small reads.
    """

    first: float
    last: float
    first_slack: float
    last_slack: float

    def scaled(self, first: float, last: float) -> Corners:
        return Corners(self.first * first, self.last * last, self.first_slack * abs(first), self.last_slack * abs(last))

    def may_equal(self, other: Corners | Array, tolerance: Tolerance) -> Array:
        """`other` may be four rows of many tensors' numbers."""
        first, last = (
            abs(self[at] - other[at]) <= tolerated(self[at], self[at + 2] + other[at + 2], tolerance) for at in (0, 1)
        )
        return np.asarray(first & last)


def tolerated(value: float | Array, slack: float | Array, tolerance: Tolerance) -> float | Array:
    return slack * (1 + min(tolerance.ulps, 1 << 60)) + tolerance.atol + tolerance.rtol * np.abs(value)


def corners(operand: Operand) -> Corners:
    reals = operand.reals
    with np.errstate(all="ignore"):
        ends = [widened(reals.read(at, at + 1), reals.dtype).real.item() for at in (0, reals.elements - 1)]
    return _with_slack(operand, ends)


def _range_of(operand: Operand) -> Corners:
    """The minimum and the maximum survive any layout too, but take a pass over the tensor."""
    if not operand.reals.dtype.is_real:
        return Corners(0, 0, 0, 0)
    return _with_slack(operand, [operand.extremes.min or 0.0, operand.extremes.max or 0.0])


def _with_slack(operand: Operand, numbers: list[float]) -> Corners:
    info = (operand.dtype if operand.dtype.kind == "float" else dtypes.FLOAT32).float_info
    step = float(info.smallest_subnormal)
    if operand.quantization:
        step = (extremes(operand.quantization.scale).absmax or 0.0) * (step if operand.dtype.kind == "float" else 0.51)
    first, last = (0.0 if math.isnan(number) else max(-_LARGE, min(_LARGE, number)) for number in numbers)
    relative = 2 * float(info.eps) + 2 * FLOAT32_ERROR
    return Corners(first, last, step + relative * abs(first), step + relative * abs(last))


class ValueIndex:
    """Tensors by element count, sorted by their first element. One that is no longer open is never offered again."""

    def __init__(self, ledger: Ledger, entries: Sequence[Entry], is_open: Callable[[Entry], bool]) -> None:
        self._ledger, self._is_open = ledger, is_open
        self._by_count: dict[int, list[Entry]] = defaultdict(list)
        for entry in entries:
            self._by_count[entry.coded.elements].append(entry)
        self._groups: dict[int, _Group] = {}

    def has(self, count: int) -> bool:
        return count in self._by_count

    def near(self, wanted: Corners, count: int, operand: Operand | None = None) -> Iterator[Entry]:
        """Those whose corners fit, closest first. If there are many, their range must fit that of `operand` too."""
        if count not in self._groups:
            self._groups[count] = _Group(self._ledger, self._by_count.get(count, []), self._is_open)
        return self._groups[count].near(wanted, operand)


class _Group:
    def __init__(self, ledger: Ledger, entries: list[Entry], is_open: Callable[[Entry], bool]) -> None:
        self._ledger, self._is_open = ledger, is_open
        readable = []
        for entry in entries:
            with ledger.reading(entry):
                readable.append((corners(entry.operand), entry))
        readable.sort(key=lambda item: item[0].first)
        self._entries = [entry for _, entry in readable]
        self._corners = np.array([numbers for numbers, _ in readable], np.float64).reshape(-1, 4).T.copy()
        self._ranges = np.full(self._corners.shape, np.nan)
        self._widest = float(self._corners[2].max(initial=0))
        self._open = np.ones(len(readable), bool)

    def near(self, wanted: Corners, operand: Operand | None) -> Iterator[Entry]:
        tolerance = self._ledger.tolerance
        reach = float(tolerated(wanted.first, wanted.first_slack + self._widest, tolerance))
        low = int(np.searchsorted(self._corners[0], wanted.first - reach))
        high = int(np.searchsorted(self._corners[0], wanted.first + reach, "right"))
        found = low + np.flatnonzero(self._open[low:high] & wanted.may_equal(self._corners[:, low:high], tolerance))
        distance = abs(self._corners[0, found] - wanted.first) + abs(self._corners[1, found] - wanted.last)
        if operand and len(found) > _FEW:
            for index in found[np.isnan(self._ranges[0, found])].tolist():
                with self._ledger.reading(self._entries[index]):
                    self._ranges[:, index] = _range_of(self._entries[index].operand)
            own, ranges = _range_of(operand), self._ranges[:, found]
            distance += abs(ranges[0] - own.first) + abs(ranges[1] - own.last)
            fits = own.may_equal(ranges, tolerance)
            found, distance = found[fits], distance[fits]
        for index in found[np.argsort(distance, kind="stable")]:
            if self._is_open(self._entries[index]):
                yield self._entries[index]
            else:
                self._open[index] = False


def pair_by_value(ledger: Ledger, held_back: Collection[Entry]) -> None:
    """Single numbers and plain integers are never paired so: they agree by chance too often."""
    expected = [entry for entry in ledger.unpaired_expected() if entry not in held_back and is_distinctive(entry)]
    if not expected:
        return
    actual = [entry for entry in ledger.actual.entries if is_distinctive(entry)]
    # Tensors that have no partner go first, so that none is left over because its equal was shared.
    for is_open in (lambda entry: entry not in ledger.partners, lambda entry: ledger.room(entry) > 0):
        index = ValueIndex(ledger, list(filter(is_open, actual)), is_open)
        for entry in expected:
            if entry not in ledger.links and entry not in ledger.errors and index.has(entry.coded.elements):
                with ledger.reading(entry):
                    for other in index.near(corners(entry.operand), entry.coded.elements, entry.operand):
                        if ledger.agree(entry, other):
                            ledger.link(entry, other, "value")
                            break


def is_distinctive(entry: Entry) -> bool:
    return entry.coded.elements > 1 and entry.is_weight
