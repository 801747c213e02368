"""safetensors: a JSON header and then the values. An index may spread the tensors over several such files."""

from __future__ import annotations

import itertools
import json
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple, TypeVar

from mltool import limits
from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Storage, dense
from mltool.arrays.tensor import Tensor, absent_tensor, stored_tensor
from mltool.arrays.undecoded import Undecoded
from mltool.errors import MltoolError, ModelError
from mltool.files.sources import Source
from mltool.formats.origin import Origin, decode_text, parse_json
from mltool.formats.shard_names import Shard, cause_in_shard, read_unindexed, shard_named
from mltool.model.metadata import Metadata
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.support.lazy import np
from mltool.support.wording import byte_size, listed

_Held = TypeVar("_Held")

_METADATA = "__metadata__"
_LENGTH_BYTES = 8  # A file begins with the length of its header.
_ALIGNMENT = 8  # Of the values that are written. The header is padded with spaces.
_DTYPES = {
    "BOOL": dtypes.BOOL,
    "U8": dtypes.UINT8,
    "I8": dtypes.INT8,
    "U16": dtypes.UINT16,
    "I16": dtypes.INT16,
    "U32": dtypes.UINT32,
    "I32": dtypes.INT32,
    "U64": dtypes.UINT64,
    "I64": dtypes.INT64,
    "F16": dtypes.FLOAT16,
    "BF16": dtypes.BFLOAT16,
    "F32": dtypes.FLOAT32,
    "F64": dtypes.FLOAT64,
    "C64": dtypes.COMPLEX64,
    "F8_E4M3": dtypes.FLOAT8_E4M3FN,
    "F8_E5M2": dtypes.FLOAT8_E5M2,
    "F8_E8M0": dtypes.FLOAT8_E8M0FNU,
    "F8_E4M3FNUZ": dtypes.FLOAT8_E4M3FNUZ,
    "F8_E5M2FNUZ": dtypes.FLOAT8_E5M2FNUZ,
    "F4": dtypes.FLOAT4_E2M1FN,
    "F6_E2M3": dtypes.FLOAT6_E2M3FN,
    "F6_E3M2": dtypes.FLOAT6_E3M2FN,
}
_NEVER_CODES = {"F16", "BF16", "F32", "F64", "C64", "I64", "U64", "BOOL"}  # A file with only these is not quantized.
_WRITTEN = {dtype: name for name, dtype in _DTYPES.items() if dtype.bits >= 8}


class _Entry(NamedTuple):
    """Where a tensor is, as a header says."""

    source: Source
    code: str
    shape: list[int]
    offset: int
    size: int


class _Contents(NamedTuple):
    """What one file holds, or all the shards of an index."""

    entries: dict[str, _Entry | str]  # For a tensor that is lost, the cause.
    metadata: Metadata
    notes: list[str]


def read(origin: Origin) -> Model:
    contents = _Contents({}, Metadata(), [])
    if origin.sample.is_json_with(b'"weight_map"'):
        _add_shards(origin, contents)
    elif origin.is_whole_folder and (shard := shard_named(origin.name)):
        _add_unindexed_shards(origin, shard, contents)
    else:
        contents.entries.update(_header(origin.source, contents))
    framework = contents.metadata.values.get("format")
    if not isinstance(framework, str):
        framework = None
    return Model(
        origin.path,
        origin.folder,
        "safetensors",
        [_graph(origin, contents)],
        producer=framework,
        stated=contents.metadata,
        notes=contents.notes,
    )


def _graph(origin: Origin, contents: _Contents) -> Weights:
    entries = contents.entries
    names = list(entries)
    if all(isinstance(entry, str) or entry.code in _NEVER_CODES for entry in entries.values()):
        return Weights(names, lambda row: _tensor(names[row], entries[names[row]]), _ties(contents))
    from mltool.formats.quantized.graph import QuantizedWeights
    from mltool.formats.quantized.settings import read_settings

    tensors = {name: _tensor(name, entry) for name, entry in entries.items()}
    return QuantizedWeights(tensors, _ties(contents), read_settings(origin))


def _ties(contents: _Contents) -> dict[str, tuple[str, ...]]:
    """A tied weight is stored once. The metadata then has the dropped name as a key, and the kept one as its value."""
    aliases: dict[str, tuple[str, ...]] = {}
    for dropped, kept in contents.metadata.values.items():
        if (
            isinstance(kept, str)
            and kept in contents.entries
            and dropped not in contents.entries
            and dropped != "format"
        ):
            aliases[kept] = (*aliases.get(kept, ()), dropped)
    return aliases


def _header(source: Source, contents: _Contents) -> dict[str, _Entry]:
    """The file's tensors. Its metadata, and any note on it, go to `contents`."""
    length = int.from_bytes(source.peek(0, _LENGTH_BYTES), "little")
    if fault := source.shortfall(_LENGTH_BYTES, length):
        raise ModelError(f"the header {fault}")
    if length > limits.HEADER_BYTES:
        raise ModelError(f"the header is past the limit of {byte_size(limits.HEADER_BYTES)}")
    header = parse_json(decode_text(source.read(_LENGTH_BYTES, length)), "the header")
    if not isinstance(header, dict):
        raise ModelError("the header is not a JSON object")
    metadata = header.pop(_METADATA, None)
    if isinstance(metadata, dict):
        contents.metadata.add_tree("", metadata, is_main=lambda key: key != "format")
    data_start = _LENGTH_BYTES + length
    entries = {name: _entry(source, data_start, name, entry) for name, entry in header.items()}
    ranges = [[0, 0], *sorted(entry["data_offsets"] for entry in header.values())]
    are_adjacent = all(end == begin for (_, end), (begin, _) in itertools.pairwise(ranges))
    data_end = data_start + ranges[-1][1]
    if not are_adjacent or data_end < source.size:
        contents.notes.append(f"the tensors in {source.label} overlap or leave bytes unused, which safetensors refuses")
    return entries


