"""The values of TensorFlow's attributes."""

from __future__ import annotations

from mltool.formats.protobuf.document import Document
from mltool.formats.protobuf.schema import Message
from mltool.formats.tensorflow.definitions import UNKNOWN_RANK
from mltool.formats.tensorflow.tensors import tensor_from, type_symbol
from mltool.model.attributes import Attribute, Float32, Unrecorded
from mltool.support.wording import decode


def attribute_value(document: Document, name: str, message: Message) -> Attribute:
    kind = message.WhichOneof("value")
    if kind == "list":
        lists = message.list.ListFields()
        return tuple(_item(document, name, field.name, item) for field, items in lists for item in items)
    if kind is None:
        return Unrecorded("nothing")
    return _item(document, name, kind, getattr(message, kind))


def _item(document: Document, name: str, kind: str, item: Message) -> Attribute:
    match kind:
        case "s":
            return decode(item)
        case "f":
            return Float32(item)
        case "type":
            return type_symbol(item)
        case "shape":
            if item.unknown_rank:
                return UNKNOWN_RANK
            return tuple(dim.size for dim in item.dim)
        case "tensor":
            return tensor_from(document, item, name)
        case "func":
            return str(item.name)
        case "placeholder":
            return Unrecorded(f"${item}")
    number: int = item
    return number


def functions_named_in(message: Message) -> list[str]:
    if message.HasField("func"):
        return [message.func.name]
    return [each.name for each in message.list.func]
