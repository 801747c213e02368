"""The `constexpr_` ops, each of which gives a weight from its compressed parts.

A weight with scales stays its integers. Palettes and sparse tensors are read as their values.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from mltool import limits
from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.arrays.dequantization import dequantized
from mltool.arrays.dtypes import DType
from mltool.arrays.masks import Masked, Scattered
from mltool.arrays.palettes import palettized
from mltool.arrays.quantization import Quantization, can_be_quantized, quantization
from mltool.arrays.storage import InMemory, Mapped, Packed
from mltool.arrays.tensor import Tensor, shape_fault
from mltool.errors import ModelError
from mltool.formats.coreml.graphs import Weight
from mltool.support.lazy import Array, np
from mltool.support.wording import shape_text

PREFIX = "constexpr_"
# These give a mask and the values under it, for a `constexpr_sparse_to_dense`. Their weight is already the dense one.
TO_SPARSE = ("constexpr_lut_to_sparse", "constexpr_sparse_blockwise_shift_scale")


class Parts:
    """The inputs and attributes of one op, by name. A part may itself be compressed."""

    def __init__(self, weights: Mapping[str, Weight]) -> None:
        self._weights = weights

    def __contains__(self, name: str) -> bool:
        return name in self._weights

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._weights:
            raise ModelError(f"its op has no {name}")
        tensor = real_values(self._weights[name])
        if not tensor.dtype.is_real:
            raise ModelError(tensor.storage.fault or f"its {name} is {tensor.dtype}, and holds no numbers")
        return tensor

    def get(self, name: str) -> Tensor | None:
        if name not in self:
            return None
        return self[name]

    def integers(self, name: str) -> Shape:
        tensor = self[name]
        if tensor.dtype.kind != "int" or not 0 < tensor.elements <= limits.RANK:
            raise ModelError(f"its {name} is {tensor.dtype} {shape_text(tensor.shape)}, and not a few integers")
        return tuple(tensor.storage.read(0, tensor.elements).tolist())

    @property
    def vector_axis(self) -> int:
        """The axis along which a palette's entries lie, where each is a vector."""
        if "vector_axis" not in self:
            return 0
        return self.integers("vector_axis")[0]


def real_values(weight: Weight) -> Tensor:
    """In the type of its scales, as the op gives them."""
    if weight.quantization is None:
        return weight.tensor
    return _cast(dequantized(weight.tensor, weight.quantization), weight.quantization.scale.dtype)


def _cast(tensor: Tensor, dtype: DType) -> Tensor:
    def convert(values: Array) -> Array:
        with np.errstate(all="ignore"):
            return values.astype(dtype.numpy)

    return Tensor(tensor.name, dtype, tensor.shape, Mapped(tensor.storage, convert))


def _unpacked(packed: Tensor, bits: int, shape: Shape) -> Tensor:
    """Up to iOS 17, narrow integers are a flat tensor of bytes."""
    if fault := shape_fault(shape):
        raise ModelError(fault)
    dtype = dtypes.BY_NAME[f"uint{bits}"]
    needed = dtype.size_of(math.prod(shape))
    if packed.dtype is not dtypes.UINT8 or packed.elements != needed:
        found = f"{packed.elements} of {packed.dtype}"
        raise ModelError(f"{shape_text(shape)} in {bits} bits needs {needed} bytes, but its {packed.name} has {found}")
    storage = packed.storage
    if bits < 8:
        storage = Packed(storage, dtype)
    return Tensor(packed.name, dtype, shape, storage)


def _scattered(values: Tensor, mask: Tensor) -> Tensor:
    return Tensor(values.name, values.dtype, mask.shape, Scattered(values, mask))


def _masked(values: Tensor, mask: Tensor) -> Tensor:
    return values.derived(values.dtype, values.shape, Masked(values.storage, mask.storage))


