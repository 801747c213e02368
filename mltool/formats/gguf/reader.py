"""A GGUF file: metadata, a list of tensors, and their values."""

from __future__ import annotations

import struct
from typing import Any

from mltool import limits
from mltool.errors import ModelError
from mltool.formats.gguf.blocks import BLOCK_TYPES, Blocks
from mltool.formats.origin import Origin
from mltool.model import dtypes
from mltool.model.graph import Weights
from mltool.model.model import Model
from mltool.model.sources import Source
from mltool.model.storage import Raw, Storage, Unreadable
from mltool.model.tensor import Tensor, stored_tensor
from mltool.wording import byte_size, decode

PLAIN_TYPES = {
    0: dtypes.FLOAT32,
    1: dtypes.FLOAT16,
    24: dtypes.INT8,
    25: dtypes.INT16,
    26: dtypes.INT32,
    27: dtypes.INT64,
    28: dtypes.FLOAT64,
    30: dtypes.BFLOAT16,
}
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_WINDOW = 1 << 16


def read(model: Model, origin: Origin) -> None:
    header = _Header(origin.source)
    tensor_count, entry_count = header.count(24), header.count(13)
    metadata = {header.text(): header.value(header.take("I"), 0) for _ in range(entry_count)}
    listings = [header.listing() for _ in range(tensor_count)]
    alignment = metadata.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment < 1 or alignment & (alignment - 1):
        raise ModelError(f"its alignment {alignment} is not a power of two")
    start = header.position + -header.position % alignment
    Weights(model, [_tensor(header, name, shape, code, start + offset) for name, shape, code, offset in listings])
    about = (metadata.get("general.architecture"), metadata.get("general.name"))
    model.producer = ", ".join(part for part in about if isinstance(part, str)) or None
    if isinstance(parts := metadata.get("split.count"), int) and parts > 1:
        model.warnings.append(f"it is one of {parts} parts of a model; only this part is read")


def _tensor(header: _Header, name: str, shape: tuple[int, ...], code: int, offset: int) -> Tensor:
    big_endian = header.order == ">"
    if code not in BLOCK_TYPES:
        dtype = PLAIN_TYPES.get(code) or dtypes.unknown(code)
        return stored_tensor(name, dtype, shape, lambda count: Raw(header.source, offset, count, dtype, big_endian))
    kind = BLOCK_TYPES[code]

    def locate(count: int) -> Storage:
        if not shape or shape[-1] % kind.elements:
            raise ModelError(f"its rows are no whole number of {kind.dtype} blocks of {kind.elements}")
        data = Raw(header.source, offset, count // kind.elements * kind.size, dtypes.UINT8)
        if kind.decode and not big_endian:
            return Blocks(data, kind, kind.decode)
        what = f"big-endian {kind.dtype}" if kind.decode else kind.dtype
        unreadable = Unreadable(
            data.fault or f"mltool cannot decode {what} values; inspect-tensor --max-values 0 lists such tensors"
        )
        unreadable.stored_bytes, unreadable.encoded = data.stored_bytes, None if big_endian else data
        return unreadable

    return stored_tensor(name, kind.dtype, shape, locate)


class _Header:
    """A cursor over the header, which has no stated length."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.position = self._window_start = 0
        self._window = b""
        opening = self._bytes(8)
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
            self._window_start, at = self.position - size, 0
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

    def value(self, kind: int, depth: int) -> object:
        """A metadata value. Arrays, which hold the vocabulary, are only stepped over."""
        if kind in _SCALARS:
            return self.take(_SCALARS[kind])
        if kind == _STRING:
            return self.text()
        if kind != _ARRAY:
            raise ModelError(f"its metadata has the unknown value type {kind} before byte {self.position}")
        if depth > limits.NESTING:
            raise ModelError(f"its metadata is nested more than {limits.NESTING} deep")
        item_kind = self.take("I")
        if item_kind in _SCALARS:
            self._skip(self.take("Q") * struct.calcsize(_SCALARS[item_kind]))
        elif item_kind == _STRING:
            length = struct.Struct(f"{self.order}Q")
            for _ in range(self.count(8)):
                self._skip(length.unpack(self._bytes(8))[0])
        else:
            for _ in range(self.count(8)):
                self.value(item_kind, depth + 1)
        return None

    def listing(self) -> tuple[str, tuple[int, ...], int, int]:
        name, rank = self.text(), self.take("I")
        if rank > limits.RANK:
            raise ModelError(f"{name}: its shape has {rank} dimensions, past the limit of {limits.RANK}")
        shape = tuple(reversed([self.take("Q") for _ in range(rank)]))  # GGUF lists the fastest-varying axis first.
        return name, shape, self.take("I"), self.take("Q")
