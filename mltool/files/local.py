"""Files and folders of this machine. Files are read, not mapped: a touched page would count against memory."""

from __future__ import annotations

import itertools
import os
import stat
import sys
import time
import weakref
from collections import deque
from collections.abc import Iterator

from mltool.errors import ModelError
from mltool.files.descriptors import READ_FLAGS, Descriptor
from mltool.files.file_names import is_file_name
from mltool.files.folders import Folder, outside_the_folder
from mltool.files.sources import DirectSource

_KEPT_OPEN = 60  # In the whole process, besides the first file of each model.
_MOST_REOPENED = 4  # Of the other files, so many stay open after a read: the next is likely to be in the same one.
_MOST_LISTED = 2000  # A subfolder may hold a whole data set.
_WORTH_AN_OPEN = 1 << 18  # Bytes. A smaller read is quicker to wait for its turn.

_kept_open: weakref.WeakSet[Descriptor] = weakref.WeakSet()
_reopened: deque[weakref.ref[File]] = deque()


class RegularFile(DirectSource):
    """A file as it was when it was opened: a read fails if the file has been written to since."""

    def __init__(self, descriptor: Descriptor, label: str) -> None:
        self.label = label
        status = os.fstat(descriptor.number)
        self.size = status.st_size
        self.identity = (status.st_dev, status.st_ino)
        # The second also tells of a rename. On Windows it may be the time of creation, which only tells of a copy.
        self.changed_at = max(status.st_mtime_ns, status.st_ctime_ns)
        self._version = _version_of(status)

    def is_at(self, path: str) -> bool:
        try:
            status = os.stat(path)
        except OSError:
            return False
        return self.identity == (status.st_dev, status.st_ino)

    def _fill(self, descriptor: Descriptor, offset: int, target: memoryview) -> None:
        while target:
            try:
                count = descriptor.read_into(offset, target)
            except OSError as error:
                raise self._unreadable(error) from None
            if not count:
                raise ModelError(f"{self.label} was truncated while it was being read")
            offset += count
            target = target[count:]
        self._require_unchanged(descriptor)

    def _unreadable(self, error: OSError) -> ModelError:
        return ModelError(f"cannot read {self.label}: {error.strerror}")

    def _require_unchanged(self, descriptor: Descriptor) -> None:
        """To be called after a read, so that a write during it is seen too."""
        if _version_of(os.fstat(descriptor.number)) != self._version:
            raise _changed(self.label)


class File(RegularFile):
    """One that has a path. Once closed it opens itself for each read, so tensors outlive their model."""

    def __init__(self, path: str, label: str) -> None:
        self.path = _absolute(path)
        descriptor = _open(self.path, label)
        super().__init__(descriptor, label)
        self._descriptor: Descriptor | None = descriptor
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        self._descriptor = None

    def close_if_many_are_open(self) -> None:
        if self._descriptor is None or len(_kept_open) >= _KEPT_OPEN:
            self._descriptor = None
        else:
            _kept_open.add(self._descriptor)

    def _reopen(self) -> Descriptor | None:
        """None once it is closed for good. Otherwise it takes the place of the file that was reopened longest ago."""
        if self._is_closed:
            return None
        descriptor = self._descriptor = _open(self.path, self.label)
        _reopened.append(weakref.ref(self))
        if len(_reopened) > _MOST_REOPENED and (oldest := _reopened.popleft()()):
            oldest._descriptor = None
        return descriptor

    def read_into(self, offset: int, target: memoryview) -> None:
        kept = self._descriptor or self._reopen()
        if kept and (len(target) < _WORTH_AN_OPEN or not kept.is_busy):
            self._fill(kept, offset, target)
            return
        own = _open(self.path, self.label)
        try:
            self._fill(own, offset, target)
        finally:
            own.close()

    def fill_in_turn(self, offset: int, target: memoryview, times: int) -> Iterator[None]:
        """Between the steps of numpy, each line of Python runs with a cold cache. So this does little but read."""
        kept = self._descriptor or self._reopen()
        if kept and Descriptor.serves_all_at_once:
            descriptor = kept
        else:
            descriptor = _open(self.path, self.label)
        size = len(target)
        try:
            for start in range(offset, offset + times * size, size):
                if descriptor.read_into(start, target) < size:
                    self._fill(descriptor, start, target)
                yield
            self._require_unchanged(descriptor)
        except OSError as error:
            raise self._unreadable(error) from None
        finally:
            if descriptor is not kept:
                descriptor.close()


