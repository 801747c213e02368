"""safetensors: a JSON header and then the values. An index may spread the tensors over several such files."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from typing import Any, BinaryIO

from mltool import limits
from mltool.errors import MltoolError, ModelError
from mltool.formats.detection import Sample
from mltool.formats.origin import Origin, decode_text, parse_json
from mltool.lazy import np
from mltool.model import dtypes
from mltool.model.dtypes import DType
from mltool.model.graph import Weights
from mltool.model.model import Model
from mltool.model.sources import Source
from mltool.model.storage import Storage, dense
from mltool.model.tensor import Tensor, absent_tensor, stored_tensor
from mltool.wording import byte_size

_METADATA = "__metadata__"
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
_WRITTEN = {dtype: name for name, dtype in _DTYPES.items() if dtype.bits >= 8}


def read(model: Model, origin: Origin) -> None:
    is_index = Sample(origin.source).is_json_with(b'"weight_map"')
    Weights(model, _sharded(model, origin) if is_index else _tensors(model, origin.source))


def _tensors(model: Model, source: Source) -> list[Tensor]:
    length = int.from_bytes(source.peek(0, 8), "little")
    if fault := source.shortfall(8, length):
        raise ModelError(f"the header {fault}")
    if length > limits.HEADER_BYTES:
        raise ModelError(f"the header is past the limit of {byte_size(limits.HEADER_BYTES)}")
    header = parse_json(decode_text(source.read(8, length)), "the header")
    if not isinstance(header, dict):
        raise ModelError("the header is not a JSON object")
    metadata = header.pop(_METADATA, None)
    if isinstance(metadata, dict) and isinstance(metadata.get("format"), str):
        model.producer = metadata["format"]
    tensors = [_tensor(source, 8 + length, name, entry) for name, entry in header.items()]
    ranges = [[0, 0], *sorted(entry["data_offsets"] for entry in header.values())]
    if any(a[1] != b[0] for a, b in itertools.pairwise(ranges)) or 8 + length + ranges[-1][1] < source.size:
        model.warnings.append(f"the tensors in {source.label} overlap or leave bytes unused, which safetensors refuses")
    return tensors


def _tensor(source: Source, data_start: int, name: str, entry: Any) -> Tensor:
    match entry:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [int(begin), int(end)]} if (
            all(type(size) is int for size in shape) and 0 <= begin <= end
        ):
            dtype = _DTYPES.get(code) or dtypes.unknown(code)

            def locate(count: int) -> Storage:
                if dtype.bits == 6:
                    raise ModelError(f"safetensors does not define how {code} values are packed")
                return dense(source, data_start + begin, end - begin, count, dtype)

            return stored_tensor(name, dtype, shape, locate)
    raise ModelError(f"the header's entry for {name} lacks a valid dtype, shape or data_offsets")


def _sharded(model: Model, origin: Origin) -> list[Tensor]:
    index = parse_json(origin.text(), "the index")
    places = index.get("weight_map")
    if not isinstance(places, dict) or not all(isinstance(shard, str) for shard in places.values()):
        raise ModelError("its weight_map does not give a file name for each tensor")
    tensors: dict[str, Tensor] = {}
    faults = {}
    for shard in dict.fromkeys(places.values()):
        try:
            source = model.files.open_inside(origin.folder, shard)
            if source.peek(0, 4) == b"PK\x03\x04":
                raise ModelError("it is a PyTorch pickle; save the model with model.save_pretrained(folder)")
            for tensor in _tensors(model, source):
                if places.get(tensor.name, shard) == shard:
                    tensors[tensor.name] = tensor
        except ModelError as error:
            faults[shard] = error.cause if shard in error.cause else f"{shard}: {error.cause}"
    for name, shard in places.items():
        if name not in tensors:
            fault = faults.get(shard, f"the index places it in {shard}, which does not hold it")
            tensors[name] = absent_tensor(name, fault)
    ties = index.get("metadata")
    for dropped, kept in ties.items() if isinstance(ties, dict) else ():
        if isinstance(kept, str) and kept in tensors and dropped not in tensors:
            tensors[kept].aliases += (dropped,)
    return list(tensors.values())


def holds(dtype: DType) -> bool:
    return dtype in _WRITTEN


def write(file: BinaryIO, tensors: Sequence[Tensor]) -> None:
    # Widest first, so that every tensor starts at a multiple of its element's size.
    ordered = sorted(tensors, key=lambda tensor: -tensor.dtype.item_size)
    header, offset = {}, 0
    for tensor in ordered:
        if tensor.name == _METADATA:
            raise MltoolError(f"safetensors reserves the name {_METADATA}; save to .npz")
        end = offset + tensor.dense_bytes
        header[tensor.name] = {"dtype": _WRITTEN[tensor.dtype], "shape": tensor.shape, "data_offsets": (offset, end)}
        offset = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for tensor in ordered:
        for chunk in tensor.chunks():
            file.write(np.ascontiguousarray(chunk).view(np.uint8).data)
