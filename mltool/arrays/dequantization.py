"""The real values of a quantized tensor."""

from __future__ import annotations

from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.arithmetic import widened
from mltool.arrays.boxes import Box, Shape, strides_of
from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import Quantization, grid_of
from mltool.arrays.tensor import Tensor
from mltool.arrays.views import BoxView
from mltool.lazy import Array, np


class Spread(NamedTuple):
    """A few numbers that apply to a tensor of `shape`, each to a block of positions."""

    numbers: Tensor
    shape: Shape
    blocks: Shape

    def over(self, view: Shape, box: Box) -> Array:
        """The numbers for a box, in float64 and ready to broadcast. `view` is `shape` with some axes split."""
        if self.numbers.elements == 1:
            return self.numbers.read(0, 1).astype(np.float64).reshape(())
        grid = grid_of(self.shape, self.blocks)
        indices = [
            self._coordinates(axis, view, box) // self.blocks[axis] if size > 1 else np.zeros((), np.int64)
            for axis, size in enumerate(grid)
        ]
        needed = tuple(range(int(index.min()), int(index.max()) + 1) for index in indices)
        numbers = self.numbers.read_box(grid, needed).astype(np.float64)
        spread: Array = numbers[tuple(index - part.start for index, part in zip(indices, needed, strict=True))]
        return spread

    def _coordinates(self, axis: int, view: Shape, box: Box) -> Array:
        stride = strides_of(self.shape)[axis]
        coordinates = np.zeros((1,) * len(view), np.int64)
        for position, (part, step) in enumerate(zip(box, strides_of(view), strict=True)):
            if stride <= step < stride * self.shape[axis]:
                along = np.arange(part.start, part.stop).reshape(-1, *(1,) * (len(view) - 1 - position))
                coordinates = coordinates + along * (step // stride)
        return coordinates


class Reals(NamedTuple):
    values: Array
    scale: Array
    zero_point: Array


def real_values(quantization: Quantization, codes: Array, view: Shape, box: Box) -> Reals:
    """`codes` are the stored integers of the box. The result is exact to float64."""
    shape, blocks = quantization.codes.shape, quantization.blocks
    scale = Spread(quantization.scale, shape, blocks).over(view, box)
    zero_point = (
        Spread(quantization.zero_point, shape, blocks).over(view, box) if quantization.zero_point else np.zeros(())
    )
    values = widened(codes, quantization.codes.dtype).astype(np.float64)
    if zero_point.any():
        values -= zero_point
    values *= scale
    return Reals(values, scale, zero_point)


def dequantized(tensor: Tensor, quantization: Quantization | None) -> Tensor:
    """The tensor's real values, or the tensor itself if it is not quantized."""
    if quantization is None:
        return tensor
    dtype = dtypes.FLOAT64 if quantization.scale.dtype is dtypes.FLOAT64 else dtypes.FLOAT32
    return tensor.derived(dtype, quantization.codes.shape, _Dequantized(quantization, dtype))


class _Dequantized(BoxView):
    def __init__(self, quantization: Quantization, dtype: DType) -> None:
        super().__init__(quantization.codes.shape, quantization.codes.storage)
        self._quantization, self._dtype = quantization, dtype

    def box(self, box: Box) -> Array:
        codes = self._quantization.codes.read_box(self._shape, box)
        with np.errstate(all="ignore"):
            return real_values(self._quantization, codes, self._shape, box).values.astype(self._dtype.numpy)

    def nothing(self) -> Array:
        return super().nothing().astype(self._dtype.numpy)