def _in_blocks(data: Tensor, scale: Tensor, offset: Tensor | None) -> Weight:
    """The scale has the rank of the data, and each of its elements covers a block."""
    sizes = list(zip(data.shape, scale.shape, strict=False))
    divides = all(size and count and size % count == 0 for size, count in sizes)
    if len(scale.shape) != len(data.shape) or not divides:
        raise ModelError(f"its scales {shape_text(scale.shape)} do not divide its shape {shape_text(data.shape)}")
    if offset and offset.shape != scale.shape:
        raise ModelError(f"its scales are {shape_text(scale.shape)}, but its offsets {shape_text(offset.shape)}")
    blocks = tuple(size // count for size, count in sizes)
    divided_axes = [axis for axis, count in enumerate(scale.shape) if count > 1]
    axis = max(divided_axes, key=blocks.__getitem__, default=None)  # The one with the longest blocks.
    block_size = None
    if axis is not None and blocks[axis] > 1:
        block_size = blocks[axis]
    weight = Weight(data, Quantization(scale, offset, axis, block_size, codes=data, blocks=blocks))
    if can_be_quantized(data.dtype):
        return weight
    # The floats from a palette may have a scale for each channel. They are no codes.
    return Weight(real_values(weight))


def _affine_dequantize(parts: Parts) -> Weight:
    codes, scale, zero_point = parts["quantized_data"], parts["scale"], parts["zero_point"]
    # Core ML allows one scale with a zero point for each channel. A `Quantization` needs as many of each.
    has_several_zero_points = 1 < zero_point.elements <= codes.elements
    if scale.elements == 1 and has_several_zero_points and not zero_point.storage.fault:
        repeated = np.broadcast_to(scale.storage.read(0, 1), zero_point.elements)
        scale = Tensor(scale.name, scale.dtype, (zero_point.elements,), InMemory(repeated))
    return Weight(codes, quantization(codes, scale, zero_point, parts.integers("axis")[0]))


def _blockwise_shift_scale(parts: Parts) -> Weight:
    return _in_blocks(parts["data"], parts["scale"], parts.get("offset"))


def _lut_to_dense(parts: Parts) -> Weight:
    indices, table = parts["indices"], parts["lut"]
    if "shape" in parts:  # Up to iOS 17, the indices are packed and the palette is flat.
        bits = table.elements.bit_length() - 1
        if not 1 <= bits <= 8 or table.elements != 2**bits:
            raise ModelError(f"its palette has {table.elements} entries, and not a power of two from 2 to 256")
        indices = _unpacked(indices, bits, parts.integers("shape"))
        table = table.derived(table.dtype, (*[1] * len(indices.shape), table.elements, 1), table.storage)
    return Weight(palettized(indices, table, parts.vector_axis))


def _sparse_to_dense(parts: Parts) -> Weight:
    mask = parts["mask"]
    if "shape" in parts:
        mask = _unpacked(mask, 1, parts.integers("shape"))
    return Weight(_scattered(parts["nonzero_data"], mask))


def _lut_to_sparse(parts: Parts) -> Weight:
    mask, table = parts["indices_mask"], parts["lut"]
    values = palettized(_scattered(parts["indices_nonzero_data"], mask), table, parts.vector_axis)
    # A bit of the mask stands for a whole vector: it picks zeros or ones.
    shape = (*[1] * len(mask.shape), 2, table.shape[-1])
    table.require_expandable()
    bits = Tensor(mask.name, dtypes.UINT8, shape, InMemory(np.arange(2, dtype=np.uint8).repeat(shape[-1])))
    wide_mask = palettized(mask, bits, parts.vector_axis)
    return Weight(_masked(values, wide_mask))


def _sparse_blockwise_shift_scale(parts: Parts) -> Weight:
    mask = parts["data_mask"]
    weight = _in_blocks(_scattered(parts["nonzero_data"], mask), parts["scale"], parts.get("offset"))
    if "offset" not in parts:
        return weight
    # With an offset, the code 0 does not stand for zero.
    return Weight(_masked(real_values(weight), mask))


DECOMPRESSORS: dict[str, Callable[[Parts], Weight]] = {
    "constexpr_affine_dequantize": _affine_dequantize,
    "constexpr_blockwise_shift_scale": _blockwise_shift_scale,
    "constexpr_cast": lambda parts: Weight(parts["source_val"]),  # It only widens, so the narrow type is kept.
    "constexpr_lut_to_dense": _lut_to_dense,
    "constexpr_lut_to_sparse": _lut_to_sparse,
    "constexpr_sparse_blockwise_shift_scale": _sparse_blockwise_shift_scale,
    "constexpr_sparse_to_dense": _sparse_to_dense,
}
