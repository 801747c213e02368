"""TensorProto, and TensorFlow's element types."""

from __future__ import annotations

from functools import cache

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Deferred, Filled, InMemory, Raw, Storage, dense, string_array, zeros
from mltool.arrays.tensor import Tensor, stored_tensor
from mltool.files.sources import Source
from mltool.formats.protobuf.document import Document
from mltool.formats.protobuf.schema import Message, message_class
from mltool.formats.protobuf.varints import read_lengths, strings_between
from mltool.model.attributes import Symbol
from mltool.model.declarations import PartialShape, shape_from

_REFERENCE = 100  # Added to a code, it means a reference to a value of that type.

# By code: the dtype, and the field that lists its values. The quantized types 11-13, 15 and 16 hold no scale.
TYPES: dict[int, tuple[DType, str]] = {
    1: (dtypes.FLOAT32, "float_val"),
    2: (dtypes.FLOAT64, "double_val"),
    3: (dtypes.INT32, "int_val"),
    4: (dtypes.UINT8, "int_val"),
    5: (dtypes.INT16, "int_val"),
    6: (dtypes.INT8, "int_val"),
    7: (dtypes.STRING, "string_val"),
    8: (dtypes.COMPLEX64, "scomplex_val"),
    9: (dtypes.INT64, "int64_val"),
    10: (dtypes.BOOL, "bool_val"),
    14: (dtypes.BFLOAT16, "half_val"),
    17: (dtypes.UINT16, "int_val"),
    18: (dtypes.COMPLEX128, "dcomplex_val"),
    19: (dtypes.FLOAT16, "half_val"),
    20: (dtypes.RESOURCE, "resource_handle_val"),
    21: (dtypes.VARIANT, "variant_val"),
    22: (dtypes.UINT32, "uint32_val"),
    23: (dtypes.UINT64, "uint64_val"),
    24: (dtypes.FLOAT8_E5M2, "float8_val"),
    25: (dtypes.FLOAT8_E4M3FN, "float8_val"),
    26: (dtypes.FLOAT8_E4M3FNUZ, "float8_val"),
    27: (dtypes.FLOAT8_E4M3B11FNUZ, "float8_val"),
    28: (dtypes.FLOAT8_E5M2FNUZ, "float8_val"),
    29: (dtypes.INT4, "int_val"),
    30: (dtypes.UINT4, "int_val"),
    31: (dtypes.INT2, "int_val"),
    32: (dtypes.UINT2, "int_val"),
    33: (dtypes.FLOAT4_E2M1FN, "float8_val"),
    11: (dtypes.INT8, "int_val"),
    12: (dtypes.UINT8, "int_val"),
    13: (dtypes.INT32, "int_val"),
    15: (dtypes.INT16, "int_val"),
    16: (dtypes.UINT16, "int_val"),
}


def dtype_of(code: int) -> DType:
    if code in TYPES:
        return TYPES[code][0]
    return dtypes.unknown(code)


def declared_dtype(code: int) -> DType | None:
    row = TYPES.get(code) or TYPES.get(code - _REFERENCE)
    if row is None:
        return None
    return row[0]


@cache
def type_symbol(code: int) -> Symbol:
    value = message_class("tensorflow.Tensor").DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number.get(code)
    own_name = value.name if value else str(code)
    return Symbol(str(declared_dtype(code) or own_name), own_name, code)


def sizes_of(shape: Message) -> tuple[int, ...]:
    if shape.unknown_rank:
        return (-1,)
    return tuple([dim.size for dim in shape.dim])


def declared_shape(shape: Message) -> PartialShape | None:
    if shape.unknown_rank:
        return None
    return shape_from(sizes_of(shape))


def tensor_from(document: Document, message: Message, name: str) -> Tensor:
    dtype = dtype_of(message.dtype)

    def locate(count: int) -> Storage:
        source, offset, size = document.payload(message, "tensor_content")
        field = TYPES[message.dtype][1]
        if dtype.kind == "opaque":
            if size:
                return opaque([source.read(offset, size)], count)
            return opaque([part.SerializeToString(deterministic=True) for part in getattr(message, field)], count)
        if size and dtype is dtypes.STRING:
            return Deferred(lambda: _packed_strings(source, offset, size, count), size)
        if size:
            return dense(source, offset, size, count, dtype, packed=False)
        if field == "float8_val":  # Bytes, where the others are lists.
            _, _, stored_bytes = document.payload(message, field)
        else:
            stored_bytes = document.list_bytes(message, field)
        return Deferred(lambda: _listed(document, message, field, dtype, count), stored_bytes)

    return stored_tensor(name, dtype, sizes_of(message.tensor_shape), locate)


def opaque(parts: list[bytes], count: int) -> Storage:
    """Elements that are only compared, by their bytes."""
    return _filled(InMemory(string_array(parts)), len(parts), count, dtypes.VARIANT)


def _packed_strings(source: Source, offset: int, size: int, count: int) -> Storage:
    lengths, start = read_lengths(source, offset, size, count)
    return strings_between(source, start, offset + size, lengths)


def _listed(document: Document, message: Message, field: str, dtype: DType, count: int) -> Storage:
    if field == "float8_val":
        source, offset, size = document.payload(message, field)
        return _filled(Raw(source, offset, size, dtype), size, count, dtype)
    return _filled(*document.elements(message, field, dtype), count, dtype)


def _filled(values: Storage, listed: int, count: int, dtype: DType) -> Storage:
    """A short list repeats its last value, an empty one means zeros, and a surplus is dropped."""
    if listed >= count:
        return values
    if listed:
        return Filled(values, listed)
    return Filled(InMemory(zeros(1, dtype.numpy)), 1)