def _entry(source: Source, data_start: int, name: str, entry: Any) -> _Entry:
    match entry:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [int(begin), int(end)]} if (
            all(type(size) is int for size in shape) and 0 <= begin <= end
        ):
            return _Entry(source, code, shape, data_start + begin, end - begin)
    raise ModelError(f"the header's entry for {name} lacks a valid dtype, shape or data_offsets")


def _tensor(name: str, entry: _Entry | str) -> Tensor:
    if isinstance(entry, str):
        return absent_tensor(name, entry)
    dtype = _DTYPES.get(entry.code) or dtypes.unknown(entry.code)

    def locate(count: int) -> Storage:
        if dtype.bits == 6:
            if fault := entry.source.shortfall(entry.offset, entry.size):
                raise ModelError(fault)
            return Undecoded(f"safetensors does not define how {entry.code} values are packed", entry.size)
        return dense(entry.source, entry.offset, entry.size, count, dtype)

    return stored_tensor(name, dtype, entry.shape, locate)


class ShardIndex:
    """Says which file holds each tensor. PyTorch's shards have the same index. Its own keys go to `metadata`."""

    def __init__(self, origin: Origin, metadata: Metadata) -> None:
        index = parse_json(origin.text(), "the index")
        places = index.get("weight_map")
        if not isinstance(places, dict) or not all(isinstance(shard, str) for shard in places.values()):
            raise ModelError("its weight_map does not give a file name for each tensor")
        stated = index.get("metadata")
        if isinstance(stated, dict):
            metadata.add_tree("", stated)
        self.shards: list[str] = list(dict.fromkeys(places.values()))
        origin.folder.will_open(self.shards)
        self._places: dict[str, str] = places
        self._faults: dict[str, str] = {}

    def gathered(self, held: Mapping[str, Mapping[str, _Held]], notes: list[str]) -> dict[str, _Held]:
        """From what each shard holds. A tensor that the index does not name belongs wherever it is found."""
        holders: dict[str, list[str]] = defaultdict(list)
        for shard, tensors in held.items():
            for name in tensors:
                holders[name].append(shard)
        if repeated := [name for name, shards in holders.items() if len(shards) > 1]:
            notes.append(
                f"several shards hold {listed(repeated, 3)}; as in transformers, the last copy counts, "
                "whatever the index says"
            )
        placed = {name: shards for name, shards in holders.items() if self._places.get(name, shards[0]) in shards}
        return {name: held[max(shards)][name] for name, shards in placed.items()}

    def record_fault(self, shard: str, error: ModelError) -> None:
        self._faults[shard] = cause_in_shard(shard, error)

    def lost(self, found: Container[str]) -> dict[str, str]:
        """The tensors that it names and that were not found, each with the cause."""
        return {
            name: self._faults.get(shard, f"the index places it in {shard}, which does not hold it")
            for name, shard in self._places.items()
            if name not in found
        }


def _add_shards(origin: Origin, contents: _Contents) -> None:
    index = ShardIndex(origin, contents.metadata)
    held = {}
    for shard in index.shards:
        try:
            source = origin.folder.open(shard)
            if source.peek(0, 4) == b"PK\x03\x04":
                raise ModelError("it is a PyTorch pickle, though the index is read as one of safetensors files")
            held[shard] = _header(source, contents)
        except ModelError as error:
            index.record_fault(shard, error)
    contents.entries.update(index.gathered(held, contents.notes))
    contents.entries.update(index.lost(contents.entries))


def _add_unindexed_shards(origin: Origin, one: Shard, contents: _Contents) -> None:
    def header_of(shard: str) -> dict[str, _Entry]:
        return _header(origin.folder.open(shard), contents)

    contents.entries.update(read_unindexed(origin.folder, one, header_of, contents.notes))


def holds(dtype: DType) -> bool:
    return dtype in _WRITTEN


def write(file: BinaryIO, tensors: Sequence[Tensor]) -> None:
    # Widest first, so that every tensor starts at a multiple of its element's size.
    ordered = sorted(tensors, key=lambda tensor: -tensor.dtype.item_size)
    header = {}
    offset = 0
    for tensor in ordered:
        if tensor.name == _METADATA:
            raise MltoolError(f"safetensors reserves the name {_METADATA}; save to .npz")
        end = offset + tensor.dense_bytes
        header[tensor.name] = {"dtype": _WRITTEN[tensor.dtype], "shape": tensor.shape, "data_offsets": (offset, end)}
        offset = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    file.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
    for tensor in ordered:
        for chunk in tensor.chunks():
            file.write(np.ascontiguousarray(chunk).view(np.uint8).data)
