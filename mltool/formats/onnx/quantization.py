"""An ONNX tensor stores no scale. This finds it from the nodes that use the tensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import Quantization, can_be_quantized, grid_of, quantization, require_matching
from mltool.arrays.storage import Packed, Storage
from mltool.arrays.tensor import Tensor, tensor_of
from mltool.arrays.views import part_of
from mltool.errors import ModelError
from mltool.formats.onnx.scaled_casts import (
    INTEGER_LINEAR_OPS,
    added_bias,
    cast_weight,
    linear_op_input,
    moves_elements,
    product_of_scales,
    rearranges,
    stored,
)
from mltool.formats.onnx.schemas import plain_op
from mltool.formats.operands import integer
from mltool.model.graph import Constant, Node
from mltool.model.passthrough import reaches_of
from mltool.support.wording import shape_text


class _ScaleInputs(NamedTuple):
    """The positions of an input's scale and zero point, and the axis along which there may be several."""

    scale: int
    zero_point: int
    axis: int | None


# By op and input position: where the scale and zero point of that input are.
_SCALE_INPUTS = {
    ("QGemm", 0): _ScaleInputs(1, 2, None),
    ("QLinearConv", 0): _ScaleInputs(1, 2, None),
    ("QLinearConv", 3): _ScaleInputs(4, 5, 0),
    ("QLinearMatMul", 0): _ScaleInputs(1, 2, -2),
    ("QLinearMatMul", 3): _ScaleInputs(4, 5, -1),
    ("DynamicQuantizeMatMul", 1): _ScaleInputs(2, 3, -1),
    ("MatMulIntegerToFloat", 0): _ScaleInputs(2, 4, None),
    ("MatMulIntegerToFloat", 1): _ScaleInputs(3, 5, -1),
    ("QAttention", 1): _ScaleInputs(4, 7, -1),
    ("QLinearWhere", 1): _ScaleInputs(2, 3, 0),
    ("QLinearWhere", 4): _ScaleInputs(5, 6, 0),
    **{("QEmbedLayerNormalization", at): _ScaleInputs(at + 6, at + 11, 0) for at in range(2, 7)},
    **{(op, at): _ScaleInputs(at + 1, at + 2, 0) for op in ("QLinearAdd", "QLinearMul") for at in (0, 3)},
}
_NBITS_DTYPES = {2: dtypes.UINT2, 4: dtypes.UINT4, 8: dtypes.UINT8}


def find_quantization(codes: Constant) -> Quantization | None:
    if not can_be_quantized(codes.dtype) or codes.dtype.bits > 32:
        return None
    found: list[Quantization] = []
    for node, position, via in reaches_of(codes.node, rearranges):
        found += _readings(codes, node, position, moves_elements(via))
    # Integers that are read under several scales stand for no one set of real values.
    distinct = {(*(part.base or part for part in each.parameters if part.path), each.blocks) for each in found}
    if len(distinct) != 1:
        return None
    return found[0]


def _readings(codes: Tensor, node: Node, position: int, rearranged: bool) -> Iterable[Quantization]:
    """How one node dequantizes the codes. `rearranged` says that their elements were moved on the way to it."""
    if node.op == "Cast":
        return cast_weight(codes, node, rearranged)
    if node.op == "Add" and position < 2:
        return added_bias(codes, node, position, rearranged)
    if node.op in INTEGER_LINEAR_OPS and position < 2:
        return linear_op_input(codes, node, position, rearranged)
    if reading := _stated_by(codes, node, position, rearranged):
        return [reading]
    return []


def _stated_by(codes: Tensor, node: Node, position: int, rearranged: bool) -> Quantization | None:
    """For the ops that take the scale as an input."""
    op = plain_op(node)
    if read := _SPECIAL_FORMS.get((op, position)):
        if rearranged:
            return None
        return read(codes, node, position)
    inputs = _scale_inputs(node, op, position)
    if inputs is None:
        return None
    zero_point_input = node.input(inputs.zero_point)
    scales = stored(node.input(inputs.scale))
    zero_points = stored(zero_point_input)
    if scales is None or (zero_point_input and zero_points is None):
        return None
    if scales.elements != 1 and (rearranged or inputs.axis is None):
        return None
    return quantization(codes, scales, zero_points, inputs.axis or 0, integer(node, "block_size", 0))


def _scale_inputs(node: Node, op: str, position: int) -> _ScaleInputs | None:
    if (op, position) == ("DequantizeLinear", 0):
        return _ScaleInputs(1, 2, integer(node, "axis", 1))
    if (op, position) == ("QGemm", 3):
        output_axis = 0 if integer(node, "transB", 0) else 1
        return _ScaleInputs(4, 5, output_axis)
    if op == "QLinearConcat" and position % 3 == 2:  # The result's scale and zero point, and then three for each part.
        return _ScaleInputs(position + 1, position + 2, 0)
    return _SCALE_INPUTS.get((op, position))


def _integer_bias(codes: Tensor, node: Node, position: int) -> Quantization | None:
    """Its scale is that of the input times that of the kernel. QGemm adds it before it multiplies by alpha."""
    input_scale, kernel_scale = stored(node.input(1)), stored(node.input(4))
    alpha = node.attributes.get("alpha", 1.0)
    if input_scale is None or kernel_scale is None or not isinstance(alpha, float):
        return None
    scale = product_of_scales(input_scale, kernel_scale, float(alpha))
    if scale is None:
        return None
    return quantization(codes, scale, None, -1)


