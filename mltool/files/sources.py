"""Where bytes come from."""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from mltool.errors import ModelError

_BLOCK = 1 << 19


class Source(ABC):
    """Bytes that any thread can read at any offset."""

    size: int
    label = "the file"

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
        return self._read(offset, min(size, self.size - offset)) if 0 <= offset < self.size else b""

    def read_into(self, offset: int, target: memoryview) -> None:
        target[:] = self.read(offset, len(target))

    def blocks(self, offset: int, size: int) -> Iterator[bytes]:
        for start in range(offset, offset + size, _BLOCK):
            yield self.read(start, min(_BLOCK, offset + size - start))

    def is_at(self, path: str) -> bool:
        """Whether writing to this local path would change these bytes."""
        return False

    def close(self) -> None:  # noqa: B027
        """Give back what it holds. It can still be read."""

    @abstractmethod
    def _read(self, offset: int, size: int) -> bytes: ...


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
        self._whole, self._start = whole, start
        self.size, self.label = size, label

    def shortfall(self, offset: int, size: int) -> str | None:
        return super().shortfall(offset, size) or self._whole.shortfall(self._start + offset, size)

    def read_into(self, offset: int, target: memoryview) -> None:
        if fault := self.shortfall(offset, len(target)):
            raise ModelError(fault)
        self._whole.read_into(self._start + offset, target)

    def _read(self, offset: int, size: int) -> bytes:
        return self._whole.read(self._start + offset, size)


class Stream(io.RawIOBase):
    """A source as the file object that a library wants."""

    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._source.size)[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def read(self, size: int = -1) -> Any:
        data = self._source.peek(self._position, self._source.size if size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, target: Any) -> int:
        view = memoryview(target).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def readable(self) -> bool:
        return True
