"""Threads for requests that nobody waits for yet."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache

THREADS = 32


class ProcessLock:
    """A lock to hold during a request. A forked child gets a new one, since the thread that held it is not there."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.Lock] = {}

    def __enter__(self) -> None:
        self._by_process.setdefault(os.getpid(), threading.Lock()).acquire()

    def __exit__(self, *exception: object) -> None:
        self._by_process[os.getpid()].release()


def in_background(request: Callable[[], object]) -> None:
    """Its result is dropped, and so is its error: whoever needs the bytes meets that error again."""
    _queue(os.getpid()).put(request)


@cache
def _queue(process: int) -> queue.SimpleQueue[Callable[[], object]]:
    """One for each process, since a forked child has no threads.

    A `ThreadPoolExecutor` would hold up the exit until a stalled server has timed out.
    """
    requests: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()

    def work() -> None:
        while True:
            with suppress(Exception):
                requests.get()()

    for _ in range(THREADS):
        threading.Thread(target=work, name="mltool-remote", daemon=True).start()
    return requests
