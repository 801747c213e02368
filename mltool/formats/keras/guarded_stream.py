"""The file object that libhdf5 reads through. It withholds the damaged structures that libhdf5 would not survive."""

from __future__ import annotations

import struct
from typing import Any

from mltool.errors import ModelError
from mltool.files.sources import Source, Stream

_GLOBAL_HEAP = b"GCOL\x01"
_HEAP_HEADER = _OBJECT_HEADER = 16
_FREE_SPACE = 0  # The index of the object that stands for it.


class GuardedStream(Stream):
    """`fault` says why a read was refused. It is kept here, since h5py may put an error of its own in its place."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.fault: str | None = None

    def readinto(self, target: Any) -> int:
        offset = self.tell()
        view = memoryview(target).cast("B")
        try:
            count = super().readinto(view)
            if view[: len(_GLOBAL_HEAP)] == _GLOBAL_HEAP:
                _require_sound_heap(self._source, offset)
        except ModelError as error:
            self.fault = error.cause
            raise OSError(error.cause) from None
        view[count:] = bytes(len(view) - count)  # h5py would leave there whatever the memory held.
        return count


def _require_sound_heap(source: Source, offset: int) -> None:
    """A global heap holds strings. libhdf5 steps through it by their sizes, and a step of zero never ends."""
    (size,) = struct.unpack("<Q", source.read(offset + 8, 8))
    position = _HEAP_HEADER
    heap = source.read(offset, size)
    while position + _OBJECT_HEADER <= size:
        index, length = struct.unpack_from("<H6xQ", heap, position)
        step = length  # That of the free space includes its header.
        if index != _FREE_SPACE:
            padding = -length % 8
            step += _OBJECT_HEADER + padding
        if step < _OBJECT_HEADER or position + step > size:
            raise ModelError(f"its HDF5 structure is damaged: the heap of strings at offset {offset} is corrupt")
        position += step
