"""What all remote folders and their files have in common."""

from __future__ import annotations

import posixpath
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from mltool.errors import ModelError, RemoteError
from mltool.files.folders import Folder, outside_the_folder
from mltool.files.remote.cache import PAGE, PageCache
from mltool.files.remote.read_ahead import ByteRange, ReadAhead
from mltool.files.remote.workers import ProcessLock, in_background
from mltool.files.sources import DirectSource, Extent, Source

_NO_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")  # Control characters, and what UTF-8 cannot encode.


class Fetched(NamedTuple):
    """Some bytes of a file, with what the server said about the whole file as it sent them."""

    data: bytes
    file_size: int
    version: str | None  # Such as an ETag. It changes when the file does.


class AbsentError(ModelError):
    """The server has no such file, or hides that it has."""


class RemoteFile(DirectSource):
    """A file as it was when it was opened: bytes of another version are an error, and are never given out."""

    is_remote = True

    def __init__(self, folder: RemoteFolder, name: str) -> None:
        self.label = self._name = name
        self._folder = folder
        head, self.size, self.version = folder.fetch(name, 0, PAGE)
        folder.cache.keep(self, self._completed(head, 0, min(PAGE, self.size)))

    def fetch(self, start: int, stop: int) -> bytes:
        return self._completed(b"", start, stop)

    def _completed(self, data: bytes, start: int, stop: int) -> bytes:
        """A server may send less than it was asked for."""
        url = self._folder.url_of(self._name)
        while start + len(data) < stop:
            try:
                part = self._folder.fetch(self._name, start + len(data), stop)
            except AbsentError as error:
                raise RemoteError(f"{url}: it went away while it was being read ({error.cause})") from None
            if (part.file_size, part.version) != (self.size, self.version) or not part.data:
                raise changed(url)
            data += part.data
        return data

    def read_into(self, offset: int, target: memoryview) -> None:
        if fault := self.shortfall(offset, len(target)):
            raise ModelError(fault)
        self._folder.read_ahead.before_read(self, offset)
        self._folder.cache.read_into(self, offset, target)

    def begin_pass(self, offset: int, size: int) -> None:
        self._folder.read_ahead.begin_pass(ByteRange(self, offset, min(offset + size, self.size)))


class RemoteFolder(Folder):
    """A subclass says how to fetch and how to list. Each file is asked for once, whether it is there or not."""

    is_remote = True

    def __init__(self) -> None:
        self.cache = PageCache()
        self.read_ahead = ReadAhead(self.cache)
        self._files: dict[str, Source | AbsentError | RemoteError] = {}
        self._opening: dict[str, ProcessLock] = {}
        self._used: set[str] = set()

    @abstractmethod
    def fetch(self, name: str, start: int, stop: int) -> Fetched:
        """Bytes from `start` on, up to `stop` at most. Raises `AbsentError` or `RemoteError`."""

    @abstractmethod
    def url_of(self, name: str) -> str:
        """For messages, so without secrets."""

    def is_listed(self, name: str) -> bool | None:
        """None if only asking for the file can tell."""
        return None

    def new_source(self, name: str) -> Source:
        return RemoteFile(self, name)

    def open(self, name: str, label: str | None = None) -> Source:
        try:
            source = self.glance(name)
        except AbsentError as error:
            raise ModelError(f"cannot open {label or name}: {error.cause}") from None
        if not self.uses(name):
            self._used.add(_inside(name))
            source.label = label or name
        return source

    def glance(self, name: str) -> Source:
        name = _inside(name)
        source = self._opened(name)
        if isinstance(source, RemoteError):
            self._files.pop(name, None)  # It may work the next time.
        if isinstance(source, Exception):
            raise source
        return source

    def _opened(self, name: str) -> Source | AbsentError | RemoteError:
        with self._opening.setdefault(name, ProcessLock()):
            if name not in self._files:
                try:
                    self._files[name] = self.new_source(name)
                except (AbsentError, RemoteError) as error:
                    self._files[name] = error
            return self._files[name]

    def exists(self, name: str) -> bool:
        try:
            name = _inside(name)
            if isinstance(self._files.get(name), Source):
                return True
            if (is_listed := self.is_listed(name)) is not None:
                return is_listed
            self.glance(name)
        except ModelError:
            return False
        return True

    def uses(self, name: str) -> bool:
        return _inside(name) in self._used

    def will_open(self, names: Iterable[str]) -> None:
        for name in names:
            in_background(partial(self._open_ahead, name))

    def _open_ahead(self, name: str) -> None:
        self._opened(_inside(name))

    def will_look_at(self, extents: Iterable[Extent]) -> None:
        for each in _ranges(extents):
            self.cache.prefetch(*each)

    def will_read(self, extents: Iterable[Extent]) -> None:
        self.read_ahead.announce(_ranges(extents))

    def close(self) -> None:
        self.cache.clear()
        for source in list(self._files.values()):
            if isinstance(source, Source):
                source.close()


def changed(url: str) -> RemoteError:
    return RemoteError(f"{url}: it changed on the server while it was being read; try again")


def _ranges(extents: Iterable[Extent]) -> Iterator[ByteRange]:
    for extent in extents:
        file, offset, size = extent.source.in_file(extent.offset, extent.size)
        if isinstance(file, RemoteFile):
            yield ByteRange(file, offset, min(offset + size, file.size))


def _inside(name: str) -> str:
    """The name in its shortest form. Some servers take a backslash for a slash, so it counts as one."""
    relative = posixpath.normpath(name.replace("\\", "/"))
    if "://" in name or _NO_TEXT.search(name) or relative.split("/")[0] in ("", ".", ".."):
        raise outside_the_folder(name)
    return relative
