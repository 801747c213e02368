"""Where bytes come from. Files are read, not mapped: a touched page would count against memory."""

from __future__ import annotations

import os
import stat
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator

from mltool.errors import ModelError

_KEPT_OPEN = 64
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

    @abstractmethod
    def _read(self, offset: int, size: int) -> bytes: ...


class Memory(Source):
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.size = len(data)

    def _read(self, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size]


class File(Source):
    """A regular file. Once closed it opens itself for each read, so tensors outlive their model."""

    def __init__(self, path: str, label: str) -> None:
        self.path = os.path.join(os.getcwd(), path)
        self.label = label
        descriptor, status = self._open()
        self.size = status.st_size
        self.identity = (status.st_dev, status.st_ino)
        self._version = (self.identity, status.st_size, status.st_mtime_ns)
        self._descriptor = descriptor
        self._closer = weakref.finalize(self, os.close, descriptor)

    def close(self) -> None:
        self._closer()

    def _open(self) -> tuple[int, os.stat_result]:
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)  # Opening a pipe would wait for ever.
        except OSError as error:
            raise ModelError(f"cannot open {self.label}: {error.strerror}") from None
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            os.close(descriptor)
            raise ModelError(f"{self.label} is not a regular file")
        return descriptor, status

    def _read(self, offset: int, size: int) -> bytes:
        data = bytearray(size)
        self.read_into(offset, memoryview(data))
        return bytes(data)

    def read_into(self, offset: int, target: memoryview) -> None:
        if self._closer.alive:
            self._fill(self._descriptor, offset, target)
            return
        descriptor, status = self._open()
        try:
            if ((status.st_dev, status.st_ino), status.st_size, status.st_mtime_ns) != self._version:
                raise ModelError(f"{self.label} has changed since it was opened; load it again")
            self._fill(descriptor, offset, target)
        finally:
            os.close(descriptor)

    def _fill(self, descriptor: int, offset: int, target: memoryview) -> None:
        while target:
            try:
                count = os.preadv(descriptor, [target], offset)
            except OSError as error:
                raise ModelError(f"cannot read {self.label}: {error.strerror}") from None
            if not count:
                raise ModelError(f"{self.label} was truncated while it was being read")
            offset, target = offset + count, target[count:]


class Files:
    """The files of one model. Only the first few stay open: a model may have a file for each tensor."""

    def __init__(self) -> None:
        self._files: dict[str, File] = {}

    def open(self, path: str, label: str = "the file") -> File:
        if path not in self._files:
            self._files[path] = File(path, label)
            if len(self._files) > _KEPT_OPEN:
                self._files[path].close()
        return self._files[path]

    def open_inside(self, folder: str | None, name: str) -> File:
        """Open a file that a model names. Only the text is tested, since model caches are made of links."""
        if folder is None:
            raise ModelError(f"its data is in {name}; give the model as a path, so that this file can be found")
        relative = os.path.normpath(name)
        if "\0" in name or os.path.isabs(name) or relative.split(os.sep)[0] == os.pardir:
            raise ModelError(f"{name} lies outside the model's folder, so it is not read")
        try:
            return self.open(os.path.join(folder, relative), name)
        except UnicodeError:
            raise ModelError(f"{name} is not a file name") from None

    def includes(self, path: str) -> bool:
        try:
            status = os.stat(path)
        except OSError:
            return False
        return any(file.identity == (status.st_dev, status.st_ino) for file in self._files.values())

    def close(self) -> None:
        for file in self._files.values():
            file.close()
