"""torch's storages: the runs of bytes that tensors are views of. A pickle refers to each by a key."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.errors import ModelError
from mltool.files.sources import LazyWindow, Source
from mltool.formats.pytorch.inert import Call, Name

if TYPE_CHECKING:
    from zipfile import ZipInfo

    from mltool.formats.archives import Archive

_DTYPES = {
    "FloatStorage": dtypes.FLOAT32,
    "DoubleStorage": dtypes.FLOAT64,
    "HalfStorage": dtypes.FLOAT16,
    "BFloat16Storage": dtypes.BFLOAT16,
    "LongStorage": dtypes.INT64,
    "IntStorage": dtypes.INT32,
    "ShortStorage": dtypes.INT16,
    "CharStorage": dtypes.INT8,
    "ByteStorage": dtypes.UINT8,
    "BoolStorage": dtypes.BOOL,
    "ComplexFloatStorage": dtypes.COMPLEX64,
    "ComplexDoubleStorage": dtypes.COMPLEX128,
    "QInt8Storage": dtypes.INT8,
    "QUInt8Storage": dtypes.UINT8,
    "QInt32Storage": dtypes.INT32,
    "QUInt4x2Storage": dtypes.UINT4,
    "QUInt2x4Storage": dtypes.UINT2,
    "UntypedStorage": dtypes.UINT8,
}
_COUNT_BYTES = 8


@dataclass(frozen=True, eq=False)
class StorageReference:
    """What a persistent id says. `count` and `offset` are in elements, or in bytes where those are narrower."""

    storages: Storages
    key: str
    dtype: DType
    count: int
    offset: int = 0  # Early versions of torch had storages that are views of others.

    def open(self) -> Source:
        return self.storages.open(self.key)


class Storages(ABC):
    """The storages of one pickle. `resolve` collects the references to them, and no byte is read until `open`."""

    is_big_endian = False

    def __init__(self) -> None:
        self.references: dict[str, StorageReference] = {}  # The first to each key.
        self.used: set[str] = set()  # The keys that a listed tensor is made of.

    def resolve(self, identifier: Any) -> Any:
        """The value of a persistent id."""
        match identifier:
            case ("storage", Name(text=kind), str(key), _, int(count), *view) if count >= 0:
                dtype = _DTYPES.get(kind.rpartition(".")[2]) or dtypes.unknown(kind)
                reference = StorageReference(self, key, dtype, count)
                self.references.setdefault(key, reference)
                match view:
                    case [(_, int(offset), int(size))] if offset >= 0:
                        return StorageReference(self, key, dtype, size, offset)
                return reference
            case ("module", Name() as kind, *_):
                return kind  # A legacy file keeps the source code of a module's class beside its name.
        return Call(Name("persistent_id"), (identifier,))

    @abstractmethod
    def open(self, key: str) -> Source: ...

    def checksum_holds(self, key: str) -> bool:
        return True


class NoStorages(Storages):
    """For a pickle that torch.save did not write. It may refer to storages, but none can be opened."""

    def open(self, key: str) -> Source:
        raise ModelError("its values are not in this pickle; give the whole file that torch.save wrote")


class ZipStorages(Storages):
    """Each storage is a member of one folder of the archive, named after its key."""

    def __init__(self, archive: Archive, members: dict[str, ZipInfo], folder: str, is_big_endian: bool) -> None:
        super().__init__()
        self._archive, self._members, self._folder = archive, members, folder
        self.is_big_endian = is_big_endian
        self._intact: dict[str, bool] = {}

    def member_name(self, key: str) -> str:
        return f"{self._folder}/{key}"

    def open(self, key: str) -> Source:
        name = self.member_name(key)
        if name not in self._members:
            raise ModelError(f"its values should be in {name}, which the archive lacks")
        return self._archive.open(self._members[name])

    def checksum_holds(self, key: str) -> bool:
        if key not in self._intact:
            self._intact[key] = is_intact(self._archive, self._members[self.member_name(key)])
        return self._intact[key]


def is_intact(archive: Archive, member: ZipInfo) -> bool:
    """A member may have no checksum."""
    return not member.CRC or archive.checksum_holds(member)


class LegacyStorages(Storages):
    """They follow the pickles, each after its count of elements. They are little-endian on every machine."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source
        self._starts: dict[str, int] = {}

    def lay_out(self, keys: list[str], start: int) -> int:
        """Place the storages one after another from `start`. Returns where the last one ends."""
        for key in keys:
            reference = self.references.get(key)
            if reference is None or not reference.dtype.bits:
                raise ModelError(f"its pickle gives no known type for the storage {key}")
            self._starts[key] = start
            start += _COUNT_BYTES + reference.count * reference.dtype.item_size
        return start

    def open(self, key: str) -> Source:
        if key not in self._starts:
            raise ModelError(f"its values should be in the storage {key}, which the file lacks")
        reference = self.references[key]
        start = self._starts[key]
        first = start + _COUNT_BYTES

        def locate() -> int:
            count = int.from_bytes(self._source.read(start, _COUNT_BYTES), "little")
            if count != reference.count:
                cause = f"its storage should have {reference.count:,} elements, but says that it has {count:,}"
                raise ModelError(cause)
            return first

        size = reference.count * reference.dtype.item_size
        return LazyWindow(self._source, start, first, locate, size, "its storage")
