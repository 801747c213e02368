"""ONNX tensors: raw, typed, external and sparse."""

from __future__ import annotations

import math
from dataclasses import dataclass

from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape, strides_of
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Deferred, Packed, Sparse, Storage, dense
from mltool.arrays.tensor import Tensor, stored_tensor
from mltool.errors import ModelError
from mltool.files.folders import Folder
from mltool.formats.protobuf.document import Document
from mltool.formats.protobuf.schema import Message
from mltool.model.attributes import TypeCode
from mltool.support.lazy import np
from mltool.support.wording import decode

EXTERNAL = 1
_TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "output_datatype", "stash_type"}

# By code: the dtype, ONNX's name for it, and the field that lists its values.
TYPES: dict[int, tuple[DType, str, str]] = {
    1: (dtypes.FLOAT32, "FLOAT", "float_data"),
    2: (dtypes.UINT8, "UINT8", "int32_data"),
    3: (dtypes.INT8, "INT8", "int32_data"),
    4: (dtypes.UINT16, "UINT16", "int32_data"),
    5: (dtypes.INT16, "INT16", "int32_data"),
    6: (dtypes.INT32, "INT32", "int32_data"),
    7: (dtypes.INT64, "INT64", "int64_data"),
    8: (dtypes.STRING, "STRING", "string_data"),
    9: (dtypes.BOOL, "BOOL", "int32_data"),
    10: (dtypes.FLOAT16, "FLOAT16", "int32_data"),
    11: (dtypes.FLOAT64, "DOUBLE", "double_data"),
    12: (dtypes.UINT32, "UINT32", "uint64_data"),
    13: (dtypes.UINT64, "UINT64", "uint64_data"),
    14: (dtypes.COMPLEX64, "COMPLEX64", "float_data"),
    15: (dtypes.COMPLEX128, "COMPLEX128", "double_data"),
    16: (dtypes.BFLOAT16, "BFLOAT16", "int32_data"),
    17: (dtypes.FLOAT8_E4M3FN, "FLOAT8E4M3FN", "int32_data"),
    18: (dtypes.FLOAT8_E4M3FNUZ, "FLOAT8E4M3FNUZ", "int32_data"),
    19: (dtypes.FLOAT8_E5M2, "FLOAT8E5M2", "int32_data"),
    20: (dtypes.FLOAT8_E5M2FNUZ, "FLOAT8E5M2FNUZ", "int32_data"),
    21: (dtypes.UINT4, "UINT4", "int32_data"),
    22: (dtypes.INT4, "INT4", "int32_data"),
    23: (dtypes.FLOAT4_E2M1FN, "FLOAT4E2M1", "int32_data"),
    24: (dtypes.FLOAT8_E8M0FNU, "FLOAT8E8M0", "int32_data"),
    25: (dtypes.UINT2, "UINT2", "int32_data"),
    26: (dtypes.INT2, "INT2", "int32_data"),
    27: (dtypes.FLOAT6_E2M3FN, "FLOAT6E2M3", "int32_data"),
    28: (dtypes.FLOAT6_E3M2FN, "FLOAT6E3M2", "int32_data"),
}


def dtype_of(code: int) -> DType:
    return TYPES[code][0] if code in TYPES else dtypes.unknown(code)


def integer_attribute(name: str, number: int) -> TypeCode | int:
    """Some attributes hold the code of a type, which then also answers to its names."""
    if name in _TYPE_ATTRIBUTES and number in TYPES:
        return TypeCode(str(TYPES[number][0]), TYPES[number][1], number)
    return number


@dataclass(frozen=True)
class TensorReader:
    """Makes tensors of the messages of one file, whose external data is in `folder`."""

    document: Document
    folder: Folder

    def dense(self, message: Message, name: str) -> Tensor:
        dtype = dtype_of(message.data_type)
        return stored_tensor(name, dtype, message.dims[:], lambda count: self._storage(message, dtype, count))

    def sparse(self, message: Message, name: str) -> Tensor:
        values, indices = self.dense(message.values, name), self.dense(message.indices, name)
        shape, spent = tuple(message.dims), values.storage.stored_bytes + indices.storage.stored_bytes
        return stored_tensor(
            name, values.dtype, shape, lambda _: Deferred(lambda: _sparse(values, indices, shape), spent)
        )

    def _storage(self, message: Message, dtype: DType, count: int) -> Storage:
        if message.data_location == EXTERNAL:
            return self._external(message, dtype, count)
        source, offset, size = self.document.payload(message, "raw_data")
        if size and dtype is not dtypes.STRING:
            return dense(source, offset, size, count, dtype)
        field = TYPES[message.data_type][2]
        spent = self.document.list_bytes(message, field)
        if count and not spent and not getattr(message, field):
            raise ModelError(f"its shape has {count} elements, but the file holds no values; were they stripped?")
        return Deferred(lambda: self._listed(message, field, dtype, count), spent)

    def _listed(self, message: Message, field: str, dtype: DType, count: int) -> Storage:
        packed = dtype.bits in (2, 4)  # An entry is then a whole byte of them.
        storage, listed = self.document.elements(message, field, dtypes.UINT8 if packed else dtype)
        needed = dtype.size_of(count) if packed else count
        if listed != needed:
            raise ModelError(f"its shape needs {needed} entries in {field}, but {listed} are stored")
        return Packed(storage, dtype) if packed else storage

    def _external(self, message: Message, dtype: DType, count: int) -> Storage:
        entries = {decode(entry.key): decode(entry.value) for entry in message.external_data}
        if not entries.get("location") or dtype is dtypes.STRING:
            raise ModelError("its data is external, but it names no file or holds strings")
        source = self.folder.open(entries["location"])
        try:
            offset = int(entries.get("offset") or 0)
            # With no length, onnx reads to the end of the file and onnxruntime what the shape needs.
            size = int(entries.get("length") or 0) or dtype.size_of(count)
        except ValueError:
            raise ModelError("the offset or length of its external data is not a number") from None
        return dense(source, offset, size, count, dtype)


def _sparse(values: Tensor, indices: Tensor, shape: Shape) -> Storage:
    """Indices are flat positions, or a row of coordinates for each value."""
    stored = values.storage.read(0, values.elements)
    if not values.elements:
        return Sparse(np.empty(0, np.int64), stored, 0)
    if indices.dtype.kind != "int" or indices.shape not in ((values.elements,), (values.elements, len(shape))):
        raise ModelError(f"the indices of the sparse tensor do not suit its {values.elements} values")
    positions = indices.storage.read(0, indices.elements).astype(np.int64).reshape(indices.shape)
    if positions.ndim == 2:
        if ((positions < 0) | (positions >= shape)).any():
            raise ModelError("an index of the sparse tensor lies outside its shape")
        positions = positions @ np.array(strides_of(shape), np.int64)
    return Sparse(positions, stored, math.prod(shape))
