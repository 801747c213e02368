"""A zip archive whose members are sources. A stored member is a place in the file, and costs nothing to open."""

from __future__ import annotations

import struct
import zipfile
import zlib

from mltool import limits
from mltool.errors import ModelError
from mltool.files.sources import Extent, LazyWindow, Source, Stream
from mltool.formats.inflation import Inflater
from mltool.support.wording import byte_size

_LABEL = "its member of the archive"
_FIXED_HEADER = 30  # It ends with the lengths of the name and of the extra field, which follow it.
_USUAL_PADDING = 128  # torch aligns its members to 64 bytes.
_HEAD = 1024
_ENCRYPTED = 1  # A bit of a member's flags.
_HIGHEST_RATIO = 1100  # Deflate cannot pack tighter.
# Everything that zipfile raises on a damaged archive.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, RuntimeError)


class Archive:
    """A zip archive whose table of contents is sound. `members` are its files, in stored order, without folders."""

    def __init__(self, source: Source) -> None:
        try:
            archive = zipfile.ZipFile(Stream(source))
        except _DAMAGE:
            raise ModelError(
                "it begins as a zip archive, but its table of contents is unreadable; is it truncated?"
            ) from None
        self.members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        self._source = source
        self._inflater = Inflater()

    def open(self, member: zipfile.ZipInfo) -> Source:
        if member.flag_bits & _ENCRYPTED:
            raise ModelError("it is encrypted")
        if member.compress_type == zipfile.ZIP_STORED:
            return self._stored_bytes(member, member.file_size)
        if member.compress_type != zipfile.ZIP_DEFLATED:
            raise ModelError("it is compressed in another way than with deflate; unpack the archive")
        if member.file_size > min(limits.INFLATED_BYTES, _HIGHEST_RATIO * self._source.size):
            raise ModelError(f"it claims to unpack to {byte_size(member.file_size)}, which is past the limit")
        return _DeflatedMember(self._inflater, member, self._stored_bytes(member, member.compress_size))

    def head_of(self, member: zipfile.ZipInfo) -> Extent:
        """Where the first few hundred bytes of a member are."""
        return Extent(self._source, member.header_offset, _HEAD)

    def _stored_bytes(self, member: zipfile.ZipInfo, size: int) -> Source:
        header = member.header_offset

        def locate() -> int:
            # The member's own header may be longer than the table of contents says.
            lengths = struct.unpack("<HH", self._source.read(header + _FIXED_HEADER - 4, 4))
            return header + _FIXED_HEADER + int(sum(lengths))

        latest_start = header + _FIXED_HEADER + len(member.filename) + _USUAL_PADDING
        return LazyWindow(self._source, header, latest_start, locate, size, _LABEL)

    def checksum_holds(self, member: zipfile.ZipInfo) -> bool:
        if member.compress_type != zipfile.ZIP_STORED:
            return True  # It is tested as the last block is inflated.
        crc = 0
        for block in self.open(member).blocks(0, member.file_size):
            crc = zlib.crc32(block, crc)
        return crc == member.CRC


class _DeflatedMember(Source):
    """The unpacked bytes of a member. They are inflated as they are read."""

    label = _LABEL
    is_compressed = True

    def __init__(self, inflater: Inflater, member: zipfile.ZipInfo, packed: Source) -> None:
        self._inflater, self._member, self._packed = inflater, member, packed
        self.size = member.file_size
        self.is_remote = packed.is_remote

    def in_file(self, offset: int, size: int) -> Extent:
        """It is inflated from its start, and is taken to be packed evenly."""
        return self._packed.in_file(0, self._packed.size * (offset + size) // (self.size or 1))

    def _read(self, offset: int, size: int) -> bytes:
        return self._inflater.read(self._member, self._packed, offset, size)
