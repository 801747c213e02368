"""The fields of a message as attributes. Those of an inner message have dotted names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from mltool.formats.protobuf.schema import Message, is_repeated
from mltool.model.attributes import Attribute, Float32, Symbol

_WEIGHTS_MESSAGE = "WeightParams"
_NETWORK_MESSAGE = "NeuralNetwork"


class Fields(NamedTuple):
    """What a message holds, by dotted name."""

    stored: dict[str, Attribute]
    defaults: dict[str, Attribute]  # protobuf does not store a field that is zero or empty.
    weights: dict[str, Message]
    networks: dict[str, Message]


def fields_of(message: Message, without: str = "") -> Fields:
    found = Fields({}, {}, {}, {})
    _collect(message, "", found, without)
    return found


def _collect(message: Message, prefix: str, found: Fields, without: str = "") -> None:
    present = {field.name for field, _ in message.ListFields()} - {without}
    for field in message.DESCRIPTOR.fields:
        name = prefix + field.name
        oneof = field.containing_oneof
        if field.name not in present:
            if not oneof and not field.message_type:
                found.defaults[name] = _attribute(field, getattr(message, field.name))
        elif not field.message_type:
            found.stored[name] = _attribute(field, getattr(message, field.name))
        else:
            if oneof:  # The choice may be all that there is to say, as for a ReLU.
                found.stored[prefix + oneof.name] = Symbol(field.name)
            for path, inner in _items(name, field, getattr(message, field.name)):
                _collect_inner(inner, path, found)


def _items(name: str, field: Any, value: Any) -> Iterator[tuple[str, Message]]:
    if not is_repeated(field):
        yield name, value
        return
    if field.message_type.name.endswith("Entry"):  # A map, whose entries protobuf may write in any order.
        value = sorted(value, key=lambda entry: entry.key)
    for index, item in enumerate(value):
        yield f"{name}.{index}", item


def _collect_inner(message: Message, path: str, found: Fields) -> None:
    if message.DESCRIPTOR.name == _WEIGHTS_MESSAGE:
        found.weights[path] = message
    elif message.DESCRIPTOR.name == _NETWORK_MESSAGE:
        found.networks[path] = message
    else:
        _collect(message, f"{path}.", found)


def _attribute(field: Any, value: Any) -> Attribute:
    if is_repeated(field):
        return tuple(_single(field, item) for item in value)
    return _single(field, value)


def _single(field: Any, value: Any) -> Attribute:
    if field.type == field.TYPE_FLOAT:
        return Float32(value)
    if field.enum_type and value in field.enum_type.values_by_number:
        return Symbol(field.enum_type.values_by_number[value].name, value)
    plain: Attribute = value
    return plain
