"""Attributes, metadata, types and scales as text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mltool.arrays import dtypes
from mltool.arrays.printing import value_text
from mltool.arrays.quantization import Quantization, Scales
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.model.attributes import Attribute, Float32, Symbol, Unrecorded
from mltool.model.graph import Node, Value
from mltool.support.wording import shape_text

FEW_VALUES = 8

_LONGEST_STRING = 60


def plain_text(value: object, most: int | None = FEW_VALUES) -> str:
    """An attribute or a metadata value. A list shows `most` items, or all for None."""
    if isinstance(value, Tensor):
        return tensor_text(value)
    if isinstance(value, Symbol | Unrecorded):
        return str(value)
    if isinstance(value, Sequence) and not isinstance(value, str):
        items = [plain_text(item, most) for item in value[:most]]
        if len(items) < len(value):
            items.append("...")
        return "[" + ", ".join(items) + "]"
    if value is None:
        return "null"
    if isinstance(value, Float32):
        return value_text(value, dtypes.FLOAT32)
    return value_text(value, dtypes.FLOAT64)


def cut_short(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    return f"{text[:longest]}..."


def differ_verb(count: int) -> str:
    return "differs" if count == 1 else "differ"


def few_values(tensor: Tensor) -> str | None:
    """Those of a tensor that is small enough to stand in a line."""
    if tensor.elements > FEW_VALUES or not tensor.dtype.bits:
        return None
    try:
        return tensor.debug_string()
    except ModelError:
        return None  # inspect-tensor tells of the fault.


def tensor_text(tensor: Tensor) -> str:
    if values := few_values(tensor):
        return f"{tensor.dtype}({values})"
    return f"{tensor.dtype}{shape_text(tensor.shape)}"


def settings_text(settings: Mapping[str, Attribute], *, whole: bool = False) -> str:
    most = None if whole else FEW_VALUES
    texts = []
    for name, value in settings.items():
        text = plain_text(value, most)
        if isinstance(value, str) and not whole and len(text) > _LONGEST_STRING:
            text = f'{text[:_LONGEST_STRING]}..."'
        texts.append(f"{name}={text}")
    return " ".join(texts)


def telling_attributes(node: Node) -> dict[str, Attribute]:
    """For one line: without defaults, the framework's own notes, and what the type of the output says."""
    if node.kind != "op":
        return {}
    defaults = node.graph.defaults_of(node)
    dtype = Value(node, 0).dtype
    return {
        name: value
        for name, value in node.attributes.items()
        if not name.startswith(("_", "op_")) and value != defaults.get(name) and (name, value) != ("T", dtype)
    }


def type_text(value: Value) -> str:
    """As much as is known; perhaps nothing."""
    _, dtype, shape, _ = value.declaration
    if shape is None:
        return dtype or ""
    if not dtype:
        return shape_text(shape)
    return f"{dtype} {shape_text(shape)}"


def scales_text(scales: Scales) -> str:
    def numbers(tensor: Tensor | None) -> str:
        if tensor is None:
            return "0"
        shape = () if tensor.elements == 1 else (tensor.elements,)
        return tensor.derived(tensor.dtype, shape, tensor.storage).debug_string(3)

    where = ""
    if scales.axis is not None:
        if scales.block_size:
            where = f" in blocks of {scales.block_size}"
        where += f" along axis {scales.axis}"
    if isinstance(scales, Quantization) and scales.layout:
        where = f" by {scales.layout} to {scales.codes.dtype} {shape_text(scales.codes.shape)},{where}".rstrip(",")
    elif isinstance(scales, Quantization) and scales.palette:
        where = f" to a palette of {len(scales.palette.entries)},{where}".rstrip(",")
    return f"quantized{where}: scale {numbers(scales.scale)}, zero point {numbers(scales.zero_point)}"
