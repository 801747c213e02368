"""Reading deflated members of a zip archive at any offset, although deflate can only be read forwards."""

from __future__ import annotations

import copy
import threading
import zlib
from collections import OrderedDict
from zipfile import ZipInfo

from mltool.errors import ModelError
from mltool.files.sources import Source

_BLOCK = 1 << 18
_CACHED_BLOCKS = 64
_PACKED_AT_ONCE = 1 << 16
_OPEN_MEMBERS = 4
_CURSORS = 8  # Of one member: threads read at several places in turn.
_MOST_MARKS = 128  # Of one member. Each takes some 100 KiB.


class _Cursor:
    """All that is needed to go on inflating from the start of block `number`."""

    def __init__(self, member: ZipInfo, packed: Source) -> None:
        self._member, self._packed = member, packed
        self._decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
        self.number = 0
        self._offset = 0  # In the packed bytes.
        self._crc = 0

    def copy(self) -> _Cursor:
        twin = copy.copy(self)
        twin._decompressor = self._decompressor.copy()
        return twin

    def advance(self) -> bytes:
        """Inflate one block. The last one tests the checksum, if the member has one."""
        left = self._member.file_size - self.number * _BLOCK
        size = min(_BLOCK, left)
        block = b""
        while len(block) < size:
            given = self._decompressor.unconsumed_tail
            if not given:
                given = self._packed.peek(self._offset, _PACKED_AT_ONCE)
                self._offset += len(given)
            more = self._decompressor.decompress(given, size - len(block))
            if not more and (not given or self._decompressor.eof):
                raise zlib.error("it ends early")
            block += more
        self.number += 1
        self._crc = zlib.crc32(block, self._crc)
        if size == left and self._member.CRC not in (None, self._crc):
            raise zlib.error(f"the CRC-32 of {self._member.filename} is wrong")
        return block


class _Places:
    """Where the inflating of one member can go on: where it lately stopped, and at marks along the way.

    Marks are set only after a reader has gone back, since most members are read once from end to end.
    """

    def __init__(self, member: ZipInfo, packed: Source) -> None:
        self._marks = {0: _Cursor(member, packed)}
        self._cursors: list[_Cursor] = []
        self._spacing = member.file_size // (_BLOCK * _MOST_MARKS) + 1
        self._has_gone_back = False

    def take(self, number: int) -> _Cursor:
        """The nearest cursor that is not past this block."""
        self._has_gone_back |= any(cursor.number > number for cursor in self._cursors)
        usable = (cursor for cursor in (*self._cursors, *self._marks.values()) if cursor.number <= number)
        nearest = max(usable, key=lambda cursor: cursor.number)
        if nearest not in self._cursors:
            return nearest.copy()
        self._cursors.remove(nearest)
        return nearest

    def mark(self, cursor: _Cursor) -> None:
        if self._has_gone_back and cursor.number % self._spacing == 0 and cursor.number not in self._marks:
            self._marks[cursor.number] = cursor.copy()

    def put_back(self, cursor: _Cursor) -> None:
        self._cursors = [*self._cursors[1 - _CURSORS :], cursor]


class Inflater:
    """Keeps the latest blocks of an archive's members, since threads ask for neighbouring ones out of order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._places: OrderedDict[ZipInfo, _Places] = OrderedDict()
        self._blocks: OrderedDict[tuple[ZipInfo, int], bytes] = OrderedDict()

    def read(self, member: ZipInfo, packed: Source, offset: int, size: int) -> bytes:
        if not size:
            return b""
        numbers = range(offset // _BLOCK, (offset + size - 1) // _BLOCK + 1)
        data = b"".join(self._block(member, packed, number) for number in numbers)
        return data[offset % _BLOCK : offset % _BLOCK + size]

    def _block(self, member: ZipInfo, packed: Source, number: int) -> bytes:
        with self._lock:
            if (member, number) not in self._blocks:
                try:
                    self._inflate_to(member, packed, number)
                except zlib.error as error:
                    raise ModelError(f"its compressed data is damaged or fails its checksum: {error}") from None
            return self._blocks[member, number]

    def _inflate_to(self, member: ZipInfo, packed: Source, number: int) -> None:
        if member not in self._places:
            self._places[member] = _Places(member, packed)
        self._places.move_to_end(member)
        places = self._places[member]
        if len(self._places) > _OPEN_MEMBERS:
            self._places.popitem(last=False)
        cursor = places.take(number)
        while cursor.number <= number:
            places.mark(cursor)
            key = member, cursor.number
            self._blocks.pop(key, None)
            self._blocks[key] = cursor.advance()
            if len(self._blocks) > _CACHED_BLOCKS:
                self._blocks.popitem(last=False)
        places.put_back(cursor)
