"""Keras's own int8: real = code / scale, with a scale for each output channel, or for each row of an embedding."""

from __future__ import annotations

import math

from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.arrays.quantization import Quantization
from mltool.arrays.storage import Mapped
from mltool.arrays.tensor import Tensor
from mltool.formats.keras.variables import Variable
from mltool.support.lazy import Array, np

_OTHER_METHODS = ("int4", "gptq", "awq", "ternary")


def why_undecoded(variable: Variable) -> str | None:
    if variable.scale is None or _scaled_axes(variable) is not None:
        return None
    method = next((name for name in _OTHER_METHODS if variable.policy.startswith(name)), "an unknown layout")
    return f"{variable.tensor.name} is quantized with {method}; of Keras's methods, mltool decodes int8"


def quantization_of(variable: Variable, codes: Tensor, divisor: Tensor) -> Quantization | None:
    """`codes` and `divisor` are the constants of the variable and of its scale."""
    axes = _scaled_axes(variable)
    if axes is None:
        return None
    # Along a scaled axis each code has a scale of its own. Along any other, all share one.
    blocks = [max(size, 1) for size in codes.shape]
    grid = [1] * len(codes.shape)
    for axis in axes:
        blocks[axis] = 1
        grid[axis] = codes.shape[axis]
    shape = tuple(grid) if len(axes) > 1 else (divisor.elements,)
    scale = divisor.derived(dtypes.FLOAT32, shape, Mapped(divisor.storage, _inverse))
    channel_axis = axes[-1] if divisor.elements > 1 else None
    return Quantization(scale, None, channel_axis, codes=codes, blocks=tuple(blocks))


def _inverse(divisors: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.reciprocal(divisors.astype(np.float32))


def _scaled_axes(variable: Variable) -> Shape | None:
    """None unless it is int8 whose scales fit it."""
    codes = variable.tensor
    if variable.scale is None or codes.dtype is not dtypes.INT8 or variable.policy.startswith(_OTHER_METHODS):
        return None
    scale = variable.scale.tensor
    if scale.dtype.kind != "float" or not codes.elements:
        return None
    for axes in _possible_axes(variable):
        if math.prod(codes.shape[axis] for axis in axes) == scale.elements:
            return axes
    return None


def _possible_axes(variable: Variable) -> list[Shape]:
    """Each set of axes that the scales of such a variable may run along."""
    rank = len(variable.tensor.shape)
    if variable.role.endswith("embeddings"):
        if rank != 2:
            return []
        return [(0,)]
    if variable.equation:
        return _output_axes(variable.equation, rank)
    # A Dense, or a projection of an attention, whose outputs are its last axes.
    return [tuple(range(first, rank)) for first in range(1, rank)]


def _output_axes(equation: str, rank: int) -> list[Shape]:
    """The scales lie as the result does, so they are only taken where the kernel has its axes in that order."""
    operands, _, result = equation.partition("->")
    kernel = operands.partition(",")[2]
    kept = [letter for letter in kernel if letter in result]
    if len(kernel) != rank or not kept or kept != [letter for letter in result if letter in kernel]:
        return []
    return [tuple(kernel.index(letter) for letter in kept)]
