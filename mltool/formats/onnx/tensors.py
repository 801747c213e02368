"""ONNX tensors: raw, typed, external and sparse."""

from __future__ import annotations

import math
from typing import NamedTuple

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

EXTERNAL = 1  # The data_location of a tensor whose values are in another file.
_TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "output_datatype", "stash_type"}


class ElementType(NamedTuple):
    """What one of ONNX's type codes stands for."""

    dtype: DType
    name: str  # As ONNX spells it.
    field: str  # The field of a tensor that lists values of this type.


TYPES: dict[int, ElementType] = {
    1: ElementType(dtypes.FLOAT32, "FLOAT", "float_data"),
    2: ElementType(dtypes.UINT8, "UINT8", "int32_data"),
    3: ElementType(dtypes.INT8, "INT8", "int32_data"),
    4: ElementType(dtypes.UINT16, "UINT16", "int32_data"),
    5: ElementType(dtypes.INT16, "INT16", "int32_data"),
    6: ElementType(dtypes.INT32, "INT32", "int32_data"),
    7: ElementType(dtypes.INT64, "INT64", "int64_data"),
    8: ElementType(dtypes.STRING, "STRING", "string_data"),
    9: ElementType(dtypes.BOOL, "BOOL", "int32_data"),
    10: ElementType(dtypes.FLOAT16, "FLOAT16", "int32_data"),
    11: ElementType(dtypes.FLOAT64, "DOUBLE", "double_data"),
    12: ElementType(dtypes.UINT32, "UINT32", "uint64_data"),
    13: ElementType(dtypes.UINT64, "UINT64", "uint64_data"),
    14: ElementType(dtypes.COMPLEX64, "COMPLEX64", "float_data"),
    15: ElementType(dtypes.COMPLEX128, "COMPLEX128", "double_data"),
    16: ElementType(dtypes.BFLOAT16, "BFLOAT16", "int32_data"),
    17: ElementType(dtypes.FLOAT8_E4M3FN, "FLOAT8E4M3FN", "int32_data"),
    18: ElementType(dtypes.FLOAT8_E4M3FNUZ, "FLOAT8E4M3FNUZ", "int32_data"),
    19: ElementType(dtypes.FLOAT8_E5M2, "FLOAT8E5M2", "int32_data"),
    20: ElementType(dtypes.FLOAT8_E5M2FNUZ, "FLOAT8E5M2FNUZ", "int32_data"),
    21: ElementType(dtypes.UINT4, "UINT4", "int32_data"),
    22: ElementType(dtypes.INT4, "INT4", "int32_data"),
    23: ElementType(dtypes.FLOAT4_E2M1FN, "FLOAT4E2M1", "int32_data"),
    24: ElementType(dtypes.FLOAT8_E8M0FNU, "FLOAT8E8M0", "int32_data"),
    25: ElementType(dtypes.UINT2, "UINT2", "int32_data"),
    26: ElementType(dtypes.INT2, "INT2", "int32_data"),
    27: ElementType(dtypes.FLOAT6_E2M3FN, "FLOAT6E2M3", "int32_data"),
    28: ElementType(dtypes.FLOAT6_E3M2FN, "FLOAT6E3M2", "int32_data"),
}


def dtype_of(code: int) -> DType:
    if code in TYPES:
        return TYPES[code].dtype
    return dtypes.unknown(code)


def integer_attribute(name: str, number: int) -> TypeCode | int:
    """Some attributes hold the code of a type, which then also answers to its names."""
    if name in _TYPE_ATTRIBUTES and number in TYPES:
        return TypeCode(str(TYPES[number].dtype), TYPES[number].name, number)
    return number


def holds_its_bytes(tensor: Message) -> bool:
    """They are in the message itself: not in another file, nor spelt as a list, nor so many that they were cut out."""
    return bool(tensor.raw_data) and tensor.data_location != EXTERNAL


class TensorReader(NamedTuple):
    """Makes tensors of the messages of one file, whose external data is in `folder`."""

    document: Document
    folder: Folder

    def dense(self, message: Message, name: str) -> Tensor:
        dtype = dtype_of(message.data_type)
        return stored_tensor(name, dtype, message.dims[:], lambda count: self._storage(message, dtype, count))

    def sparse(self, message: Message, name: str) -> Tensor:
        values, indices = self.dense(message.values, name), self.dense(message.indices, name)
        shape = tuple(message.dims)
        stored_bytes = values.storage.stored_bytes + indices.storage.stored_bytes
        return stored_tensor(
            name, values.dtype, shape, lambda _: Deferred(lambda: _sparse(values, indices, shape), stored_bytes)
        )

    def _storage(self, message: Message, dtype: DType, count: int) -> Storage:
        if message.data_location == EXTERNAL:
            return self._external(message, dtype, count)
        source, offset, size = self.document.payload(message, "raw_data")
        if size and dtype is not dtypes.STRING:
            return dense(source, offset, size, count, dtype)
        field = TYPES[message.data_type].field
        stored_bytes = self.document.list_bytes(message, field)
        if count and not stored_bytes and not getattr(message, field):
            raise ModelError(f"its shape has {count} elements, but the file holds no values; were they stripped?")
        return Deferred(lambda: self._listed(message, field, dtype, count), stored_bytes)

    def _listed(self, message: Message, field: str, dtype: DType, count: int) -> Storage:
        if dtype.bits in (2, 4):  # An entry is then a whole byte of them.
            return Packed(self._listed(message, field, dtypes.UINT8, dtype.size_of(count)), dtype)
        storage, listed = self.document.elements(message, field, dtype)
        if listed != count:
            raise ModelError(f"its shape needs {count} entries in {field}, but {listed} are stored")
        return storage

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
