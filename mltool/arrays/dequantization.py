"""The real values of a quantized tensor."""

from __future__ import annotations

from typing import Any, NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.boxes import Box
from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import Quantization
from mltool.arrays.tensor import Tensor
from mltool.arrays.views import BoxView, box_of
from mltool.arrays.widening import widened
from mltool.support.lazy import Array, np


def spread_over(quantization: Quantization, numbers: Tensor, box: Box, dtype: Any = "float64") -> Array:
    """`numbers` has one for each scale, or one in all. The result is ready to broadcast over a box of the codes."""
    if numbers.elements == 1:
        return numbers.read_widened(0, 1).astype(dtype).reshape(())
    grid = quantization.grid
    groups = [quantization.groups_along(axis, extent) for axis, extent in enumerate(box)]
    needed = tuple(range(int(each.min()), int(each.max()) + 1) for each in groups)
    spread = widened(box_of(numbers.as_bits(), grid, needed), numbers.dtype).astype(dtype)
    for axis, extent in enumerate(needed):
        if len(extent) > 1:
            spread = spread.take(groups[axis] - extent.start, axis)
    return spread


class Reals(NamedTuple):
    """The values of a box, with the scales and zero points that gave them."""

    values: Array
    scale: Array
    zero_point: Array


def real_values(quantization: Quantization, codes: Array, box: Box) -> Reals:
    """`codes` are the stored integers of the box. The result is exact to float64."""
    scale = spread_over(quantization, quantization.scale, box)
    zero_point = np.zeros(())
    if quantization.zero_point:
        zero_point = spread_over(quantization, quantization.zero_point, box)
    if quantization.palette:
        values = np.array(quantization.palette.entries).take(codes.view(np.uint8))
    else:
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
    """Works out the values of each box that is read."""

    def __init__(self, quantization: Quantization, dtype: DType) -> None:
        super().__init__(quantization.codes.shape, quantization.codes.storage)
        self._quantization = quantization
        self._dtype = dtype

    def box(self, box: Box) -> Array:
        codes = box_of(self._quantization.codes, self._shape, box)
        with np.errstate(all="ignore"):
            return real_values(self._quantization, codes, box).values.astype(self._dtype.numpy)

    def nothing(self) -> Array:
        return super().nothing().astype(self._dtype.numpy)
