"""The header of a GGUF file, which has no stated length: metadata, and then a list of the tensors."""

from __future__ import annotations

import copy
import struct
from typing import Any, NamedTuple

from mltool import limits
from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.model.attributes import Float32
from mltool.model.metadata import MetadataValue, StoredList
from mltool.support.wording import byte_size, decode

# The types of metadata values. A scalar's is given with its code in `struct`.
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_WINDOW = 1 << 16
_MARK_DISTANCE = 256


class Listing(NamedTuple):
    """What the header says about a tensor. The offset counts from the start of the data."""

    name: str
    shape: tuple[int, ...]
    code: int
    offset: int


class Header:
    """A cursor over the header. It never moves past the end of the file, or past the limit on a header's size."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.position = self._window_start = 0
        self._window = b""
        opening = self._bytes(8)
        # Nothing states the byte order. But the version is a small number, so only a big-endian one begins with zeros.
        self.order = ">" if opening[4:6] == b"\0\0" else "<"
        version = struct.unpack(f"{self.order}I", opening[4:])[0]
        if not opening.startswith(b"GGUF") or version not in (2, 3):
            raise ModelError(f"mltool reads GGUF versions 2 and 3, but this is {version} or no GGUF at all")

    def _skip(self, size: int) -> None:
        if self.position + size > self.source.size:
            raise ModelError(f"the header {self.source.shortfall(self.position, size)}")
        self.position += size
        if self.position > limits.HEADER_BYTES:
            raise ModelError(f"the header is past the limit of {byte_size(limits.HEADER_BYTES)}")

    def _bytes(self, size: int) -> bytes:
        at = self.position - self._window_start
        self._skip(size)
        if at + size > len(self._window):
            self._window_start = self.position - size
            at = 0
            self._window = self.source.peek(self._window_start, max(size, _WINDOW))
        return self._window[at : at + size]

    def take(self, code: str) -> Any:
        return struct.unpack(self.order + code, self._bytes(struct.calcsize(code)))[0]

    def count(self, least_size: int) -> int:
        """A number of items, each of which takes at least `least_size` bytes of the header."""
        count: int = self.take("Q")
        if count * least_size > min(self.source.size - self.position, limits.HEADER_BYTES):
            raise ModelError(
                f"the count {count} at byte {self.position - 8} cannot fit in the header; is it truncated?"
            )
        return count

    def text(self) -> str:
        return decode(self._bytes(self.take("Q")))

    def at(self, position: int) -> Header:
        """A cursor of its own, for reading an array later."""
        cursor = copy.copy(self)
        cursor.position = cursor._window_start = position
        cursor._window = b""
        return cursor

    def value(self, kind: int, depth: int = 0) -> MetadataValue:
        """A metadata value. Arrays, which hold the vocabulary, are only stepped over."""
        if kind in _SCALARS:
            number: int = self.take(_SCALARS[kind])
            if _SCALARS[kind] == "f":
                return Float32(number)
            return number
        if kind == _STRING:
            return self.text()
        if kind != _ARRAY:
            raise ModelError(f"its metadata has the unknown value type {kind} before byte {self.position}")
        if depth >= limits.NESTING:
            raise ModelError(f"its metadata is nested more than {limits.NESTING} deep")
        item_kind = self.take("I")
        # Scalars are skipped in one step. Other items are walked one by one, so their count is tested first.
        count = self.take("Q") if item_kind in _SCALARS else self.count(least_size=8)
        items = _Items(self, self.position, item_kind)
        self.skip_items(item_kind, count, depth)
        return StoredList(count, items.read)

    def skip_items(self, kind: int, count: int, depth: int = 0) -> None:
        if kind in _SCALARS:
            self._skip(count * struct.calcsize(_SCALARS[kind]))
        elif kind == _STRING:
            length = struct.Struct(f"{self.order}Q")
            for _ in range(count):
                self._skip(length.unpack(self._bytes(8))[0])
        else:
            for _ in range(count):
                self.value(kind, depth + 1)

    def listing(self) -> Listing:
        name = self.text()
        rank = self.take("I")
        if rank > limits.RANK:
            raise ModelError(f"{name}: its shape has {rank} dimensions, past the limit of {limits.RANK}")
        shape = tuple(reversed([self.take("Q") for _ in range(rank)]))  # GGUF lists the fastest-varying axis first.
        return Listing(name, shape, code=self.take("I"), offset=self.take("Q"))


class _Items:
    """The items of an array. Strings differ in size, so the places of some are kept as they are passed."""

    def __init__(self, header: Header, start: int, kind: int) -> None:
        self._header, self._kind = header, kind
        self._marks = {0: start}  # Mark n is the position of item n * _MARK_DISTANCE.

    def read(self, start: int, stop: int) -> list[MetadataValue]:
        mark = min(start // _MARK_DISTANCE, len(self._marks) - 1)
        cursor = self._header.at(self._marks[mark])
        while mark < start // _MARK_DISTANCE:
            cursor.skip_items(self._kind, _MARK_DISTANCE)
            mark += 1
            self._marks[mark] = cursor.position
        cursor.skip_items(self._kind, start % _MARK_DISTANCE)
        return [cursor.value(self._kind) for _ in range(stop - start)]
