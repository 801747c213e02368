"""The types and values of an ML program."""

from __future__ import annotations

from functools import partial

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Deferred, InMemory, Storage, dense
from mltool.arrays.tensor import Tensor, absent_tensor, stored_tensor
from mltool.errors import ModelError
from mltool.formats.coreml.context import Context
from mltool.formats.protobuf.schema import Message
from mltool.model.attributes import Attribute, undecoded
from mltool.model.declarations import Declaration
from mltool.support.lazy import np
from mltool.support.wording import decode

_TYPES = {
    1: dtypes.BOOL,
    2: dtypes.STRING,
    10: dtypes.FLOAT16,
    11: dtypes.FLOAT32,
    12: dtypes.FLOAT64,
    13: dtypes.BFLOAT16,
    21: dtypes.INT8,
    22: dtypes.INT16,
    23: dtypes.INT32,
    24: dtypes.INT64,
    25: dtypes.INT4,
    31: dtypes.UINT8,
    32: dtypes.UINT16,
    33: dtypes.UINT32,
    34: dtypes.UINT64,
    35: dtypes.UINT4,
    36: dtypes.UINT2,
    37: dtypes.UINT1,
    38: dtypes.UINT6,
    39: dtypes.UINT3,
    40: dtypes.FLOAT8_E4M3FN,
    41: dtypes.FLOAT8_E5M2,
}
# The types that each list of an immediate value may hold. Bytes hold any type of a fixed size.
_HELD = {
    "floats": (dtypes.FLOAT32,),
    "doubles": (dtypes.FLOAT64,),
    "bools": (dtypes.BOOL,),
    "strings": (dtypes.STRING,),
    "ints": (dtypes.INT8, dtypes.INT16, dtypes.INT32, dtypes.UINT8, dtypes.UINT16, dtypes.UINT32),
    "longInts": (dtypes.INT64, dtypes.UINT64),
}
_DATA = "element_data"


def _dtype(tensor_type: Message) -> DType:
    return _TYPES.get(tensor_type.dataType) or dtypes.unknown(tensor_type.dataType)


def declaration(variable: Message) -> Declaration:
    """A state is declared as the tensor that it holds. Lists and dictionaries have only a name."""
    stated = variable.type
    if stated.HasField("stateType"):
        stated = stated.stateType.type
    if not stated.HasField("tensorType"):
        return Declaration(variable.name)
    tensor_type = stated.tensorType
    if tensor_type.rank < 0:  # The rank is not known.
        return Declaration(variable.name, _dtype(tensor_type))
    shape = tuple(each.constant.size if each.HasField("constant") else None for each in tensor_type.dimensions)
    return Declaration(variable.name, _dtype(tensor_type), shape)


def tensor(context: Context, name: str, value: Message) -> Tensor:
    if value.immediateValue.HasField("list"):
        return _list(context, name, value.immediateValue.list.values)
    if not value.type.HasField("tensorType"):
        return absent_tensor(name, "its value is no tensor")
    stated = value.type.tensorType
    dtype = _dtype(stated)
    # A constant may have no free size. As -1, that is a fault in its shape.
    sizes = [each.constant.size if each.HasField("constant") else -1 for each in stated.dimensions]
    return stored_tensor(name, dtype, sizes, partial(_storage, context, value, dtype))


def _list(context: Context, name: str, values: list[Message]) -> Tensor:
    """A classifier has its labels as a list of single values."""
    items = [tensor(context, name, value) for value in values]
    if len({item.dtype for item in items}) != 1 or any(item.elements != 1 for item in items):
        return absent_tensor(name, "its value is a list, and not of single values of one type")

    def gather() -> Storage:
        return InMemory(np.concatenate([item.storage.read(0, 1) for item in items]))

    size = sum(item.storage.stored_bytes for item in items)
    return stored_tensor(name, items[0].dtype, [len(items)], lambda _: Deferred(gather, size))


def _storage(context: Context, value: Message, dtype: DType, count: int) -> Storage:
    if value.HasField("blobFileValue") and dtype.bits:
        return context.blobs.storage(value.blobFileValue.fileName, value.blobFileValue.offset, count, dtype)
    document = context.document
    elements = value.immediateValue.tensor
    kind = elements.WhichOneof("kind")
    if kind is None:
        if count:
            raise ModelError("the file has no values for it")
        return InMemory(np.empty(0, dtype.numpy))
    holder = getattr(elements, kind)
    if kind == "bytes" and dtype.bits:
        return dense(*document.payload(holder, _DATA), count, dtype)
    if dtype not in _HELD.get(kind, ()):
        raise ModelError(f"it is {dtype}, but its values are stored as {kind}")

    def decoded() -> Storage:
        storage, found = document.elements(holder, _DATA, dtype)
        if found != count:
            raise ModelError(f"its shape calls for {count} values, but {found} are stored")
        return storage

    return Deferred(decoded, document.list_bytes(holder, _DATA))


def attribute(context: Context, name: str, value: Message) -> Attribute:
    """A single value as itself, and more as a tensor."""
    if not value.type.HasField("tensorType"):
        return undecoded([value.SerializeToString(deterministic=True)])
    found = tensor(context, name, value)
    if found.shape or found.storage.fault:
        return found
    return single_value(found)


def single_value(found: Tensor) -> Attribute:
    item: Attribute | bytes = found.read(0, 1).tolist()[0]
    if isinstance(item, bytes):
        return decode(item)
    return item
