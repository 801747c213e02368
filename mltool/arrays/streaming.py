"""Working through a tensor in chunks, on several threads, with results that do not depend on their number."""

from __future__ import annotations

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from mltool import limits
from mltool.errors import ModelError, OptionError
from mltool.support.lazy import np

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

CHUNK = 1 << 18  # In elements.
_BATCH = 256  # Pieces whose results are held at once.
_MOST_THREADS = 8  # Unless MLTOOL_THREADS asks for more.
_POOL_THREADS = 64
_ELEMENTS_PER_BYTE = 64  # An expansion up to this is never refused, however large the tensor.

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_is_alone = ContextVar("is_alone", default=False)


class ElementSpan(NamedTuple):
    """The elements [start, stop). A span of one element may stand for `repeat` equal ones."""

    start: int
    stop: int
    repeat: int = 1


def spans(elements: int, repeats_from: int | None = None, *most_at_once: Callable[[int], int]) -> Iterator[ElementSpan]:
    """Chunks that cover a tensor. One with no elements gets an empty chunk, so that its faults still show.

    Each of `most_at_once` may shorten the chunk that starts at an index.
    """
    if not elements:
        yield ElementSpan(0, 0)
    varied = elements
    if repeats_from is not None:
        varied = min(elements, repeats_from)
    start = 0
    while start < varied:
        stop = start + min(CHUNK, varied - start, *(most(start) for most in most_at_once))
        yield ElementSpan(start, stop)
        start = stop
    if varied < elements:
        yield ElementSpan(varied, varied + 1, elements - varied)


def check_expansion(elements: int, stored_bytes: int) -> None:
    """Refuse to visit, one by one, billions of elements that a few stored bytes stand for."""
    if elements > max(limits.EXPANDED_ELEMENTS, _ELEMENTS_PER_BYTE * stored_bytes):
        raise ModelError(
            f"{stored_bytes:,} stored bytes would be expanded to {elements:,} elements, "
            f"past the limit of {limits.EXPANDED_ELEMENTS:,}; take a slice"
        )


def in_parallel(work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
    """The results of `work` in the order of the pieces. They should be small: a batch of them is held."""
    remaining = iter(pieces)
    batch = list(itertools.islice(remaining, _BATCH))
    while len(batch) > 1:
        yield from _run_batch(work, batch)
        batch = list(itertools.islice(remaining, _BATCH))
    yield from map(work, batch)  # A single piece needs no other thread.


def _run_batch(work: Callable[[Piece], Result], batch: list[Piece]) -> list[Result]:
    results: dict[int, Result] = {}
    tickets = iter(range(len(batch)))

    def take_tickets() -> None:
        try:
            for ticket in tickets:
                results[ticket] = work(batch[ticket])
        finally:
            deque(tickets, maxlen=0)  # After an error or Ctrl-C, the other threads find nothing left.

    threads = thread_count()
    _keep_freed_memory()
    helpers = [_pool(os.getpid()).submit(take_tickets) for _ in range(min(threads, len(batch)) - 1)]
    try:
        take_tickets()
    except Exception:  # Only Ctrl-C does not wait.
        _finish(helpers)
        raise
    for helper in _finish(helpers):
        helper.result()
    return [results[ticket] for ticket in range(len(batch))]


def _finish(helpers: list[Future[None]]) -> list[Future[None]]:
    """Those that had started, once all are done. One that outlived its pass could hold a lock during a fork."""
    started = [helper for helper in helpers if not helper.cancel()]
    for helper in started:
        helper.exception()
    return started


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For a process that leaves the other cores to other processes."""
    token = _is_alone.set(True)
    try:
        yield
    finally:
        _is_alone.reset(token)


def thread_count() -> int:
    if _is_alone.get():
        return 1
    chosen = os.environ.get("MLTOOL_THREADS")
    if not chosen:
        return min(_usable_cores(), _MOST_THREADS)
    if not chosen.isdecimal() or int(chosen) < 1:
        raise OptionError(f"MLTOOL_THREADS must be a whole number from 1 up, not {chosen!r}")
    return int(chosen)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """The threads of one process: a forked child does not inherit them."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_POOL_THREADS, thread_name_prefix="mltool")


@cache
def _keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc reuses the memory of chunks rather than map fresh pages for each."""
    np.empty(24 * limits.MIB, np.uint8)
