"""One GGUF file: metadata, a list of tensors, and their values."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.arrays.storage import Raw, Storage
from mltool.arrays.tensor import Tensor, stored_tensor
from mltool.arrays.undecoded import Undecoded
from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.formats.gguf.block_types import BLOCK_TYPES, Blocks
from mltool.formats.gguf.header import Header, Listing

PLAIN_TYPES = {
    0: dtypes.FLOAT32,
    1: dtypes.FLOAT16,
    24: dtypes.INT8,
    25: dtypes.INT16,
    26: dtypes.INT32,
    27: dtypes.INT64,
    28: dtypes.FLOAT64,
    30: dtypes.BFLOAT16,
    43: dtypes.FLOAT8_E4M3FN,
}
# The fewest bytes that each takes in the header.
_SMALLEST_LISTING = 24  # The length of a name, a rank, a type and an offset.
_SMALLEST_ENTRY = 13  # The length of a key, a type and a value of one byte.
_USUAL_ALIGNMENT = 32


class GgufFile:
    """A file whose header has been walked. It is a whole model, or one part of a split one."""

    def __init__(self, source: Source) -> None:
        header = Header(source)
        tensor_count = header.count(_SMALLEST_LISTING)
        entry_count = header.count(_SMALLEST_ENTRY)
        self.source = source
        self.is_big_endian = header.order == ">"
        self.entries = [(header.text(), header.value(header.take("I"))) for _ in range(entry_count)]
        self.listings = [header.listing() for _ in range(tensor_count)]
        self.stated = dict(self.entries)
        alignment = self.stated.get("general.alignment", _USUAL_ALIGNMENT)
        if not isinstance(alignment, int) or alignment < 1 or alignment & (alignment - 1):
            raise ModelError(f"its alignment {alignment} is not a power of two")
        self._data_start = header.position + -header.position % alignment

    def tensor(self, listing: Listing) -> Tensor:
        name, shape, code, offset = listing
        offset += self._data_start
        if code not in BLOCK_TYPES:
            dtype = PLAIN_TYPES.get(code) or dtypes.unknown(code)
            return stored_tensor(
                name, dtype, shape, lambda count: Raw(self.source, offset, count, dtype, self.is_big_endian)
            )
        kind = BLOCK_TYPES[code]

        def locate(count: int) -> Storage:
            if not shape or shape[-1] % kind.elements:
                raise ModelError(f"its rows are no whole number of {kind.dtype} blocks of {kind.elements}")
            data = Raw(self.source, offset, count // kind.elements * kind.size, dtypes.UINT8)
            if not self.is_big_endian:
                return Blocks(data, kind)
            if data.fault:
                return data
            return Undecoded(f"mltool cannot decode big-endian {kind.dtype} values", data.stored_bytes)

        return stored_tensor(name, kind.dtype, shape, locate)
