"""Sharing work among copies of this process.

Threads take turns at Python between their calls of numpy, and those calls are short if their arrays fit the cache.
Processes do not wait for each other. They only save time: what one does not deliver is worked out here instead.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import BinaryIO, TypeVar

from mltool.support import progress

Job = TypeVar("Job")
Result = TypeVar("Result")

_is_allowed = False


def allow() -> None:
    """For the command line alone. A program that calls the library may have threads that a fork would harm."""
    global _is_allowed
    if sys.platform == "linux":  # Windows cannot fork, and the libraries of macOS may crash if it does.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it were ignored, the id of a child could be reused.
        _is_allowed = True


def are_allowed() -> bool:
    return _is_allowed


def in_forks(work: Callable[[Job], Result], jobs: Sequence[Job], count: int) -> Iterator[Result]:
    """The results in the order of the jobs, which are dealt out in turn to `count` processes.

    The results must be picklable. Whatever else `work` changes is lost, and it must write nothing.
    """
    import pickle

    with ExitStack() as cleanup:
        pipes = [_start(work, jobs[first::count], cleanup) for first in range(count)]
        for index, job in enumerate(jobs):
            try:
                result = pickle.load(pipes[index % count])  # Only our own copy writes there.
            except (EOFError, pickle.UnpicklingError):
                # It failed, was killed or could not be started. An error that stopped it is now raised here.
                result = work(job)
            yield result


def _start(work: Callable[[Job], Result], jobs: Sequence[Job], cleanup: ExitStack) -> BinaryIO:
    """The pipe from which its results can be read."""
    reading, writing = os.pipe()
    pipe = cleanup.enter_context(open(reading, "rb"))  # noqa: SIM115
    parent = os.getpid()
    try:
        if child := _fork():
            cleanup.callback(_end, child)
        elif child == 0:
            pipe.close()  # So that a write fails once the parent is gone.
            _serve(work, jobs, writing)
    finally:
        if os.getpid() != parent:
            os._exit(0)  # Whatever happened, the copy never returns to the caller or flushes its buffers.
        os.close(writing)
    return pipe


def _fork() -> int | None:
    """None if the system has no room for another process."""
    assert sys.platform != "win32"
    try:
        return os.fork()
    except OSError:
        return None


def _serve(work: Callable[[Job], Result], jobs: Sequence[Job], descriptor: int) -> None:
    import pickle

    os.environ["MLTOOL_THREADS"] = "1"  # The other cores have their own copies.
    with open(descriptor, "wb") as pipe, progress.unreported():
        for job in jobs:
            pipe.write(pickle.dumps(work(job)))
            pipe.flush()


def _end(child: int) -> None:
    assert sys.platform != "win32"
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
