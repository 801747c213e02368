"""How stored integers stand for real numbers: real = (stored - zero point) * scale."""

from __future__ import annotations

from dataclasses import dataclass

from mltool.errors import ModelError
from mltool.model.boxes import Shape
from mltool.model.dtypes import DType
from mltool.model.tensor import Tensor
from mltool.wording import shape_text


@dataclass(frozen=True, eq=False)
class Quantization:
    codes: Tensor  # The integers, in the shape of the real values: the constant itself, unless that packs them.
    scale: Tensor
    zero_point: Tensor | None
    blocks: Shape  # Along each axis, this many positions share a scale.
    axis: int | None = None
    block_size: int | None = None

    @property
    def parameters(self) -> list[Tensor]:
        return [self.scale, self.zero_point] if self.zero_point else [self.scale]

    @property
    def grid(self) -> Shape:
        return grid_of(self.codes.shape, self.blocks)


def grid_of(shape: Shape, blocks: Shape) -> Shape:
    """The shape of the scales, with one axis for each of the tensor's."""
    return tuple(-(-size // block) if size else 1 for size, block in zip(shape, blocks, strict=True))


def can_be_quantized(dtype: DType) -> bool:
    return dtype.kind == "int" or (dtype.kind == "float" and dtype.bits <= 8)


def quantization(
    codes: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int = 0, block_size: int = 0
) -> Quantization:
    """One scale, one for each position or block along `axis`, or scales of the tensor's rank that broadcast."""
    if not scale.dtype.is_real or (zero_point and not zero_point.dtype.is_real):
        raise ModelError("its scale or zero point holds no real numbers")
    if zero_point and zero_point.elements not in (1, scale.elements):
        raise ModelError(f"it has {scale.elements} scales but {zero_point.elements} zero points")
    shape = codes.shape
    whole = tuple(max(1, size) for size in shape)
    if scale.elements == 1:
        return Quantization(codes, scale, zero_point, whole)
    if len(shape) == 1:
        axis = 0  # Some converters give a bias the axis of its kernel, or leave the default.
    if not -len(shape) <= axis < len(shape):
        raise ModelError(f"it is quantized along axis {axis}, which its shape {shape_text(shape)} does not have")
    axis %= len(shape)
    if block_size <= 0 and len(scale.shape) == len(shape) > 1:
        blocks = tuple(1 if count > 1 else size for count, size in zip(scale.shape, whole, strict=True))
        axis = max(index for index, count in enumerate(scale.shape) if count != 1)
    elif block_size > 0:
        blocks = tuple(block_size if index == axis else 1 for index in range(len(shape)))
    else:
        blocks = tuple(1 if index == axis else size for index, size in enumerate(whole))
    result = Quantization(codes, scale, zero_point, blocks, axis, block_size if block_size > 0 else None)
    if codes.elements and _without_ones(result.grid) != _without_ones(scale.shape):
        raise ModelError(
            f"its scales have the shape {shape_text(scale.shape)}, but axis {axis} calls for {shape_text(result.grid)}"
        )
    return result


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
