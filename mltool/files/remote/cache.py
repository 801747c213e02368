"""The bytes of one model that were fetched lately, or are on their way."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterator
from typing import Protocol

from mltool.errors import RemoteError
from mltool.files.remote.workers import ProcessLock, in_background
from mltool.limits import MIB

PAGE = 1 << 16
LARGEST_REQUEST = 4 * MIB
CAPACITY = 96 * MIB
# A header that is read front to back grows by _GROWTH times its length, up to _STEP. A long one grows by that fraction.
_GROWTH = 4
_STEP = MIB
_NEAR = 4  # In pages. A read this soon after a request goes on from it.


class Fetchable(Protocol):
    """A file whose bytes cost a request."""

    size: int

    def fetch(self, start: int, stop: int) -> bytes: ...


class Request:
    """Whole pages of one file. They are fetched once, by the first thread that asks."""

    def __init__(self, file: Fetchable, start: int, stop: int, data: bytes | None = None) -> None:
        self.file = file
        self.start = start
        self.stop = stop
        self.run_start = start  # Where the reading began that led here without a jump.
        self.is_wanted = True
        self._outcome: bytes | RemoteError | None = data
        self._lock = ProcessLock()

    @property
    def pages(self) -> range:
        return _pages(self.start, self.stop)

    def data(self) -> bytes:
        with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = self.file.fetch(self.start, self.stop)
                except RemoteError as error:
                    self._outcome = error
        if isinstance(self._outcome, RemoteError):
            raise self._outcome
        return self._outcome

    def fetch_if_wanted(self) -> None:
        if self.is_wanted:
            self.data()


class PageCache:
    """Each page belongs to at most one request. Past `CAPACITY`, the requests that were used longest ago go."""

    def __init__(self) -> None:
        self._by_page: dict[tuple[Fetchable, int], Request] = {}
        self._by_age: OrderedDict[Request, None] = OrderedDict()
        self._held = 0
        self._lock = threading.Lock()

    def read_into(self, file: Fetchable, offset: int, target: memoryview) -> None:
        stop = offset + len(target)
        while offset < stop:
            if stop - offset > LARGEST_REQUEST:
                self.prefetch(file, offset, min(stop, offset + CAPACITY // 2))
            request = self._request_at(file, offset, stop)
            try:
                data = memoryview(request.data())[offset - request.start : stop - request.start]
            except RemoteError:
                self.clear()  # A later call starts afresh, and nothing more is fetched for this one.
                raise
            target[: len(data)] = data
            target = target[len(data) :]
            offset += len(data)

    def keep(self, file: Fetchable, head: bytes) -> None:
        """Take in the first page, which came when the file was opened."""
        with self._lock:
            self._add(Request(file, 0, len(head), head))

    def prefetch(self, file: Fetchable, start: int, stop: int) -> None:
        with self._lock:
            for request in self._missing(file, start, stop):
                self._add(request)
                in_background(request.fetch_if_wanted)

    def clear(self) -> None:
        with self._lock:
            while self._by_age:
                self._drop_oldest()

    def _request_at(self, file: Fetchable, offset: int, stop: int) -> Request:
        with self._lock:
            if known := self._by_page.get((file, offset // PAGE)):
                self._by_age.move_to_end(known)
                return known
            run_start = self._run_start(file, offset)
            run = offset - run_start
            more = max(min(_GROWTH * run, _STEP), run // _GROWTH)
            request = next(self._missing(file, offset, max(stop, offset + more)))
            request.run_start = run_start
            self._add(request)
            return request

    def _run_start(self, file: Fetchable, offset: int) -> int:
        page = offset // PAGE
        for earlier in range(page - 1, page - 1 - _NEAR, -1):
            if request := self._by_page.get((file, earlier)):
                return request.run_start
        return offset

    def _missing(self, file: Fetchable, start: int, stop: int) -> Iterator[Request]:
        """New requests for those of these pages that have none. The others count as used."""
        pages = _pages(start, min(stop, file.size))
        first = pages.start
        while first < pages.stop:
            if known := self._by_page.get((file, first)):
                self._by_age.move_to_end(known)
                first = known.pages.stop
                continue
            limit = min(pages.stop, first + LARGEST_REQUEST // PAGE)
            end = next((page for page in range(first, limit) if (file, page) in self._by_page), limit)
            yield Request(file, first * PAGE, min(end * PAGE, file.size))
            first = end

    def _add(self, request: Request) -> None:
        self._by_page.update(((request.file, page), request) for page in request.pages)
        self._by_age[request] = None
        self._held += request.stop - request.start
        while self._held > CAPACITY:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        request, _ = self._by_age.popitem(last=False)
        request.is_wanted = False
        self._held -= request.stop - request.start
        for page in request.pages:
            del self._by_page[request.file, page]


def _pages(start: int, stop: int) -> range:
    return range(start // PAGE, (stop + PAGE - 1) // PAGE)
