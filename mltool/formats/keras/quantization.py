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
    blocks = tuple(1 if axis in axes else max(size, 1) for axis, size in enumerate(codes.shape))
    grid = tuple(size if axis in axes else 1 for axis, size in enumerate(codes.shape))
    shape = grid if len(axes) > 1 else (divisor.elements,)
    scale = divisor.derived(dtypes.FLOAT32, shape, Mapped(divisor.storage, _inverse))
    return Quantization(scale, None, axes[-1] if divisor.elements > 1 else None, codes=codes, blocks=blocks)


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
    rank = len(codes.shape)
    options: list[Shape]
    if variable.role.endswith("embeddings"):
        options = [(0,)] if rank == 2 else []
    elif variable.equation:
        options = _output_axes(variable.equation, rank)
    else:  # A Dense, or a projection of an attention, whose outputs are its last axes.
        options = [tuple(range(first, rank)) for first in range(1, rank)]
    fitting = (axes for axes in options if math.prod(codes.shape[axis] for axis in axes) == scale.elements)
    return next(fitting, None)


def _output_axes(equation: str, rank: int) -> list[Shape]:
    """The scales lie as the result does, so they are only taken where the kernel has its axes in that order."""
    operands, _, result = equation.partition("->")
    kernel = operands.partition(",")[2]
    kept = [letter for letter in kernel if letter in result]
    if len(kernel) != rank or not kept or kept != [letter for letter in result if letter in kernel]:
        return []
    return [tuple(kernel.index(letter) for letter in kept)]
