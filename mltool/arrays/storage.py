"""The ways in which elements are stored. Each reads a range of them, and does nothing until asked."""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.errors import ModelError
from mltool.files.sources import Extent, Source
from mltool.support.lazy import Array, np

CHUNK_BYTES = 1 << 22  # Of strings, whose number says nothing of their size.


class Transposition(NamedTuple):
    """The values of a storage as they lie in the file. Axis i of `stored` is the tensor's axis `axes[i]`."""

    stored: Storage
    stored_shape: tuple[int, ...]
    axes: tuple[int, ...]

    @property
    def order(self) -> tuple[int, ...]:
        """The transpose that makes the tensor of `stored`."""
        return tuple(self.axes.index(axis) for axis in range(len(self.axes)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored_shape[axis] for axis in self.order)


class Storage(ABC):
    """The elements of one tensor, without its shape."""

    stored_bytes = 0
    fault: str | None = None  # Why reading will fail, where that is known without trying.
    encoded: Storage | None = None  # The bytes, where the same bytes mean the same values but are costly to decode.
    transposition: Transposition | None = None  # Where a range of elements is scattered over all of the file.
    parts: Sequence[Storage] = ()  # The storages that it reads from.

    @property
    def place(self) -> tuple[Source, int] | None:
        """Where the bytes start, for storage that several tensors may share."""
        return None

    @abstractmethod
    def read(self, start: int, stop: int) -> Array:
        """The elements [start, stop) in row-major order, as a flat array that the caller must not change."""

    def fill_in_turn(self, start: int, target: Array, times: int) -> Iterator[None]:
        """As `Source.fill_in_turn`, for a flat, contiguous array of the type that `read` gives."""
        for first in range(start, start + times * len(target), len(target)):
            target[...] = self.read(first, first + len(target))
            yield

    def repeats_from(self) -> int | None:
        """The index from which all elements are the same, for storage that holds that value once."""
        return None

    def most_at_once(self, start: int) -> int:
        """How many elements from here on fit in a chunk's memory, where they may be large. At least one."""
        return sys.maxsize

    def verify(self) -> None:  # noqa: B027
        """Test the checksum, if there is one."""

    def as_bits(self, unsigned: DType) -> Storage:
        """The bits of each element, as an integer of its size. Plain storage never makes an array of its own dtype."""
        return Mapped(self, lambda values: values.view(unsigned.numpy))

    def plain_bytes(self) -> bytes | None:
        """All of a small storage, if it is just its elements side by side, little-endian and with nothing to verify."""
        return None

    def extents(self) -> list[Extent]:
        """The bytes that reading every element will need, as far as that is known without reading."""
        if self.place:
            return [Extent(*self.place, self.stored_bytes)]
        return [extent for part in self.parts for extent in part.extents()]


class Unreadable(Storage):
    """Stands for elements that cannot be read. Every read raises its fault, even an empty one."""

    def __init__(self, fault: str) -> None:
        self.fault = fault

    def read(self, start: int, stop: int) -> Array:
        raise ModelError(str(self.fault))


class Deferred(Storage):
    """Storage whose set-up decodes something, and so waits for the first read."""

    def __init__(self, build: Callable[[], Storage], stored_bytes: int) -> None:
        self._build = build
        self.stored_bytes = stored_bytes

    @cached_property
    def _storage(self) -> Storage:
        return self._build()

    def read(self, start: int, stop: int) -> Array:
        return self._storage.read(start, stop)

    def repeats_from(self) -> int | None:
        return self._storage.repeats_from()

    def most_at_once(self, start: int) -> int:
        return self._storage.most_at_once(start)

    def verify(self) -> None:
        self._storage.verify()


class InMemory(Storage):
    """An array that is already at hand. Reads are views of it."""

    def __init__(self, values: Array) -> None:
        self._values = values.reshape(-1)
        self.stored_bytes = values.nbytes
        if values.dtype == object:
            self.stored_bytes = sum(map(len, self._values))

    def read(self, start: int, stop: int) -> Array:
        return self._values[start:stop]


class Raw(Storage):
    """Elements side by side, each in at least one byte."""

    def __init__(self, source: Source, offset: int, count: int, dtype: DType, big_endian: bool = False) -> None:
        self._source = source
        self._offset = offset
        self._dtype = dtype
        self._big_endian = big_endian
        self.stored_bytes = count * dtype.item_size
        self.fault = source.shortfall(offset, self.stored_bytes)

    @property
    def place(self) -> tuple[Source, int]:
        return self._source, self._offset

    def read(self, start: int, stop: int) -> Array:
        if self.fault:
            raise ModelError(self.fault)
        dtype = self._dtype
        data = np.empty((stop - start) * dtype.item_size, np.uint8)
        self._source.read_into(self._offset + start * dtype.item_size, data.data)
        if dtype is dtypes.BOOL:
            return data.astype(bool)
        if dtype.bits < 8:
            data &= (1 << int(dtype.bits)) - 1
        if self._big_endian:
            word = dtype.item_size
            if dtype.kind == "complex":
                word //= 2  # Each of its two parts is swapped by itself.
            data.view(f"u{word}").byteswap(inplace=True)
        return data.view(dtype.numpy)

    def fill_in_turn(self, start: int, target: Array, times: int) -> Iterator[None]:
        if self._is_plain and self._dtype is not dtypes.BOOL:
            return self._source.fill_in_turn(self._offset + start * target.itemsize, target.view(np.uint8).data, times)
        return super().fill_in_turn(start, target, times)

    @property
    def _is_plain(self) -> bool:
        return not (self.fault or self._big_endian or self._dtype.bits < 8)

    def plain_bytes(self) -> bytes | None:
        if not self._is_plain:
            return None
        return self._source.peek(self._offset, self.stored_bytes)

    def as_bits(self, unsigned: DType) -> Storage:
        if self._dtype.bits < 8:
            return super().as_bits(unsigned)  # Its spare bits must be cleared.
        return Raw(self._source, self._offset, self.stored_bytes // unsigned.item_size, unsigned, self._big_endian)


class Packed(Storage):
    """Elements of under eight bits in one stream of bytes, lowest bits first."""

    def __init__(self, stream: Storage, dtype: DType) -> None:
        self._stream = stream
        self._dtype = dtype
        self.stored_bytes = stream.stored_bytes
        self.fault = stream.fault

    @property
    def place(self) -> tuple[Source, int] | None:
        return self._stream.place

    def read(self, start: int, stop: int) -> Array:
        bits = int(self._dtype.bits)
        group = 8 // math.gcd(bits, 8)  # This many elements fill whole bytes.
        skipped = start % group
        data = self._stream.read((start - skipped) * bits // 8, -(-stop * bits // 8))
        if 8 % bits:  # Elements straddle bytes.
            single = np.unpackbits(data, count=(stop - start + skipped) * bits, bitorder="little")
            codes = np.packbits(single.reshape(-1, bits), axis=1, bitorder="little")
        else:
            codes = np.empty((len(data), group), np.uint8)
            for position in range(group):
                codes[:, position] = (data >> position * bits) & ((1 << bits) - 1)
        return codes.reshape(-1)[skipped : skipped + stop - start].view(self._dtype.numpy)


class Mapped(Storage):
    """Elements computed from those of another storage, `width` of them for each."""

    def __init__(self, inner: Storage, convert: Callable[[Array], Array], width: int = 1) -> None:
        self._inner = inner
        self._convert = convert
        self._width = width
        self.stored_bytes = inner.stored_bytes
        self.fault = inner.fault
        self.parts = (inner,)
        if width == 1 and inner.transposition:
            self.transposition = inner.transposition._replace(stored=Mapped(inner.transposition.stored, convert))

    def read(self, start: int, stop: int) -> Array:
        return self._convert(self._inner.read(start * self._width, stop * self._width))

    def repeats_from(self) -> int | None:
        if self._width == 1:
            return self._inner.repeats_from()
        return None

    def most_at_once(self, start: int) -> int:
        if self._width == 1:
            return self._inner.most_at_once(start)
        return max(1, CHUNK_BYTES // self._width)  # Strings of one width are made of that many bytes.

    def verify(self) -> None:
        self._inner.verify()


class Checked(Storage):
    """Storage with a checksum, which is tested once."""

    def __init__(self, inner: Storage, checksum_holds: Callable[[], bool], stored_bytes: int) -> None:
        self._inner = inner
        self._checksum_holds = checksum_holds
        self.stored_bytes = stored_bytes
        self.fault = inner.fault
        self.transposition = inner.transposition
        self.parts = (inner,)

    @cached_property
    def _intact(self) -> bool:
        return self._checksum_holds()

    def read(self, start: int, stop: int) -> Array:
        return self._inner.read(start, stop)

    def fill_in_turn(self, start: int, target: Array, times: int) -> Iterator[None]:
        return self._inner.fill_in_turn(start, target, times)

    def most_at_once(self, start: int) -> int:
        return self._inner.most_at_once(start)

    def as_bits(self, unsigned: DType) -> Storage:
        return Checked(self._inner.as_bits(unsigned), lambda: self._intact, self.stored_bytes)

    def verify(self) -> None:
        if not self.fault and not self._intact:
            raise ModelError("its bytes do not match their checksum; the file is damaged, so copy or save it again")


class Filled(Storage):
    """A few elements, of which the last repeats to the end of the tensor."""

    def __init__(self, head: Storage, count: int) -> None:
        self._head = head
        self._count = count
        self.stored_bytes = head.stored_bytes

    def read(self, start: int, stop: int) -> Array:
        values = self._head.read(min(start, self._count - 1), min(max(stop, start + 1), self._count))
        missing = stop - start - len(values)
        if missing > 0:
            return np.concatenate([values, np.repeat(values[-1:], missing)])
        return values[: stop - start]

    def repeats_from(self) -> int:
        return self._count - 1

    def most_at_once(self, start: int) -> int:
        if start < self._count - 1:
            return self._head.most_at_once(start)
        return sys.maxsize  # The repeats of a string are one object.


class Sparse(Storage):
    """Zeros, but for `values` at the given flat positions."""

    def __init__(self, positions: Array, values: Array, elements: int) -> None:
        if len(positions) != len(values):
            raise ModelError(f"the sparse tensor has {len(values)} values but {len(positions)} indices")
        order = np.argsort(positions, kind="stable")
        self._positions = positions[order]
        self._values = values[order]
        if len(positions) and not 0 <= self._positions[0] <= self._positions[-1] < elements:
            raise ModelError("an index of the sparse tensor lies outside its shape")
        if (np.diff(self._positions) == 0).any():
            raise ModelError("the sparse tensor has two values for one index")

    def read(self, start: int, stop: int) -> Array:
        dense = zeros(stop - start, self._values.dtype)
        low, high = np.searchsorted(self._positions, [start, stop])
        dense[self._positions[low:high] - start] = self._values[low:high]
        return dense

    def repeats_from(self) -> int:
        if not len(self._positions):
            return 0
        return int(self._positions[-1]) + 1


class Strings(Storage):
    """Strings side by side. `bounds` has where each begins in the source, and where the last ends."""

    def __init__(self, source: Source, bounds: Array) -> None:
        if (np.diff(bounds) < 0).any():
            raise ModelError("the offsets of its strings are corrupt")
        self._source = source
        self._bounds = bounds

    def read(self, start: int, stop: int) -> Array:
        first = int(self._bounds[start])
        ends = (self._bounds[start : stop + 1] - first).tolist()
        data = self._source.read(first, ends[-1])
        return string_array([data[ends[index] : ends[index + 1]] for index in range(stop - start)])

    def most_at_once(self, start: int) -> int:
        stop = int(np.searchsorted(self._bounds, self._bounds[start] + CHUNK_BYTES, "right")) - 1
        return max(1, stop - start)


def string_array(strings: list[bytes]) -> Array:
    return np.array(strings, dtype=object)


def zeros(count: int, dtype: object) -> Array:
    empty: Array = np.zeros(count, dtype)  # type: ignore[call-overload]
    if empty.dtype == object:
        empty[:] = b""
    return empty


def dense(source: Source, offset: int, size: int, count: int, dtype: DType, *, packed: bool = True) -> Storage:
    """`count` little-endian elements that should take `size` bytes. Narrow ones share bytes if `packed`."""
    packed = packed and dtype.bits < 8
    needed = dtype.size_of(count) if packed else count * dtype.item_size
    if size != needed:
        return Unreadable(f"{count} {dtype} elements need {needed} bytes, but {size} are stored")
    if packed:
        return Packed(Raw(source, offset, size, dtypes.UINT8), dtype)
    return Raw(source, offset, count, dtype)
