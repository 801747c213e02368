"""How stored integers stand for real numbers: real = (stored - zero point) * scale."""

from __future__ import annotations

from dataclasses import dataclass

from mltool.arrays.boxes import Shape
from mltool.arrays.dtypes import DType
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.wording import shape_text


@dataclass(frozen=True, eq=False)
class Scales:
    """The scales and zero points that a file states for a value. With one scale, `axis` is None."""

    scale: Tensor
    zero_point: Tensor | None
    axis: int | None = None
    block_size: int | None = None

    @property
    def parameters(self) -> list[Tensor]:
        return [self.scale, self.zero_point] if self.zero_point else [self.scale]


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantization(Scales):
    """The scales of a stored tensor, which are known to fit its shape."""

    codes: Tensor  # The integers, in the shape of the real values: the constant itself, unless that packs them.
    blocks: Shape  # Along each axis, this many positions share a scale.

    @property
    def grid(self) -> Shape:
        return grid_of(self.codes.shape, self.blocks)


def grid_of(shape: Shape, blocks: Shape) -> Shape:
    """The shape of the scales, with one axis for each of the tensor's."""
    return tuple(-(-size // block) if size else 1 for size, block in zip(shape, blocks, strict=True))


def can_be_quantized(dtype: DType) -> bool:
    return dtype.kind == "int" or (dtype.kind == "float" and dtype.bits <= 8)


def _require_matching(scale: Tensor, zero_point: Tensor | None) -> None:
    if not scale.dtype.is_real or (zero_point and not zero_point.dtype.is_real):
        raise ModelError("its scale or zero point holds no real numbers")
    if zero_point and zero_point.elements not in (1, scale.elements):
        raise ModelError(f"it has {scale.elements} scales but {zero_point.elements} zero points")


def activation_scales(scale: Tensor, zero_point: Tensor | None, axis: int, block_size: int = 0) -> Scales:
    """An activation's shape may be unknown, so its scales are taken as they are stated."""
    _require_matching(scale, zero_point)
    if scale.elements == 1:
        return Scales(scale, zero_point)
    return Scales(scale, zero_point, axis, block_size if block_size > 0 else None)


def quantization(
    codes: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int = 0, block_size: int = 0
) -> Quantization:
    """One scale, one for each position or block along `axis`, or scales of the tensor's rank that broadcast."""
    _require_matching(scale, zero_point)
    shape = codes.shape
    whole = tuple(max(1, size) for size in shape)
    if scale.elements == 1:
        return Quantization(scale, zero_point, codes=codes, blocks=whole)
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
    result = Quantization(scale, zero_point, axis, block_size if block_size > 0 else None, codes=codes, blocks=blocks)
    if codes.elements and _without_ones(result.grid) != _without_ones(scale.shape):
        raise ModelError(
            f"its scales have the shape {shape_text(scale.shape)}, but axis {axis} calls for {shape_text(result.grid)}"
        )
    return result


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
