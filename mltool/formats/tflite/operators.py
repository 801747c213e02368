"""The names of operators, and their options as attributes. schema.json comes from protos/generate_tflite.py."""

from __future__ import annotations

import struct
from collections.abc import Collection
from typing import Any

from mltool import limits
from mltool.files.sources import Source
from mltool.formats import tables
from mltool.formats.tflite import slots
from mltool.formats.tflite.flatbuffer import Table
from mltool.formats.tflite.tensors import DTYPES
from mltool.model.attributes import Attribute, Float32, Symbol, Unrecorded, undecoded
from mltool.support.wording import decode

_CUSTOM = 32
# Each with the slot of its type. The next slot holds its table.
_UNIONS = (("options", slots.Operator.BUILTIN_OPTIONS_TYPE), ("options_2", slots.Operator.BUILTIN_OPTIONS_2_TYPE))
_LARGEST_MAP = limits.MIB
_COMPOSITE_ATTRIBUTES = "composite_attributes"
_DEEPEST_VECTOR = 4


def _schema() -> Any:
    return tables.table("tflite/schema.json")


def op_name(code_table: Table) -> str:
    old_code = code_table.scalar(slots.OperatorCode.DEPRECATED_BUILTIN_CODE, "b")
    code: int = max(old_code, code_table.scalar(slots.OperatorCode.BUILTIN_CODE, "i"))
    if code == _CUSTOM:
        return code_table.text(slots.OperatorCode.CUSTOM_CODE) or "CUSTOM"
    names: list[str] = _schema()["ops"]
    if 0 <= code < len(names):
        return names[code]
    return f"BUILTIN_{code}"


def attributes(operator: Table, source: Source) -> dict[str, Attribute]:
    """A writer leaves out each field that is at its default, so those count as stored too."""
    found = _custom_options(operator, source) | _builtin_options(operator, as_stored=True)
    if _COMPOSITE_ATTRIBUTES in found:
        found |= _composite_attributes(operator, found)
    return found


def defaults(operator: Table) -> dict[str, Attribute]:
    return _builtin_options(operator, as_stored=False)


def _builtin_options(operator: Table, *, as_stored: bool) -> dict[str, Attribute]:
    found = {}
    for union, slot in _UNIONS:
        table = operator.table(slot + 1) if as_stored else None
        for name, at, kind, default, enum in _schema()[union].get(str(operator.scalar(slot, "B")), ()):
            value = _option(table, at, kind, default)
            if value is None:
                continue
            if enum:
                value = _named(value, enum)
            found[name] = value
    return found


def _option(table: Table | None, slot: int, kind: str, default: Any) -> Attribute:
    """`kind` is a struct code, one in brackets for a vector, `text` or `blob`."""
    if len(kind) == 1:
        value: int = default
        if table:
            value = table.scalar(slot, kind, default)
        if kind == "f":
            return Float32(value)
        return value
    if table is None or not table.has(slot):
        return None
    if kind == "blob":
        return _blob(table.source, *table.extent(slot))
    if kind == "text":
        return table.text(slot)
    items = table.numbers(slot, kind[1])
    if kind == "[f]":
        return tuple(map(Float32, items))
    return items


def _named(value: Attribute, enum: str) -> Attribute:
    if isinstance(value, tuple):
        return tuple(_named(item, enum) for item in value)
    name = _schema()["enums"][enum].get(str(value))
    if name is None or not isinstance(value, int):
        return value
    if enum == "TensorType" and value in DTYPES:
        return Symbol(str(DTYPES[value]), name, value)
    return Symbol(name, value)


def _custom_options(operator: Table, source: Source) -> dict[str, Attribute]:
    """A custom op is free to store anything, but most store a FlexBuffers map."""
    offset = operator.scalar(slots.Operator.LARGE_CUSTOM_OPTIONS_OFFSET, "Q")
    is_after_flatbuffer = offset > 1
    if is_after_flatbuffer:
        size = operator.scalar(slots.Operator.LARGE_CUSTOM_OPTIONS_SIZE, "Q")
    else:
        offset, size = operator.extent(slots.Operator.CUSTOM_OPTIONS)
    if not size:
        return {}
    decoded = _flex_map(source, offset, size)
    if decoded is None:
        return {"custom_options": _blob(source, offset, size)}
    return decoded


def _composite_attributes(operator: Table, options: Collection[str]) -> dict[str, Attribute]:
    """Each entry of a composite op's map becomes an attribute, and `composite_attributes` then has their names."""
    table = operator.table(slots.Operator.BUILTIN_OPTIONS_2)
    if table is None:
        return {}
    decoded = _flex_map(table.source, *table.extent(slots.StableHLOCompositeOptions.COMPOSITE_ATTRIBUTES))
    if decoded is None:
        return {}
    found: dict[str, Attribute] = {_COMPOSITE_ATTRIBUTES: tuple(decoded)}
    for key, value in decoded.items():
        if key in options:
            key = f"{_COMPOSITE_ATTRIBUTES}.{key}"
        found[key] = value
    return found


def _flex_map(source: Source, offset: int, size: int) -> dict[str, Attribute] | None:
    """None if the bytes are no FlexBuffers map."""
    if size > _LARGEST_MAP:
        return None
    from flatbuffers import flexbuffers

    data = source.read(offset, size)
    try:
        root = flexbuffers.GetRoot(data)
        if not root.IsMap:
            return None
        budget = _Budget(4 * size, undecoded([data]))
        keys, values = root.AsMap.Keys, root.AsMap.Values
        budget.spend(len(keys))
        return {budget.text(keys[at].AsKeyBytes): _flex(values[at], budget, 0) for at in range(len(keys))}
    except (ValueError, TypeError, LookupError, AssertionError, OverflowError, struct.error):
        return None


def _blob(source: Source, offset: int, size: int) -> Unrecorded:
    return undecoded(source.blocks(offset, size), f"{size} bytes")


class _Budget:
    """FlexBuffers values may share parts, so the size of the data does not bound the work."""

    def __init__(self, size: int, undecoded: Unrecorded) -> None:
        self._left = size
        self.undecoded = undecoded  # A part has no bytes of its own, so its digest is that of all the options.

    def spend(self, size: int) -> None:
        self._left -= size + 1
        if self._left < 0:
            raise ValueError("more values than bytes")

    def text(self, data: bytes) -> str:
        self.spend(len(data))
        return decode(bytes(data))


def _flex(item: Any, budget: _Budget, depth: int) -> Attribute:
    if item.IsBool:
        return bool(item.AsBool)
    if item.IsFloat:
        value: float = item.AsFloat
        is_float32 = abs(value) < 3.4e38 and struct.unpack("f", struct.pack("f", value))[0] == value
        if is_float32:
            return Float32(value)
        return value
    if item.IsNumeric:
        return int(item.AsInt)
    if item.IsString:
        return budget.text(item.AsStringBytes)
    if item.IsMap or depth > _DEEPEST_VECTOR:
        return budget.undecoded
    if item.IsVector:
        items = item.AsVector
    elif item.IsTypedVector:
        items = item.AsTypedVector
    elif item.IsFixedTypedVector:
        items = item.AsFixedTypedVector
    else:
        return budget.undecoded
    budget.spend(len(items))
    return tuple(_flex(items[at], budget, depth + 1) for at in range(len(items)))
