"""Long runs of varints, decoded with numpy."""

from __future__ import annotations

import bisect

from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Storage, Strings
from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.formats.protobuf.wire import LONGEST_VARINT
from mltool.support.lazy import Array, np

_BLOCK = 1 << 14
_CORRUPT = "its list of numbers is corrupt"


def decode_varints(data: bytes, most: int | None = None) -> tuple[Array, int]:
    """The first `most` whole varints as uint64, and the bytes that they take."""
    octets = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(octets < 0x80)[:most]
    lengths = np.diff(ends, prepend=-1)
    longest = int(lengths.max(initial=0))
    if longest > LONGEST_VARINT:
        raise ModelError(_CORRUPT)
    # The last byte of a varint has its highest bits, so all are read backwards, a byte of each at a time.
    values = octets[ends].astype(np.uint64)
    for back in range(1, longest):
        values = np.where(lengths > back, values << 7 | octets.take(ends - back, mode="clip") & 0x7F, values)
    if not len(ends):
        return values, 0
    return values, int(ends[-1]) + 1


class PackedVarints(Storage):
    """A packed list in a file. One pass notes where blocks of it begin, so that any range can be read."""

    def __init__(self, source: Source, offset: int, size: int, dtype: DType) -> None:
        self._source = source
        self._dtype = dtype
        # For each block, and for the end: where it begins in the file, and the index of its first number.
        self._offsets = [offset]
        self._indices = [0]
        stop = offset + size
        while offset < stop:
            is_last_byte = np.frombuffer(source.read(offset, min(_BLOCK, stop - offset)), np.uint8) < 0x80
            tail = is_last_byte[-LONGEST_VARINT:]
            if not tail.any():
                raise ModelError(_CORRUPT)
            unfinished = int(tail[::-1].argmax())  # These bytes begin the next block.
            offset += len(is_last_byte) - unfinished
            self._offsets.append(offset)
            self._indices.append(self._indices[-1] + int(np.count_nonzero(is_last_byte)))
        self.count = self._indices[-1]

    def read(self, start: int, stop: int) -> Array:
        first = bisect.bisect_right(self._indices, start) - 1
        last = max(first, bisect.bisect_left(self._indices, stop))
        data = self._source.read(self._offsets[first], self._offsets[last] - self._offsets[first])
        skipped = self._indices[first]
        return decode_varints(data)[0][start - skipped : stop - skipped].astype(self._dtype.numpy)


def read_lengths(source: Source, offset: int, size: int, count: int) -> tuple[Array, int]:
    """The `count` varints that the bytes begin with, and the offset after them."""
    lengths, used = decode_varints(source.read(offset, min(size, LONGEST_VARINT * count)), count)
    if len(lengths) < count or int(lengths.max(initial=0)) > size:
        raise ModelError(f"its {size} bytes do not hold the lengths of {count} strings")
    return lengths.astype(np.int64), offset + used


def strings_between(source: Source, start: int, stop: int, lengths: Array) -> Strings:
    bounds = np.concatenate([[start], start + np.cumsum(lengths)])
    if bounds[-1] != stop:
        raise ModelError(f"its strings need {bounds[-1] - start} bytes, but {stop - start} are stored")
    return Strings(source, bounds)
