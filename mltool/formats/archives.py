"""A zip archive whose members are sources. A stored member is a place in the file, and costs nothing to open."""

from __future__ import annotations

import struct
import threading
import zipfile
import zlib
from collections import OrderedDict
from typing import IO

from mltool import limits
from mltool.errors import ModelError
from mltool.files.sources import Source, Stream, Window
from mltool.wording import byte_size

_BLOCK = 1 << 18
_CACHED_BLOCKS = 64
_OPEN_MEMBERS = 4
_LABEL = "its member of the archive"
# Everything that zipfile and its decompressors raise on a damaged archive.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, RuntimeError)


class Archive:
    """`members` are its files, in stored order."""

    def __init__(self, source: Source) -> None:
        try:
            archive = zipfile.ZipFile(Stream(source))
        except _DAMAGE:
            raise ModelError(
                "it begins as a zip archive, but its table of contents is unreadable; is it truncated?"
            ) from None
        self.members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        self._source, self._inflater = source, _Inflater(archive)

    def open(self, member: zipfile.ZipInfo) -> Source:
        if member.flag_bits & 1:
            raise ModelError("it is encrypted")
        if member.compress_type == zipfile.ZIP_STORED:
            # The member's own header may be longer than the table of contents says.
            lengths = struct.unpack("<HH", self._source.read(member.header_offset + 26, 4))
            return Window(self._source, member.header_offset + 30 + sum(lengths), member.file_size, _LABEL)
        if member.compress_type != zipfile.ZIP_DEFLATED:
            raise ModelError("it is compressed in another way than with deflate; unpack the archive")
        if member.file_size > min(limits.INFLATED_BYTES, 1100 * self._source.size):  # Deflate cannot pack tighter.
            raise ModelError(f"it claims to unpack to {byte_size(member.file_size)}, which is past the limit")
        return _Member(self._inflater, member)

    def checksum_holds(self, member: zipfile.ZipInfo) -> bool:
        if member.compress_type != zipfile.ZIP_STORED:
            return True  # zipfile tests it as it inflates the last block.
        crc = 0
        for block in self.open(member).blocks(0, member.file_size):
            crc = zlib.crc32(block, crc)
        return crc == member.CRC


class _Inflater:
    """Keeps the latest blocks of an archive's members, since threads ask for neighbouring ones out of order."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._lock = threading.Lock()
        self._streams: OrderedDict[zipfile.ZipInfo, IO[bytes]] = OrderedDict()
        self._blocks: OrderedDict[tuple[zipfile.ZipInfo, int], bytes] = OrderedDict()

    def block(self, member: zipfile.ZipInfo, index: int) -> bytes:
        with self._lock:
            if (member, index) not in self._blocks:
                try:
                    self._inflate_to(member, index)
                except _DAMAGE as error:
                    raise ModelError(f"its compressed data is damaged or fails its checksum: {error}") from None
            return self._blocks[member, index]

    def _inflate_to(self, member: zipfile.ZipInfo, index: int) -> None:
        stream = self._streams.pop(member, None)
        if stream is None or stream.tell() > index * _BLOCK:
            stream = self._archive.open(member)
        for number in range(stream.tell() // _BLOCK, index + 1):
            block = stream.read(_BLOCK)
            if len(block) != min(_BLOCK, member.file_size - number * _BLOCK):
                raise EOFError("it ends early")
            self._blocks.pop((member, number), None)
            self._blocks[member, number] = block
            if len(self._blocks) > _CACHED_BLOCKS:
                self._blocks.popitem(last=False)
        self._streams[member] = stream
        if len(self._streams) > _OPEN_MEMBERS:
            self._streams.popitem(last=False)


class _Member(Source):
    """One that is deflated."""

    label = _LABEL

    def __init__(self, inflater: _Inflater, member: zipfile.ZipInfo) -> None:
        self._inflater, self._member = inflater, member
        self.size = member.file_size

    def _read(self, offset: int, size: int) -> bytes:
        indices = range(offset // _BLOCK, (offset + size - 1) // _BLOCK + 1) if size else ()
        data = b"".join(self._inflater.block(self._member, index) for index in indices)
        return data[offset % _BLOCK : offset % _BLOCK + size]
