"""Sharing work among copies of this process.

Threads take turns at Python between their calls of numpy, and those calls are short if their arrays fit the cache.
Processes do not wait for each other. They only save time: what one does not deliver is worked out here instead.
"""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import BinaryIO, TypeVar

from mltool.support import progress

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST = 64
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
    """The results in the order of the jobs, which are dealt out in turn to `count` processes.

    The results must be picklable. Whatever else `work` changes is lost, and it must write nothing.
    """
    import pickle

    count = min(count, len(jobs), _MOST)
    with ExitStack() as cleanup:
        with progress.listener().paused():
            pipes = [_start(work, jobs[first::count], cleanup) for first in range(count)]
        for index, job in enumerate(jobs):
            try:
                result = pickle.load(pipes[index % count])  # Only our own copy writes there.
            except (EOFError, pickle.UnpicklingError):
                # It failed, was killed or could not be started. An error that stopped it is now raised here.
                result = work(job)
            yield result


def _start(work: Callable[[Job], Result], jobs: Sequence[Job], cleanup: ExitStack) -> BinaryIO:
    """Where its results can be read. That is empty if the system has no room for another pipe or process."""
    if sys.platform == "win32":
        return io.BytesIO()
    parent = os.getpid()
    try:
        reading, writing = os.pipe()
        pipe = cleanup.enter_context(open(reading, "rb"))  # noqa: SIM115
        with open(writing, "wb") as own_end:
            if child := os.fork():
                cleanup.callback(_end, child)
            else:
                pipe.close()  # So that a write fails once the parent is gone.
                _serve(work, jobs, own_end)
    except OSError:
        return io.BytesIO()
    finally:
        if os.getpid() != parent:
            os._exit(0)  # Whatever happened, the copy never returns to the caller or flushes its buffers.
    return pipe


def _serve(work: Callable[[Job], Result], jobs: Sequence[Job], pipe: BinaryIO) -> None:
    import pickle

    os.environ["MLTOOL_THREADS"] = "1"  # The other cores have their own copies.
    with progress.unreported():
        for job in jobs:
            pipe.write(pickle.dumps(work(job)))
            pipe.flush()


def _end(child: int) -> None:
    if sys.platform != "win32":
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