def _recurrent_kernel(codes: Tensor, node: Node, position: int) -> Quantization | None:
    """DynamicQuantizeLSTM: a scale for each direction, or for each column of each direction."""
    scale_position = 2 * position + 6  # 8 for the kernel W, and 10 for R.
    scale, zero_point = stored(node.input(scale_position)), stored(node.input(scale_position + 1))
    if scale is None or zero_point is None or len(codes.shape) != 3 or not 0 < len(scale.shape) < 3:
        return None
    spread = (scale.shape[0], 1, math.prod(scale.shape[1:]))
    return quantization(codes, scale.derived(scale.dtype, spread, scale.storage), zero_point, -1)


def _gathered_blocks(codes: Tensor, node: Node, position: int) -> Quantization | None:
    """GatherBlockQuantized. In uint8, narrower codes are packed along the last axis."""
    scale, zero_point = stored(node.input(2)), stored(node.input(3))
    axis = integer(node, "quantize_axis", 1)
    block_size = integer(node, "block_size", 128)
    if scale is None or (node.input(3) and zero_point is None) or not (codes.elements and codes.shape and scale.shape):
        return None
    if codes.dtype.kind == "float":
        return _gathered_floats(codes, scale, axis, block_size)
    if codes.dtype is dtypes.UINT8:
        dtype = _NBITS_DTYPES.get(integer(node, "bits", 4))
        if dtype is None:
            raise ModelError("its GatherBlockQuantized node has settings that mltool cannot read")
        row_bytes = codes.shape[-1]
        codes = _unpacked(codes, dtype, (*codes.shape[:-1], row_bytes * 8 // int(dtype.bits)), row_bytes)
        zero_point = _packed_zero_point(zero_point, dtype, scale.shape)
    return quantization(codes, scale, zero_point, axis, block_size)


def _gathered_floats(codes: Tensor, scale: Tensor, axis: int, block_size: int) -> Quantization:
    """The scales of float8 and float4 codes broadcast along the other axes, and a block size of 0 is the whole axis."""
    rank = len(codes.shape)
    if len(scale.shape) != rank or not -rank <= axis < rank:
        raise ModelError(f"its GatherBlockQuantized node needs scales of rank {rank}, and an axis that they have")
    axis %= rank
    blocks = [1] * rank
    for other, count in enumerate(scale.shape):
        if count == 1:
            blocks[other] = codes.shape[other]
    blocks[axis] = block_size if block_size > 0 else codes.shape[axis]
    grid = grid_of(codes.shape, tuple(blocks))
    if grid != scale.shape:
        raise ModelError(
            f"its scales have the shape {shape_text(scale.shape)}, but axis {axis} calls for {shape_text(grid)}"
        )
    if scale.elements == 1:
        return quantization(codes, scale, None)
    require_matching(scale, None)
    return Quantization(scale, None, axis, blocks[axis], codes=codes, blocks=tuple(blocks))


def _packed_blocks(packed: Tensor, node: Node, position: int) -> Quantization | None:
    """MatMulNBits: an [N, K] matrix in bytes, each row padded to whole blocks."""
    rows, columns, block_size = (integer(node, name, 0) for name in ("N", "K", "block_size"))
    dtype = _NBITS_DTYPES.get(integer(node, "bits", 4))
    scale, zero_point = stored(node.input(2)), stored(node.input(3))
    if scale is None or (node.input(3) and zero_point is None) or not packed.elements:
        return None
    if dtype is None or min(rows, columns, block_size) < 1 or node.input(4) or integer(node, "weight_prepacked", 0):
        raise ModelError("its MatMulNBits node has settings that mltool cannot read")
    blocks = -(-columns // block_size)
    if scale.elements != rows * blocks:
        raise ModelError(f"its MatMulNBits node needs {rows * blocks} scales, but has {scale.elements}")
    zero_point = _packed_zero_point(zero_point, dtype, (rows, blocks))
    codes = _unpacked(packed, dtype, (rows, columns), dtype.size_of(blocks * block_size))
    return quantization(codes, scale.derived(scale.dtype, (rows, blocks), scale.storage), zero_point, 1, block_size)


def _packed_zero_point(given: Tensor | None, dtype: DType, shape: Shape) -> Tensor:
    if given is None:
        return tensor_of("zero point", 1 << (int(dtype.bits) - 1))  # The middle of the range.
    if given.dtype is dtypes.UINT8:
        return _unpacked(given, dtype, shape, dtype.size_of(shape[-1]))
    return given


def _unpacked(packed: Tensor, dtype: DType, shape: Shape, row_bytes: int) -> Tensor:
    rows = math.prod(shape[:-1])
    if packed.dtype is not dtypes.UINT8 or packed.elements != rows * row_bytes:
        raise ModelError(f"the node that reads it needs {rows * row_bytes} bytes in {packed.name}")
    stream: Storage = packed.storage
    if dtype is not dtypes.UINT8:
        stream = Packed(stream, dtype)
    padded = (rows, row_bytes * 8 // int(dtype.bits))
    return packed.derived(dtype, shape, part_of(stream, padded, (range(rows), range(shape[-1]))))


# By op and input position: the inputs that need more than a look-up of their scale.
_SPECIAL_FORMS: dict[tuple[str, int], Callable[[Tensor, Node, int], Quantization | None]] = {
    ("MatMulNBits", 1): _packed_blocks,
    ("GatherBlockQuantized", 0): _gathered_blocks,
    ("DynamicQuantizeLSTM", 1): _recurrent_kernel,
    ("DynamicQuantizeLSTM", 2): _recurrent_kernel,
    ("QLinearConv", 8): _integer_bias,
    ("QGemm", 6): _integer_bias,
}
