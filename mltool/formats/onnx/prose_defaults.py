"""Defaults that ONNX's schemas give only in words, mostly because they depend on the rank of an input.

Each rule gives a value, or None where the file does not record what that depends on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from mltool.arrays import dtypes
from mltool.arrays.storage import Raw
from mltool.arrays.tensor import Tensor
from mltool.files.sources import Memory
from mltool.formats.onnx.schemas import Schema
from mltool.formats.onnx.tensors import integer_attribute
from mltool.model.attributes import Attribute
from mltool.model.declarations import PartialShape
from mltool.model.graph import Node

_KERNEL_ROLES = ("W", "w")
_MOST_SPATIAL_AXES = 63
_GATE_ACTIVATIONS = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh")}


def _shape_of(node: Node, position: int) -> PartialShape | None:
    value = node.input(position)
    if value is None:
        return None
    return value.shape


def _kernel_shape(node: Node) -> tuple[int, ...] | None:
    if node.op.startswith(("com.microsoft.Nhwc", "com.ms.internal.nhwc.")):
        return None  # Their kernels have the channels elsewhere.
    position = next((at for at, role in enumerate(node.roles) if role in _KERNEL_ROLES), None)
    if position is None:
        return None
    shape = _shape_of(node, position)
    if shape is None or len(shape) < 3:
        return None
    sizes = tuple(size for size in shape[2:] if isinstance(size, int))
    if len(sizes) != len(shape) - 2:
        return None
    return sizes


def _spatial_rank(node: Node) -> int | None:
    if node.op == "Col2Im":
        image = _shape_of(node, 1)  # That input is a vector, with a size for each spatial axis.
        if image and isinstance(image[0], int) and image[0] <= _MOST_SPATIAL_AXES:
            return image[0]
        return None
    stored = node.attributes
    for name in ("kernel_shape", "strides", "dilations"):
        if isinstance(sizes := stored.get(name), tuple):
            return len(sizes)
    if kernel := _kernel_shape(node):
        return len(kernel)
    data = _shape_of(node, 0)
    if data and len(data) > 2:
        return len(data) - 2  # All but the batch and the channels.
    return None


def _on_each_axis(*values: int) -> Callable[[Node], Attribute]:
    def rule(node: Node) -> Attribute:
        rank = _spatial_rank(node)
        if rank is None:
            return None
        return values * rank

    return rule


def _pads(node: Node) -> Attribute:
    stored = node.attributes
    if stored.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID") or "output_shape" in stored:
        return None  # The runtime works them out.
    return _on_each_axis(0, 0)(node)


def _all_axes(node: Node) -> tuple[int, ...] | None:
    shape = _shape_of(node, 0)
    if shape is None:
        return None
    return tuple(range(len(shape)))


def _axes(node: Node) -> Attribute:
    if node.op.startswith("Reduce") or node.op in ("Resize", "CenterCropPad"):
        return _all_axes(node)
    starts = node.attributes.get("starts")
    if node.op == "Slice" and isinstance(starts, tuple):
        return tuple(range(len(starts)))
    return None


def _reversed_axes(node: Node) -> Attribute:
    if node.op != "Transpose":
        return None
    axes = _all_axes(node)
    if axes is None:
        return None
    return axes[::-1]


def _activations(node: Node) -> Attribute:
    activations = _GATE_ACTIVATIONS.get(node.op.removeprefix("com.microsoft.DynamicQuantize"))
    if activations and node.attributes.get("direction") == "bidirectional":
        return activations * 2
    return activations


_BY_ATTRIBUTE: dict[str, Callable[[Node], Attribute]] = {
    "strides": _on_each_axis(1),
    "dilations": _on_each_axis(1),
    "output_padding": _on_each_axis(0),
    "kernel_shape": _kernel_shape,
    "pads": _pads,
    "axes": _axes,
    "perm": _reversed_axes,
    "activations": _activations,
}
_FIXED: dict[tuple[str, str], Attribute] = {
    ("Concat", "axis"): 1,  # Only its first version may leave it out.
    ("SequenceEmpty", "dtype"): integer_attribute("dtype", 1),
    ("ConstantOfShape", "value"): Tensor("value", dtypes.FLOAT32, (1,), Raw(Memory(bytes(4)), 0, 1, dtypes.FLOAT32)),
}


def prose_defaults(node: Node, schema: Schema) -> Iterator[tuple[str, Attribute]]:
    stored = node.attributes
    for name, stated in schema.attributes.items():
        if stated is not None or name in stored:
            continue
        if name == "pads" and "strides" not in schema.attributes:
            continue  # The pads of Pad are no window's.
        if name in _BY_ATTRIBUTE:
            rule = _BY_ATTRIBUTE[name]
            value = rule(node)
        else:
            value = _FIXED.get((node.op, name))
        if value is not None:
            yield name, value
