"""A parsed protobuf file, and the way back to the values that were left in it."""

from __future__ import annotations

from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from mltool import limits
from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import InMemory, Mapped, Raw, Storage, string_array
from mltool.errors import ModelError
from mltool.files.sources import Memory, Source
from mltool.formats.protobuf.schema import Message, message_class
from mltool.formats.protobuf.skimmer import Cuts, skim
from mltool.formats.protobuf.varints import PackedVarints
from mltool.formats.protobuf.wire import LONGEST_VARINT
from mltool.support.lazy import Array, np

# By protobuf's field type.
_LIST_DTYPES = {
    1: dtypes.FLOAT64,
    2: dtypes.FLOAT32,
    3: dtypes.INT64,
    4: dtypes.UINT64,
    5: dtypes.INT32,
    8: dtypes.BOOL,
    12: dtypes.STRING,
    13: dtypes.UINT32,
}


@dataclass(frozen=True)
class Document:
    """Where a field of a tensor was cut out, its message holds only a `cut_key`. So ask these methods for values."""

    root: Message
    source: Source
    cuts: Cuts = field(default_factory=dict)

    def payload(self, tensor: Message, name: str) -> tuple[Source, int, int]:
        """The source, offset and size of a bytes field."""
        if place := self._cut(tensor, name):
            return self.source, *place
        data = getattr(tensor, name)
        return Memory(data), 0, len(data)

    def list_bytes(self, tensor: Message, name: str) -> int:
        """What the file spends on a repeated field."""
        if place := self._cut(tensor, name):
            return place[1]
        dtype = _list_dtype(tensor, name)
        values = getattr(tensor, name)
        if dtype.kind == "int":
            # A varint holds 7 bits a byte, and a negative number is written as 64 bits.
            return sum(LONGEST_VARINT if value < 0 else (value.bit_length() + 6) // 7 or 1 for value in values)
        if dtype is dtypes.STRING:
            return sum(map(len, values))
        return len(values) * dtype.item_size

    def elements(self, tensor: Message, name: str, dtype: DType) -> tuple[Storage, int]:
        """A repeated field read as elements of `dtype`, and their count. Integers hold the bits of narrow floats."""
        storage, count = self._list(tensor, name)
        if dtype.kind == "complex":
            if count % 2:
                raise ModelError(f"{name} has {count} numbers, but complex values come in pairs")
            return Mapped(storage, lambda parts: parts.view(dtype.numpy), width=2), count // 2
        if dtype is _list_dtype(tensor, name):
            return storage, count
        return Mapped(storage, lambda integers: _narrowed(integers, dtype)), count

    def _list(self, tensor: Message, name: str) -> tuple[Storage, int]:
        dtype = _list_dtype(tensor, name)
        place = self._cut(tensor, name)
        if place is None:
            values = getattr(tensor, name)
            if dtype is dtypes.STRING:
                return InMemory(string_array(list(values))), len(values)
            return InMemory(np.fromiter(values, dtype.numpy, len(values))), len(values)
        offset, size = place
        if dtype.kind != "float":
            varints = PackedVarints(self.source, offset, size, dtype)
            return varints, varints.count
        if size % dtype.item_size:
            raise ModelError(f"{name} has {size} bytes, which is no whole number of {dtype} values")
        return Raw(self.source, offset, size // dtype.item_size, dtype), size // dtype.item_size

    def _cut(self, tensor: Message, name: str) -> tuple[int, int] | None:
        """The offset and size of a field in the file, if it was cut out."""
        cuts = self.cuts.get(tensor.cut_key)
        if cuts is None:
            return None
        return cuts.get(name)


def _list_dtype(tensor: Message, name: str) -> DType:
    return _LIST_DTYPES[tensor.DESCRIPTOR.fields_by_name[name].type]


def _narrowed(integers: Array, dtype: DType) -> Array:
    if dtype is dtypes.BOOL:
        return integers.astype(bool)
    bits = integers.astype(f"u{dtype.item_size}")
    if dtype.bits < 8:
        bits = bits & ((1 << int(dtype.bits)) - 1)
    return bits.view(dtype.numpy)


def parse_bytes(data: bytes | bytearray, name: str) -> Message:
    try:
        return message_class(name).FromString(memoryview(data))  # protobuf 5 takes no bytearray.
    except (DecodeError, UnicodeDecodeError):
        raise ModelError(
            f"its {name.partition('.')[2]} message is corrupt, has a name that is not UTF-8, "
            f"or is nested more than {limits.NESTING} deep"
        ) from None


def parse_binary(source: Source, name: str) -> Document:
    skimmed, cuts = skim(source, message_class(name).DESCRIPTOR)
    return Document(parse_bytes(skimmed, name), source, cuts)
