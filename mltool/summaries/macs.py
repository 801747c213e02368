"""The multiply-accumulates of one run of a linear op, where its shapes are known."""

from __future__ import annotations

import math

from mltool.arrays.boxes import Shape
from mltool.model.graph import Node, Value
from mltool.model.semantics import Linear, letters_of


def multiply_accumulates(node: Node, op: Linear) -> int | None:
    """A bias adds none, and padding counts like any other input."""
    if op.kind == "lookup":
        return 0
    if op.kind == "recurrent":
        return _of_recurrence(node, op)
    if op.sublayers and op.kind == "convolution":
        return _of_separable(node, op)
    if op.sublayers:
        return None
    # Each element of `walked` meets a slice of the kernel: the axes whose letters are in `summed`.
    if op.kind == "transposed":
        walked = node.input(op.data)
        summed = "OS"
    elif op.kind == "matrix":
        walked = Value(node, 0)
        summed = "I"  # Here the S axes are a batch, which the output has already.
    else:
        walked = Value(node, 0)
        summed = "IS"
    shape = _known_shape(walked)
    if shape is None:
        return None
    for position, layout in op.kernels.items():
        kernel = _known_shape(node.input(position))
        if kernel is None:
            continue
        letters = letters_of(layout, len(kernel))
        if letters is None:
            continue
        return math.prod(shape) * math.prod(size for size, axis in zip(kernel, letters, strict=True) if axis in summed)
    return None


def _of_separable(node: Node, op: Linear) -> int | None:
    """Each pixel of the output meets every element of both kernels."""
    output = _known_shape(Value(node, 0))
    kernels = [_known_shape(node.input(position)) for position in op.kernels]
    if not output or None in kernels:
        return None
    channels = 1
    if op.channels_last:
        channels = output[-1]
    elif len(output) > 1:
        channels = output[1]
    pixels = math.prod(output) // max(channels, 1)
    return pixels * sum(math.prod(shape or ()) for shape in kernels)


def _of_recurrence(node: Node, op: Linear) -> int | None:
    """Each step of each sequence meets every element of every kernel."""
    data = _known_shape(node.input(op.data))
    kernels = [_known_shape(value) for value in map(node.input, op.kernels) if value]
    if data is None or None in kernels:
        return None
    return math.prod(data[:-1]) * sum(math.prod(shape or ()) for shape in kernels)


def _known_shape(value: Value | None) -> Shape | None:
    if value is None:
        return None
    constant = value.node.constant
    if constant and constant.dtype.kind == "int":
        quantization = constant.find_quantization()
        if quantization:
            return quantization.codes.shape  # It may be packed.
    declared = value.declaration
    if declared.initial_shape is not None or declared.shape is None:
        return declared.initial_shape
    sizes = tuple(size for size in declared.shape if isinstance(size, int))
    if len(sizes) < len(declared.shape):
        return None
    return sizes
