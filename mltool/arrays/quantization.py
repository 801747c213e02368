"""How stored integers stand for real numbers: real = (stored - zero point) * scale, or palette[stored] * scale."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from mltool.arrays.boxes import Shape
from mltool.arrays.dtypes import DType
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.support.lazy import Array, np
from mltool.support.wording import shape_text

LONGEST_GROUP = 1 << 20  # More codes than this are never read just to judge one scale.


@dataclass(frozen=True)
class Palette:
    """What each code is worth, before it is scaled."""

    entries: tuple[float, ...]
    clips: bool = False  # Its quantizers may leave values beyond the last entry, by less than a step.

    @cached_property
    def steps(self) -> Array:
        """For each code, the larger of the gaps to the neighbouring entries."""
        levels, level_of_code = np.unique(self.entries, return_inverse=True)
        gaps = np.diff(levels, prepend=levels[0], append=levels[-1])
        steps: Array = np.maximum(gaps[:-1], gaps[1:])[level_of_code]
        return steps


@dataclass(frozen=True, eq=False)
class Scales:
    """The scales and zero points that a file states for a value. With one scale, `axis` is None."""

    scale: Tensor
    zero_point: Tensor | None
    axis: int | None = None
    block_size: int | None = None

    @property
    def parameters(self) -> list[Tensor]:
        if self.zero_point:
            return [self.scale, self.zero_point]
        return [self.scale]


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantization(Scales):
    """The scales of a stored tensor, which are known to fit its shape."""

    codes: Tensor  # The integers, in the shape of the real values: the constant itself, unless that packs them.
    blocks: Shape  # Along each axis, this many positions share a scale.
    palette: Palette | None = None
    groups: Tensor | None = None  # For each position along the last axis, its block, if those are not in order.
    layout: str | None = None  # The name of the method, for a layer that a weights file stores as several tensors.
    # These two have a number for each scale.
    scale_error: Tensor | None = None  # How far it may be from the scale that the codes were chosen for.
    unused_range: Tensor | None = None  # The share of the range of codes that its group does not reach.

    @property
    def grid(self) -> Shape:
        return grid_of(self.codes.shape, self.blocks)

    @property
    def largest_code(self) -> float:
        """The size of the largest value before it is scaled, if the zero point is in the middle."""
        if self.palette:
            return max(map(abs, self.palette.entries))
        return float(2 ** (self.codes.dtype.bits - 1))

    @property
    def stores_zero_points(self) -> bool:
        """Rather than implying one. Only a tensor of a model has a path."""
        return bool(self.zero_point and self.zero_point.path)

    @property
    def has_short_groups(self) -> bool:
        """Whether it has several groups of integers, each of which is quick to read."""
        return self.codes.dtype.kind == "int" and self.scale.elements > 1 and math.prod(self.blocks) <= LONGEST_GROUP

    def groups_along(self, axis: int, extent: range) -> Array:
        """For each of these positions of the codes, its position in the grid."""
        if self.groups and axis == len(self.blocks) - 1:
            return self.groups.read(extent.start, extent.stop).astype(np.int64)
        return np.arange(extent.start, extent.stop) // self.blocks[axis]


def grid_of(shape: Shape, blocks: Shape) -> Shape:
    """The shape of the scales, with one axis for each of the tensor's."""
    return tuple(-(-size // block) if size else 1 for size, block in zip(shape, blocks, strict=True))


def can_be_quantized(dtype: DType) -> bool:
    return dtype.kind == "int" or (dtype.kind == "float" and dtype.bits <= 8)


def require_matching(scale: Tensor, zero_point: Tensor | None) -> None:
    if not scale.dtype.is_real or (zero_point and not zero_point.dtype.is_real):
        raise ModelError("its scale or zero point holds no real numbers")
    if zero_point and zero_point.elements not in (1, scale.elements):
        raise ModelError(f"it has {scale.elements} scales but {zero_point.elements} zero points")


def activation_scales(scale: Tensor, zero_point: Tensor | None, axis: int, block_size: int = 0) -> Scales:
    """An activation's shape may be unknown, so its scales are taken as they are stated."""
    require_matching(scale, zero_point)
    if scale.elements == 1:
        return Scales(scale, zero_point)
    return Scales(scale, zero_point, axis, _stated(block_size))


def _stated(block_size: int) -> int | None:
    """Files write 0 where there are no blocks."""
    if block_size <= 0:
        return None
    return block_size


def quantization(
    codes: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int = 0, block_size: int = 0
) -> Quantization:
    """One scale, one for each position or block along `axis`, or scales of the tensor's rank that broadcast."""
    require_matching(scale, zero_point)
    shape = codes.shape
    whole = tuple(max(1, size) for size in shape)
    if scale.elements == 1:
        return Quantization(scale, zero_point, codes=codes, blocks=whole)
    if len(shape) == 1:
        axis = 0  # Some converters give a bias the axis of its kernel, or leave the default.
    if not -len(shape) <= axis < len(shape):
        raise ModelError(f"it is quantized along axis {axis}, which its shape {shape_text(shape)} does not have")
    axis %= len(shape)
    blocks = list(whole)
    if block_size > 0:
        blocks = [1] * len(shape)
        blocks[axis] = block_size
    elif len(scale.shape) == len(shape) > 1:  # The scales broadcast, so their own shape tells where they vary.
        for index, count in enumerate(scale.shape):
            if count > 1:
                blocks[index] = 1
        axis = max(index for index, count in enumerate(scale.shape) if count != 1)
    else:
        blocks[axis] = 1
    result = Quantization(scale, zero_point, axis, _stated(block_size), codes=codes, blocks=tuple(blocks))
    if codes.elements and _without_ones(result.grid) != _without_ones(scale.shape):
        raise ModelError(
            f"its scales have the shape {shape_text(scale.shape)}, but axis {axis} calls for {shape_text(result.grid)}"
        )
    return result


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
