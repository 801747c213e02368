"""Bytes that have no path to open again: those of standard input, and of pipes."""

from __future__ import annotations

import io
import os
import stat
import sys
from typing import BinaryIO

from mltool import limits
from mltool.errors import ModelError
from mltool.files.descriptors import Descriptor
from mltool.files.local import RegularFile
from mltool.files.sources import Memory, Source
from mltool.support.wording import byte_size


class _Redirected(RegularFile):
    """The file that standard input comes from. It cannot be opened again, so it stays open while it can be read."""

    def __init__(self) -> None:
        self._descriptor = Descriptor(os.dup(0))
        super().__init__(self._descriptor, "the file")

    def read_into(self, offset: int, target: memoryview) -> None:
        self._fill(self._descriptor, offset, target)


def standard_input() -> Source:
    if stat.S_ISREG(os.fstat(0).st_mode) and not sys.stdin.buffer.tell():
        return _Redirected()  # It need not be held in memory.
    return drain(sys.stdin.buffer)


def drain(stream: BinaryIO) -> Source:
    held = io.BytesIO()  # It grows in place, and hands its bytes over without a copy.
    while block := stream.read(limits.MIB):
        if held.tell() + len(block) > limits.PIPED_BYTES:
            raise ModelError(f"piped input is past the limit of {byte_size(limits.PIPED_BYTES)}; give it as a file")
        held.write(block)
    return Memory(held.getvalue())
