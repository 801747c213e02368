"""The sorted table, in LevelDB's layout, that a checkpoint's index is."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import google_crc32c

from mltool import limits
from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.formats.protobuf.wire import read_varint
from mltool.formats.signs import TABLE_MAGIC
from mltool.support.wording import byte_size

_FOOTER = 48
_TRAILER = 5  # After each block: a byte for its compression, and four of checksum.
_CRC_MASK = 0xA282EAD8
_PLAIN, _SNAPPY = 0, 1
_CORRUPT = "the checkpoint index is corrupt"


def masked_crc(blocks: Iterable[bytes]) -> int:
    """A CRC32C as LevelDB stores it: rotated, and with a constant added."""
    crc = 0
    for block in blocks:
        crc = google_crc32c.extend(crc, block)
    return int(((crc >> 15 | crc << 17) + _CRC_MASK) & 0xFFFFFFFF)


def entries(source: Source) -> Iterator[tuple[bytes, bytes]]:
    """Each key and its value."""
    footer = source.peek(source.size - _FOOTER, _FOOTER)
    if not footer.endswith(TABLE_MAGIC):
        raise ModelError("it does not end as a checkpoint index does; is it truncated?")
    _, _, after_metaindex = _handle(footer, 0)
    index_offset, index_size, _ = _handle(footer, after_metaindex)
    end = total = 0
    for _, handle in _block_entries(_block(source, index_offset, index_size)):
        offset, size, _ = _handle(handle, 0)
        if offset < end:
            raise ModelError(f"{_CORRUPT}: its blocks overlap")
        end = offset + size + 1
        for key, value in _block_entries(_block(source, offset, size)):
            total += len(key) + len(value)
            _check_size(total, limits.HEADER_BYTES)
            yield key, value


def _handle(data: bytes, at: int) -> tuple[int, int, int]:
    """The offset and size of a block, and the position after those."""
    offset, at = read_varint(data, at)
    return offset, *read_varint(data, at)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ModelError(f"the checkpoint index unpacks to more than the limit of {byte_size(limit)}")


def _block(source: Source, offset: int, size: int) -> bytes:
    if fault := source.shortfall(offset, size + _TRAILER):
        raise ModelError(f"a block of the checkpoint index {fault}")
    _check_size(size, limits.INDEX_BLOCK_BYTES)
    stored = source.read(offset, size + _TRAILER)
    if masked_crc([stored[:-4]]) != int.from_bytes(stored[-4:], "little"):
        raise ModelError(f"{_CORRUPT}: the block at byte {offset} does not match its checksum")
    if stored[size] == _PLAIN:
        return stored[:size]
    if stored[size] != _SNAPPY:
        raise ModelError(f"the checkpoint index uses the unknown compression {stored[size]}")
    import cramjam

    _check_size(read_varint(stored, 0)[0], limits.INDEX_BLOCK_BYTES)
    try:
        return bytes(cramjam.snappy.decompress_raw(stored[:size]))
    except cramjam.DecompressionError as error:
        raise ModelError(f"{_CORRUPT}: {error}") from None


def _block_entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """A key is stored as the length of the prefix that it shares with the one before, and the rest."""
    restarts = int.from_bytes(block[-4:], "little")  # The block ends with an offset for each, and their count.
    end = len(block) - 4 * (restarts + 1)
    at = key_bytes = 0
    key = b""
    while at < end:
        shared, at = read_varint(block, at)
        unshared, at = read_varint(block, at)
        value_size, at = read_varint(block, at)
        if shared > len(key):
            raise ModelError(_CORRUPT)
        key = key[:shared] + block[at : at + unshared]
        key_bytes += len(key)
        _check_size(key_bytes, limits.HEADER_BYTES)
        at += unshared + value_size
        if at <= end:
            yield key, block[at - value_size : at]
    if at != end:
        raise ModelError(_CORRUPT)
