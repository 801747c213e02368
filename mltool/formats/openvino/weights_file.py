"""The .bin of a model. It has no header: each constant in the XML says where its bytes are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from xml.etree.ElementTree import Element

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Deferred, Mapped, Packed, Raw, Storage, Strings, dense
from mltool.arrays.tensor import Tensor, absent_tensor, stored_tensor
from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.formats.openvino.document import INTEGER, required_integer, required_text, split_list
from mltool.formats.openvino.element_types import dtype_named
from mltool.formats.origin import Origin
from mltool.support.lazy import Array, np

_OWNER = "the constant"  # As errors call it.
_WORD = 4  # The bytes of a count or an offset among strings.


class WeightsFile:
    """If it is missing, the constants are still listed, and fail when they are read."""

    def __init__(self, origin: Origin) -> None:
        stem = origin.name.rpartition(".")[0] or origin.name
        self._source: Source | None = None
        self._fault = ""  # Why there is no source.
        self._name = f"{stem}.bin" if stem else "a .bin"
        try:
            self._source = origin.folder.open(self._name)
        except ModelError as error:
            self._fault = error.cause

    def tensor(self, name: str, data: Element | None) -> Tensor:
        """`data` is the element of that name in a Const layer."""
        if data is None:
            return absent_tensor(name, f"{_OWNER} has no data element")
        try:
            spelling = required_text(data, "element_type", _OWNER)
            shape = _shape(required_text(data, "shape", _OWNER))
        except ModelError as error:
            return absent_tensor(name, error.cause)
        dtype = dtype_named(spelling) or dtypes.unknown(spelling)
        return stored_tensor(name, dtype, shape, partial(self._storage, data, dtype))

    def note_on_surplus(self, constants: Iterable[Mapping[str, str]]) -> str | None:
        """There is no checksum, so its size is the only sign that it was written with another XML file."""
        ends = []
        for data in constants:
            offset = data.get("offset", "").strip()
            size = data.get("size", "").strip()
            if INTEGER.fullmatch(offset) and INTEGER.fullmatch(size):
                ends.append(int(offset) + int(size))
        if self._source is None or not ends or self._source.size <= max(ends):
            return None
        return (
            f"its constants end at byte {max(ends):,}, but {self._name} has {self._source.size:,}; "
            "was that saved with another XML file?"
        )

    def _storage(self, data: Element, dtype: DType, count: int) -> Storage:
        offset = required_integer(data, "offset", _OWNER)
        size = required_integer(data, "size", _OWNER)
        if count == 0:
            size = 0  # OpenVINO stores one element's bytes all the same.
        if self._source is None:
            raise ModelError(self._fault)
        if fault := self._source.shortfall(offset, size):
            raise ModelError(fault)
        if dtype is dtypes.STRING and count:
            return Deferred(partial(_strings, self._source, offset, size, count), size)
        if dtype.bits == 1 and size == dtype.size_of(count):
            # Single bits come highest first, unlike all other narrow types.
            return Packed(Mapped(Raw(self._source, offset, size, dtypes.UINT8), _reverse_bits), dtype)
        return dense(self._source, offset, size, count, dtype)


def _shape(text: str) -> list[int]:
    sizes = split_list(text)
    if not all(map(INTEGER.fullmatch, sizes)):
        raise ModelError(f"{_OWNER} has the shape {text[:40]!r}, where integers are expected")
    return [int(size) for size in sizes]


def _reverse_bits(data: Array) -> Array:
    return np.packbits(np.unpackbits(data), bitorder="little")


def _strings(source: Source, offset: int, size: int, count: int) -> Storage:
    """Their number, the offset at which each begins and the last ends, and then the text."""
    header_size = (count + 2) * _WORD
    if size < header_size:
        raise ModelError(f"the offsets of {count} strings need {header_size} bytes, but {size} are stored")
    header = np.frombuffer(source.read(offset, header_size), "<u4").astype(np.int64)
    if header[0] != count:
        raise ModelError(f"its shape calls for {count} strings, but {header[0]} are stored")
    if header[-1] > size - header_size:
        raise ModelError(f"its strings need {header[-1]} bytes, but {size - header_size} are stored")
    return Strings(source, header[1:] + offset + header_size)
