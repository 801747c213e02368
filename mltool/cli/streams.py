"""The standard streams, any of which may be closed or full. Only lost results may change the exit status."""

from __future__ import annotations

import errno
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


def prepare_streams() -> None:
    """Put the null device in the place of each closed stream, or a model's file would get its descriptor.

    For input and output it is opened the wrong way round, so that using them still fails.
    """
    if sys.stdin is None:
        sys.stdin = os.fdopen(os.open(os.devnull, os.O_WRONLY), encoding="utf-8")
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w", encoding="utf-8")
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", encoding="utf-8")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def has_reader_left(error: OSError) -> bool:
    """Whether the program that reads standard output has had enough, as head does."""
    if sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename:
        return stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)  # Its usual word for a broken pipe.
    return isinstance(error, BrokenPipeError)


def abandon(stream: TextIO) -> None:
    """Drop what a failed stream holds, and all that follows. Python would otherwise try it again as it exits."""
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, stream.fileno())
    os.close(null)


@contextmanager
def writing_to_stderr() -> Iterator[None]:
    """A remark that cannot be written is dropped."""
    try:
        yield
        sys.stderr.flush()
    except OSError:
        abandon(sys.stderr)
