"""FlatBuffers tables, read from a source with every offset checked. The library's reader wants the file in memory."""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import Any

from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.support.wording import decode

_PAGE = 4096
_CACHED_PAGES = 256
_MOST_SLOTS = 64


class FlatBuffer:
    """The bytes of a file, in cached pages. Each is read with the next, so that a small read lies within one."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._page = lru_cache(_CACHED_PAGES)(lambda index: source.peek(index * _PAGE, 2 * _PAGE))
        # Tables may share vectors, so a small file could describe a vast model. Real ones share little.
        self.allowance: float = 16 * source.size

    def root(self) -> Table:
        return Table(self, self.scalar("I", 0))

    def read(self, position: int, size: int) -> bytes:
        if position < 0 or position + size > self.source.size:
            raise ModelError(f"a table {self.source.shortfall(position, size)}")
        if size > _PAGE:
            return self.source.read(position, size)
        return self._page(position // _PAGE)[position % _PAGE : position % _PAGE + size]

    def scalar(self, code: str, position: int) -> Any:
        return struct.unpack(f"<{code}", self.read(position, struct.calcsize(code)))[0]

    def vector_bytes(self, position: int, size: int) -> bytes:
        data = self.read(position, size)
        self.allowance -= size
        if self.allowance < 0:
            raise ModelError("its tables refer to the same data over and over; the file is corrupt")
        return data


class Table:
    """A field goes by its slot, and a `code` is that of `struct`. An absent vector or text reads as an empty one."""

    __slots__ = ("_buffer", "_offsets", "_position")

    def __init__(self, buffer: FlatBuffer, position: int) -> None:
        self._buffer = buffer
        self._position = position
        # A vtable is its own size, that of the table, and then the offset of each field, all in 16 bits.
        vtable = position - buffer.scalar("i", position)
        slots = min(max(0, buffer.scalar("H", vtable) // 2 - 2), _MOST_SLOTS)
        self._offsets = struct.unpack(f"<{slots}H", buffer.read(vtable + 4, 2 * slots))

    @property
    def source(self) -> Source:
        return self._buffer.source

    def _field(self, slot: int) -> int | None:
        """Where the field is. None if it was left out."""
        if slot >= len(self._offsets) or not self._offsets[slot]:
            return None
        position: int = self._position + self._offsets[slot]
        return position

    def _target(self, slot: int) -> int | None:
        """Where the table, vector or text is that the field points to."""
        field = self._field(slot)
        if field is None:
            return None
        target: int = field + self._buffer.scalar("I", field)
        return target

    def has(self, slot: int) -> bool:
        return self._field(slot) is not None

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        field = self._field(slot)
        if field is None:
            return default
        return self._buffer.scalar(code, field)

    def table(self, slot: int) -> Table | None:
        target = self._target(slot)
        if target is None:
            return None
        return Table(self._buffer, target)

    def extent(self, slot: int) -> tuple[int, int]:
        """Where the items of a vector start, and their count."""
        target = self._target(slot)
        if target is None:
            return 0, 0
        return target + 4, self._buffer.scalar("I", target)

    def numbers(self, slot: int, code: str) -> tuple[Any, ...]:
        start, count = self.extent(slot)
        data = self._buffer.vector_bytes(start, count * struct.calcsize(code))
        return struct.unpack(f"<{count}{code}", data)

    def text(self, slot: int) -> str:
        return decode(self._buffer.vector_bytes(*self.extent(slot)))

    def tables(self, slot: int) -> list[Table]:
        start = self.extent(slot)[0]
        return [Table(self._buffer, start + 4 * index + offset) for index, offset in enumerate(self.numbers(slot, "I"))]
