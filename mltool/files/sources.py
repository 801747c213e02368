"""Where bytes come from."""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from mltool.errors import ModelError

_BLOCK = 1 << 19


class Extent(NamedTuple):
    """A run of bytes in a source."""

    source: Source
    offset: int
    size: int


class Source(ABC):
    """Bytes that any thread can read at any offset."""

    size: int
    label = "the file"
    is_remote = False  # Whether a read may cost a request to a server.
    is_compressed = False  # Whether a read may cost unpacking all that comes before it.

    def shortfall(self, offset: int, size: int) -> str | None:
        """Why these bytes are not there, or None if they are."""
        if offset < 0 or size < 0 or offset + size > self.size:
            return f"needs {size} bytes at offset {offset}, but {self.label} has {self.size}; is it truncated?"
        return None

    def read(self, offset: int, size: int) -> bytes:
        if fault := self.shortfall(offset, size):
            raise ModelError(fault)
        return self._read(offset, size)

    def peek(self, offset: int, size: int) -> bytes:
        """At most `size` bytes: fewer at the end."""
        if not 0 <= offset < self.size:
            return b""
        return self._read(offset, min(size, self.size - offset))

    def read_into(self, offset: int, target: memoryview) -> None:
        target[:] = self.read(offset, len(target))

    def fill_in_turn(self, offset: int, target: memoryview, times: int) -> Iterator[None]:
        """Each step overwrites `target` with the next bytes. Trust them only once the steps have run out."""
        for turn in range(times):
            self.read_into(offset + turn * len(target), target)
            yield

    def blocks(self, offset: int, size: int) -> Iterator[bytes]:
        for start in range(offset, offset + size, _BLOCK):
            yield self.read(start, min(_BLOCK, offset + size - start))

    def in_file(self, offset: int, size: int) -> Extent:
        """Where these bytes come from, for a source that is a part of another. It may be a little more than them."""
        return Extent(self, offset, size)

    def begin_pass(self, offset: int, size: int) -> None:  # noqa: B027
        """All these bytes are about to be read. A remote file starts to fetch them."""

    def is_at(self, path: str) -> bool:
        """Whether writing to this local path would change these bytes."""
        return False

    def close(self) -> None:  # noqa: B027
        """Give back what it holds. It can still be read."""

    @abstractmethod
    def _read(self, offset: int, size: int) -> bytes: ...


class DirectSource(Source):
    """One that reads straight into the caller's memory."""

    @abstractmethod
    def read_into(self, offset: int, target: memoryview) -> None: ...

    def _read(self, offset: int, size: int) -> bytes:
        data = bytearray(size)
        self.read_into(offset, memoryview(data))
        return bytes(data)


class Memory(Source):
    """Bytes that came from a pipe or from the caller."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.size = len(data)

    def _read(self, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size]


class Window(Source):
    """A run of another source's bytes."""

    def __init__(self, whole: Source, start: int, size: int, label: str) -> None:
        self._whole = whole
        self._start = start
        self.size = size
        self.label = label
        self.is_remote = whole.is_remote
        self.is_compressed = whole.is_compressed

    def in_file(self, offset: int, size: int) -> Extent:
        return self._whole.in_file(self._start + offset, size)

    def shortfall(self, offset: int, size: int) -> str | None:
        return super().shortfall(offset, size) or self._whole.shortfall(self._start + offset, size)

    def read_into(self, offset: int, target: memoryview) -> None:
        if fault := self.shortfall(offset, len(target)):
            raise ModelError(fault)
        self._whole.read_into(self._start + offset, target)

    def fill_in_turn(self, offset: int, target: memoryview, times: int) -> Iterator[None]:
        if fault := self.shortfall(offset, times * len(target)):
            raise ModelError(fault)
        return self._whole.fill_in_turn(self._start + offset, target, times)

    def _read(self, offset: int, size: int) -> bytes:
        return self._whole.read(self._start + offset, size)


class LazyWindow(Source):
    """A run of bytes behind a small header of its own, which is read only once they are needed.

    So listing an archive does not visit each member. `locate` reads the header and says where the run starts: after
    the offset `header`, and not after `latest_start` in any usual file.
    """

    def __init__(
        self, whole: Source, header: int, latest_start: int, locate: Callable[[], int], size: int, label: str
    ) -> None:
        self._whole = whole
        self._header = header
        self._latest_start = latest_start
        self._locate = locate
        self.size = size
        self.label = label
        self.is_remote = whole.is_remote

    @cached_property
    def _window(self) -> Window:
        return Window(self._whole, self._locate(), self.size, self.label)

    def shortfall(self, offset: int, size: int) -> str | None:
        if self._latest_start + offset + size <= self._whole.size:
            return super().shortfall(offset, size)
        return self._window.shortfall(offset, size)

    def in_file(self, offset: int, size: int) -> Extent:
        return self._whole.in_file(self._header + offset, self._latest_start - self._header + size)

    def read_into(self, offset: int, target: memoryview) -> None:
        self._window.read_into(offset, target)

    def fill_in_turn(self, offset: int, target: memoryview, times: int) -> Iterator[None]:
        return self._window.fill_in_turn(offset, target, times)

    def _read(self, offset: int, size: int) -> bytes:
        return self._window.read(offset, size)


class Stream(io.RawIOBase):
    """A source as the file object that a library wants."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset
        if whence == io.SEEK_CUR:
            position += self._position
        elif whence == io.SEEK_END:
            position += self._source.size
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def read(self, size: int = -1) -> Any:
        if size < 0:
            size = self._source.size
        data = self._source.peek(self._position, size)
        self._position += len(data)
        return data

    def readinto(self, target: Any) -> int:
        view = memoryview(target).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def readable(self) -> bool:
        return True
