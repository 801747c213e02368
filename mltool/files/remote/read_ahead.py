"""Fetching what will be read next, so that work on a whole model does not wait for each request in turn.

Only a read within a pass sets it going. A look at a header, or at a corner of a tensor, costs no more than its pages.
"""

from __future__ import annotations

import bisect
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from mltool.files.remote.cache import LARGEST_REQUEST, PAGE, Fetchable, PageCache
from mltool.limits import MIB

BYTES_AHEAD = 64 * MIB
_REQUESTS_AHEAD = 64
_PASSES_AT_ONCE = 8  # A formula may read several tensors side by side, each with its scales.


class ByteRange(NamedTuple):
    """The bytes [start, stop) of a file."""

    file: Fetchable
    start: int
    stop: int

    def leads_to(self, other: ByteRange) -> bool:
        """Whether the other starts within this one, or so soon after it that one request may serve both."""
        return self.file is other.file and self.start <= other.start <= self.stop + PAGE


class Route:
    """Ranges in the order in which they will be read. Neighbours are joined, and then cut to the size of a request."""

    def __init__(self, ranges: Iterable[ByteRange]) -> None:
        joined: list[ByteRange] = []
        for each in ranges:
            if joined and joined[-1].leads_to(each):
                joined[-1] = joined[-1]._replace(stop=max(joined[-1].stop, each.stop))
            else:
                joined.append(each)
        self._legs = [
            ByteRange(file, start, min(start + LARGEST_REQUEST, stop))
            for file, first, stop in joined
            for start in range(first // PAGE * PAGE, stop, LARGEST_REQUEST)
        ]
        self._starts: dict[Fetchable, list[tuple[int, int]]] = defaultdict(list)
        for index in sorted(range(len(self._legs)), key=lambda index: self._legs[index].start):
            self._starts[self._legs[index].file].append((self._legs[index].start, index))
        self._reached: int | None = None

    def leg_at(self, file: Fetchable, offset: int) -> int | None:
        starts = self._starts.get(file, [])
        after = bisect.bisect_right(starts, (offset, len(self._legs)))
        # Legs start at pages, so two that meet within a page overlap.
        for _, index in reversed(starts[max(0, after - 2) : after]):
            if offset < self._legs[index].stop:
                return index
        return None

    def ahead_of(self, file: Fetchable, offset: int) -> list[ByteRange]:
        """The legs to fetch now that reading has come this far."""
        index = self.leg_at(file, offset)
        if index is None or index == self._reached:
            return []
        self._reached = index
        legs = []
        size = 0
        for leg in self._legs[index : index + _REQUESTS_AHEAD]:
            size += leg.stop - leg.start
            if size > BYTES_AHEAD:
                break
            legs.append(leg)
        return legs


class ReadAhead:
    """A pass reads one range from front to back. The route, if one was announced, says which passes follow."""

    def __init__(self, cache: PageCache) -> None:
        self._cache = cache
        self._route = Route([])
        self._passes: deque[tuple[ByteRange, Route]] = deque(maxlen=_PASSES_AT_ONCE)
        self._streak: ByteRange | None = None  # The latest passes that each began where the last had ended.

    def announce(self, ranges: Iterable[ByteRange]) -> None:
        self._route = Route(ranges)
        self._passes.clear()

    def begin_pass(self, whole: ByteRange) -> None:
        route = self._route
        if None in (route.leg_at(whole.file, whole.start), route.leg_at(whole.file, whole.stop - 1)):
            route = self._guessed_route(whole)
        self._passes.appendleft((whole, route))

    def before_read(self, file: Fetchable, offset: int) -> None:
        for whole, route in tuple(self._passes):
            if whole.file is file and whole.start <= offset < whole.stop:
                for leg in route.ahead_of(file, offset):
                    self._cache.prefetch(*leg)
                return

    def _guessed_route(self, whole: ByteRange) -> Route:
        """Work that has gone through a file in order is likely to go as far again."""
        streak = self._streak
        if streak is None or not streak.leads_to(whole):
            streak = whole
        self._streak = streak._replace(stop=whole.stop)
        further = min(whole.start - streak.start, BYTES_AHEAD)
        # In whole requests, or each small tensor would add a small one.
        return Route([whole._replace(stop=whole.stop + further // LARGEST_REQUEST * LARGEST_REQUEST)])
