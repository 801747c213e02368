"""The values of ONNX attributes, and the tensor of a Constant node."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.arrays.storage import InMemory, string_array
from mltool.arrays.tensor import Tensor, absent_tensor
from mltool.formats.onnx.tensors import TensorReader, integer_attribute
from mltool.formats.protobuf.schema import Message
from mltool.lazy import np
from mltool.model.attributes import Attribute, Float32, Unrecorded, undecoded
from mltool.wording import decode

# By the attribute's type: the field that holds one value, or a list of them.
_SINGLE = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 11: "sparse_tensor"}
_LISTS = {6: "floats", 7: "ints", 8: "strings", 9: "tensors", 10: "graphs", 12: "sparse_tensors"}
_FIELDS = _SINGLE | _LISTS
_ITEM_FIELDS = dict(zip(_LISTS.values(), _SINGLE.values(), strict=True))
_LITERAL_DTYPES = {"float": dtypes.FLOAT32, "int": dtypes.INT64, "string": dtypes.STRING}


def attribute_value(reader: TensorReader, message: Message) -> Attribute:
    if message.ref_attr_name:
        return Unrecorded(f"@{message.ref_attr_name}")
    # The oldest files leave the type out.
    given = (field.name for field, _ in message.ListFields() if field.name in _FIELDS.values())
    field = _FIELDS.get(message.type) or next(given, None)
    if field is None:
        return undecoded([message.SerializeToString(deterministic=True)])
    stored = getattr(message, field)
    if field in _ITEM_FIELDS:
        return tuple(_item(reader, message.name, _ITEM_FIELDS[field], item) for item in stored)
    return _item(reader, message.name, field, stored)


def _item(reader: TensorReader, name: str, field: str, item: Message) -> Attribute:
    match field:
        case "f":
            return Float32(item)
        case "s":
            return decode(item)
        case "t":
            return reader.dense(item, name)
        case "sparse_tensor":
            return reader.sparse(item, name)
        case "g":
            return str(item.name)
    return integer_attribute(name, item)


def graphs_in(attribute: Message) -> list[Message]:
    return [attribute.g] if attribute.HasField("g") and not attribute.graphs else list(attribute.graphs)


def constant_in(reader: TensorReader, node: Message, name: str) -> Tensor:
    for attribute in node.attribute:
        if attribute.name == "value":
            return reader.dense(attribute.t, name)
        if attribute.name == "sparse_value":
            return reader.sparse(attribute.sparse_tensor, name)
        kind = attribute.name.removeprefix("value_")
        if dtype := _LITERAL_DTYPES.get(kind.removesuffix("s")):
            is_list = kind.endswith("s")
            items = list(getattr(attribute, kind)) if is_list else [getattr(attribute, kind[0])]
            values = string_array(items) if dtype is dtypes.STRING else np.array(items, dtype.numpy)
            return Tensor(name, dtype, (len(items),) if is_list else (), InMemory(values))
    return absent_tensor(name, "the Constant node has no value")
