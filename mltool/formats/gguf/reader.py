"""A GGUF file: metadata, a list of tensors, and their values."""

from __future__ import annotations

import re
from collections import Counter

from mltool.arrays import dtypes
from mltool.arrays.storage import Raw, Storage, Unreadable
from mltool.arrays.tensor import Tensor, stored_tensor
from mltool.errors import ModelError
from mltool.formats.gguf.blocks import BLOCK_TYPES, Blocks
from mltool.formats.gguf.header import Header, Listing
from mltool.formats.origin import Origin
from mltool.model.metadata import Metadata
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.wording import listed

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
_MAIN_KEYS = re.compile(r"general\.(architecture|size_label|file_type)|tokenizer\.ggml\.(model|pre|[be]os_token_id)")


def read(origin: Origin) -> Model:
    header = Header(origin.source)
    tensor_count, entry_count = header.count(24), header.count(13)
    entries = [(header.text(), header.value(header.take("I"))) for _ in range(entry_count)]
    listings = [header.listing() for _ in range(tensor_count)]
    stated = dict(entries)
    alignment = stated.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment < 1 or alignment & (alignment - 1):
        raise ModelError(f"its alignment {alignment} is not a power of two")
    start = header.position + -header.position % alignment
    weights = Weights((each.name for each in listings), lambda row: _tensor(header, listings[row], start))
    architecture, metadata, notes = stated.get("general.architecture"), Metadata(), []
    for key, value in entries:
        metadata.add(key, value, main=key.startswith(f"{architecture}.") or bool(_MAIN_KEYS.fullmatch(key)))
    if len(stated) < len(entries):
        repeated = [key for key, count in Counter(key for key, _ in entries).items() if count > 1]
        notes.append(f"its metadata has {listed(repeated, 3)} more than once, which llama.cpp refuses")
    if isinstance(parts := stated.get("split.count"), int) and parts > 1:
        notes.append(f"it is one of {parts} parts of a model; only this part is read")
    producer = ", ".join(part for part in (architecture, stated.get("general.name")) if isinstance(part, str))
    return Model(origin.path, origin.folder, "gguf", [weights], producer=producer or None, stated=metadata, notes=notes)


def _tensor(header: Header, listing: Listing, data_start: int) -> Tensor:
    name, shape, code, offset = listing._replace(offset=data_start + listing.offset)
    big_endian = header.order == ">"
    if code not in BLOCK_TYPES:
        dtype = PLAIN_TYPES.get(code) or dtypes.unknown(code)
        return stored_tensor(name, dtype, shape, lambda count: Raw(header.source, offset, count, dtype, big_endian))
    kind = BLOCK_TYPES[code]

    def locate(count: int) -> Storage:
        if not shape or shape[-1] % kind.elements:
            raise ModelError(f"its rows are no whole number of {kind.dtype} blocks of {kind.elements}")
        data = Raw(header.source, offset, count // kind.elements * kind.size, dtypes.UINT8)
        if not big_endian:
            return Blocks(data, kind)
        unreadable = Unreadable(
            f"mltool cannot decode big-endian {kind.dtype} values; inspect-tensor --max-values 0 lists such tensors"
        )
        unreadable.stored_bytes = data.stored_bytes
        return unreadable

    return stored_tensor(name, kind.dtype, shape, locate)
