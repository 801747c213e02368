"""Sharing work among copies of this process.

Threads take turns at Python between their calls of numpy, and those calls are short if their arrays fit the cache.
Processes do not wait for each other. They only save time: what one does not deliver is worked out here instead.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, BinaryIO, TypeVar

from mltool.support import progress

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST = 64
_TICKET_BYTES = 4
_is_allowed = False


def allow() -> None:
    """A copy inherits the locks that other threads hold. Only the command line knows that all of those are at rest."""
    global _is_allowed
    if sys.platform == "linux":  # Windows cannot fork, and the libraries of macOS may crash if it does.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it were ignored, the id of a child could be reused.
        _is_allowed = True


def are_allowed() -> bool:
    return _is_allowed


def in_forks(work: Callable[[Job], Result], jobs: Sequence[Job], count: int) -> Iterator[Result]:
    """The results in the order of the jobs. Each of `count` processes takes the next job when it is free.

    The results must be picklable. Whatever else `work` changes is lost, and it must write nothing.
    """
    with ExitStack() as cleanup:
        pipes = []
        # If the system has no room for another pipe or process, there are fewer.
        with progress.listener().paused(), suppress(OSError):
            tickets = _tickets(len(jobs), cleanup)
            for _ in range(min(count, len(jobs), _MOST)):
                pipes.append(_start(partial(_serve, work, jobs, tickets), cleanup))
        arrivals = _arrivals(pipes)
        arrived: dict[int, Result] = {}
        for index, job in enumerate(jobs):
            while index not in arrived and (arrival := next(arrivals, None)):
                arrived.update(arrival)
            if index in arrived:
                yield arrived.pop(index)
            else:
                yield work(job)  # Its process failed or was killed. An error that stopped it is now raised here.


def _tickets(count: int, cleanup: ExitStack) -> int:
    """A pipe with the number of each job, or of as many as it holds. Each number is read by only one process."""
    reading, writing = os.pipe()
    cleanup.callback(os.close, reading)
    with open(writing, "wb", buffering=0) as pipe:
        if sys.platform != "win32":
            os.set_blocking(writing, False)
        pipe.write(b"".join(index.to_bytes(_TICKET_BYTES) for index in range(count)))
    return reading


def _start(serve: Callable[[BinaryIO], None], cleanup: ExitStack) -> BinaryIO:
    """Where its results can be read."""
    if sys.platform == "win32":
        raise OSError("Windows cannot fork")
    parent = os.getpid()
    try:
        reading, writing = os.pipe()
        pipe = cleanup.enter_context(open(reading, "rb"))  # noqa: SIM115
        with open(writing, "wb") as own_end:
            if child := os.fork():
                cleanup.callback(_end, child)
            else:
                pipe.close()  # So that a write fails once the parent is gone.
                serve(own_end)
    finally:
        if os.getpid() != parent:
            os._exit(0)  # Whatever happened, the copy never returns to the caller or flushes its buffers.
    return pipe


def _serve(work: Callable[[Job], Result], jobs: Sequence[Job], tickets: int, pipe: BinaryIO) -> None:
    import pickle

    os.environ["MLTOOL_THREADS"] = "1"  # The other cores have their own copies.
    with progress.unreported():
        while ticket := os.read(tickets, _TICKET_BYTES):
            index = int.from_bytes(ticket)
            pipe.write(pickle.dumps({index: work(jobs[index])}))
            pipe.flush()


def _arrivals(pipes: Sequence[BinaryIO]) -> Iterator[dict[int, Any]]:
    """Each result under the number of its job, as they come, until all processes have ended."""
    import pickle
    import select

    if sys.platform == "win32":
        return
    open_pipes = {pipe.fileno(): pipe for pipe in pipes}
    waiting = select.poll()
    for number in open_pipes:
        waiting.register(number, select.POLLIN)
    while open_pipes:
        for number, _ in waiting.poll():
            try:
                yield pickle.load(open_pipes[number])  # Only our own copy writes there.
            except (EOFError, pickle.UnpicklingError):
                waiting.unregister(number)
                del open_pipes[number]


def _end(child: int) -> None:
    if sys.platform != "win32":
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