class LocalFolder(Folder):
    """A folder on disk. Only its first and latest files stay open: a model may have a file for each tensor."""

    def __init__(self, path: str) -> None:
        self._path = _absolute(path)  # With links unresolved, since model caches are made of links.
        self._opened_at = time.time_ns()
        self._files: dict[str, File] = {}

    def _path_of(self, name: str) -> str:
        """Only the text of the name is tested, so a link may lead anywhere."""
        relative = os.path.normpath(name)
        parts = relative.split(os.sep)
        has_drive = bool(os.path.splitdrive(relative)[0])
        if "\0" in name or has_drive or parts[0] in ("", os.pardir):
            raise outside_the_folder(name)
        if not all(map(is_file_name, parts)):
            raise ModelError(f"{name} is not a file name on Windows, so it is not read")
        return os.path.join(self._path, relative)

    def open(self, name: str, label: str | None = None) -> File:
        path = self._path_of(name)
        key = os.path.normcase(path)
        if key not in self._files:
            try:
                file = File(path, label or name)
            except UnicodeError:
                raise ModelError(f"{name} is not a file name") from None
            # A file of weights may be opened long after its graph. A time in the future is only a wrong clock.
            if self._files and self._opened_at < file.changed_at <= time.time_ns():
                file.close()
                raise _changed(file.label)
            self._files[key] = file
            if len(self._files) > 1:
                file.close_if_many_are_open()
        return self._files[key]

    def exists(self, name: str) -> bool:
        try:
            path = self._path_of(name)
        except ModelError:
            return False
        return os.path.lexists(path) and not os.path.isdir(path)

    def names(self) -> list[str]:
        try:
            names = os.listdir(self._path)
        except OSError as error:
            raise ModelError(error.strerror or str(error)) from None
        return sorted(name for name in names if _is_file_or_broken_link(os.path.join(self._path, name)))

    def names_below(self) -> list[str]:
        names = []
        for subfolder in _visible_entries(self._path):
            for entry in _visible_entries(subfolder.path):
                if _is_file_or_broken_link(entry.path):
                    names.append(f"{subfolder.name}/{entry.name}")
        return sorted(names)

    def uses(self, name: str) -> bool:
        return os.path.normcase(os.path.join(self._path, os.path.normpath(name))) in self._files

    def glance(self, name: str) -> File:
        return File(self._path_of(name), name)

    def has_opened(self, path: str) -> bool:
        return any(file.is_at(path) for file in self._files.values())

    def close(self) -> None:
        for file in list(self._files.values()):
            file.close()


def _open(path: str, label: str) -> Descriptor:
    try:
        number = os.open(path, READ_FLAGS)
    except OSError as error:
        raise ModelError(f"cannot open {label}: {error.strerror}") from None
    if not stat.S_ISREG(os.fstat(number).st_mode):
        os.close(number)
        raise ModelError(f"{label} is not a regular file")
    return Descriptor(number)


def _absolute(path: str) -> str:
    """The working directory may change later. It may also be gone, so it is asked for only if it is needed."""
    if sys.platform == "win32":
        return os.path.abspath(path)  # Each drive has a working directory of its own.
    if os.path.isabs(path):
        return path
    try:
        return os.path.join(os.getcwd(), path)
    except FileNotFoundError:
        raise ModelError("the working directory no longer exists; give an absolute path") from None


def _version_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _changed(label: str) -> ModelError:
    return ModelError(f"{label} has changed since the model was opened; load it again")


def _is_file_or_broken_link(path: str) -> bool:
    return os.path.isfile(path) or (os.path.islink(path) and not os.path.exists(path))


def _visible_entries(path: str) -> list[os.DirEntry[str]]:
    """Nothing for a file, or for a folder that may not be read."""
    try:
        with os.scandir(path) as entries:
            return [entry for entry in itertools.islice(entries, _MOST_LISTED) if not entry.name.startswith(".")]
    except OSError:
        return []
