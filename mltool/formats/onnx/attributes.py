"""The values of ONNX attributes, and the tensor of a Constant node."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.arrays.storage import InMemory, string_array
from mltool.arrays.tensor import Tensor, absent_tensor
from mltool.formats.onnx.tensors import TensorReader, integer_attribute
from mltool.formats.protobuf.schema import Message
from mltool.model.attributes import Attribute, Float32, Unrecorded, undecoded
from mltool.support.lazy import np
from mltool.support.wording import decode

# By the attribute's type: the field that holds one value, or a list of them.
_SINGLE = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 11: "sparse_tensor"}
_LISTS = {6: "floats", 7: "ints", 8: "strings", 9: "tensors", 10: "graphs", 12: "sparse_tensors"}
_FIELDS = _SINGLE | _LISTS
_ITEM_FIELDS = dict(zip(_LISTS.values(), _SINGLE.values(), strict=True))
_VALUE_FIELDS = frozenset(_FIELDS.values())
_LITERAL_DTYPES = {
    **dict.fromkeys(("f", "floats"), dtypes.FLOAT32),
    **dict.fromkeys(("i", "ints"), dtypes.INT64),
    **dict.fromkeys(("s", "strings"), dtypes.STRING),
}
_CONSTANT_ATTRIBUTES = {
    *("value", "sparse_value", "value_float", "value_floats"),
    *("value_int", "value_ints", "value_string", "value_strings"),
}


def _field_of(attribute: Message) -> str | None:
    """The field that holds its value. None if the value lies in another field than its type says."""
    given = [field.name for field, _ in attribute.ListFields() if field.name in _VALUE_FIELDS]
    stated = _FIELDS.get(attribute.type)
    if stated is None:
        return next(iter(given), None)  # The oldest files leave the type out.
    if given and stated not in given:
        return None
    return stated  # A zero or an empty list may be left out.


def attribute_value(reader: TensorReader, message: Message) -> Attribute:
    if message.ref_attr_name:
        return Unrecorded(f"@{message.ref_attr_name}")
    field = _field_of(message)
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
    if attribute.HasField("g") and not attribute.graphs:
        return [attribute.g]
    return list(attribute.graphs)


def constant_in(reader: TensorReader, node: Message, name: str) -> Tensor:
    """As in onnxruntime, the attribute's type says what it holds, also where its name says otherwise."""
    attribute = next((each for each in node.attribute if each.name in _CONSTANT_ATTRIBUTES), None)
    if attribute is None:
        return absent_tensor(name, "the Constant node has no value")
    field = _field_of(attribute)
    if field == "t":
        return reader.dense(attribute.t, name)
    if field == "sparse_tensor":
        return reader.sparse(attribute.sparse_tensor, name)
    if field not in _LITERAL_DTYPES:
        return absent_tensor(name, f"the Constant node's {attribute.name} holds no tensor of the type that it states")
    dtype = _LITERAL_DTYPES[field]
    stored = getattr(attribute, field)
    if field in _ITEM_FIELDS:
        items, shape = list(stored), [len(stored)]
    else:
        items, shape = [stored], []
    values = string_array(items) if dtype is dtypes.STRING else np.array(items, dtype.numpy)
    return Tensor(name, dtype, tuple(shape), InMemory(values))
