"""Sharing work among copies of this process.

Threads take turns at Python between their calls of numpy, and those calls are short if their arrays fit the cache.
Processes do not wait for each other. They only save time: what one does not deliver is worked out here instead.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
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


def in_forks(work: Callable[[Job], Result], jobs: Sequence[Job], count: int) -> Iterator[tuple[Job, Result]]:
    """Each job with its result, in no set order. Each of `count` processes takes the next job when it is free.

    This process is one of them. The results must be picklable. Whatever else `work` changes may be lost, and it must
    write nothing.
    """
    open_jobs = dict(enumerate(jobs))
    with ExitStack() as cleanup:
        tickets: Iterable[int] = ()
        pipes = []
        # If the system has no room for another pipe or process, there are fewer.
        with progress.listener().paused(), suppress(OSError):
            tickets = _tickets(len(jobs), cleanup)
            for _ in range(min(count, len(jobs), _MOST) - 1):
                pipes.append(_start(partial(_serve, work, jobs, tickets), cleanup))
        for index in tickets:
            yield open_jobs.pop(index), work(jobs[index])
            for other, result in _arrivals(pipes, waits=False):
                yield open_jobs.pop(other), result
        for other, result in _arrivals(pipes, waits=True):
            yield open_jobs.pop(other), result
    # These had no ticket, or their process failed or was killed. An error that stopped it is now raised here.
    for job in open_jobs.values():
        yield job, work(job)


def _tickets(count: int, cleanup: ExitStack) -> Iterator[int]:
    """The number of each job, or of as many as a pipe holds. Each comes out in only one process."""
    reading, writing = os.pipe()
    cleanup.callback(os.close, reading)
    with open(writing, "wb", buffering=0) as pipe:
        if sys.platform != "win32":
            os.set_blocking(writing, False)
        pipe.write(b"".join(index.to_bytes(_TICKET_BYTES) for index in range(count)))
    return map(int.from_bytes, iter(partial(os.read, reading, _TICKET_BYTES), b""))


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


def _serve(work: Callable[[Job], Result], jobs: Sequence[Job], tickets: Iterable[int], pipe: BinaryIO) -> None:
    import pickle

    with progress.unreported():
        for index in tickets:
            pipe.write(pickle.dumps((index, work(jobs[index]))))
            pipe.flush()


def _arrivals(pipes: list[BinaryIO], *, waits: bool) -> Iterator[tuple[int, Any]]:
    """The number and the result of each job that has come, or will. A pipe that has ended is taken off the list."""
    import pickle

    while pipes and (ready := _readable(pipes, waits)):
        for pipe in ready:
            try:
                yield pickle.load(pipe)  # Only our own copy writes there.
            except (EOFError, pickle.UnpicklingError):
                pipes.remove(pipe)


def _readable(pipes: Sequence[BinaryIO], waits: bool) -> list[BinaryIO]:
    import select

    if sys.platform == "win32":
        return []
    watched = select.poll()
    for pipe in pipes:
        watched.register(pipe, select.POLLIN)
    events = dict(watched.poll(None if waits else 0))
    return [pipe for pipe in pipes if pipe.fileno() in events]


def _end(child: int) -> None:
    if sys.platform != "win32":
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
