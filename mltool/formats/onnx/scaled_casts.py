"""Dequantization that a graph spells out: a Cast to a float type, and then a Mul.

    a weight       Mul(Sub(Cast(codes), zero point), scale)
    a linear op    Mul(Cast(Add(MatMulInteger(x, codes), bias)), Mul(the scale of x, the scale of the codes))

The Sub and the Add are optional. A Mul broadcasts, so the shape of a scale says along which axes it runs.
This is ordinary arithmetic: where it does not fit, the integers are plain ones, and nothing is wrong with the file.
"""

from __future__ import annotations

from collections.abc import Iterator

from mltool import limits
from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import Quantization, quantization
from mltool.arrays.storage import Deferred, InMemory
from mltool.arrays.tensor import Tensor
from mltool.model.attributes import TypeCode
from mltool.model.graph import Node, Value
from mltool.model.passthrough import identity, origin_of, reaches_of

INTEGER_LINEAR_OPS = ("MatMulInteger", "ConvInteger")

_REARRANGING = {"Identity", "Gather", "Transpose", "Reshape", "Squeeze", "Unsqueeze"}
_WIDE_INTEGERS = (dtypes.INT16, dtypes.INT32, dtypes.INT64)  # Each holds the difference of any two 8-bit codes.


def rearranges(node: Node) -> int | None:
    """For the walks: one scale for a whole tensor still holds after these ops."""
    if node.op in _REARRANGING:
        return 0
    return None


def moves_elements(via: tuple[Node, ...]) -> bool:
    return any(step.op not in ("Identity", "Cast") for step in via)


def stored(value: Value | None) -> Tensor | None:
    """The constant behind an input. None if the input is left out, or computed."""
    if value is None:
        return None
    return origin_of(value, identity).node.constant


def product_of_scales(first: Tensor, second: Tensor, alpha: float = 1.0) -> Tensor | None:
    """The scale of an int32 bias. `first` has one element, and the result has the shape of `second`."""
    if first.elements != 1 or not first.dtype is second.dtype is dtypes.FLOAT32:
        return None
    product = Deferred(lambda: InMemory(alpha * first.numpy().reshape(()) * second.numpy().reshape(-1)), 0)
    return second.derived(second.dtype, second.shape, product)


def cast_weight(codes: Tensor, cast: Node, rearranged: bool) -> Iterator[Quantization]:
    """A reading for each Mul that scales the result of this Cast."""
    if codes.dtype.bits > 8:
        return  # Wider integers are shapes and indices.
    is_widened = codes.dtype.kind == "int" and _target_of(cast) in _WIDE_INTEGERS
    if not is_widened and not _casts_to_float(cast):
        return
    for shifted, zero_point, moved in _less_zero_points(cast):
        for user, position, via in reaches_of(shifted, _rearranges_or_casts):
            if user.op != "Mul" or position > 1:
                continue
            if is_widened and not any(map(_casts_to_float, via)):
                continue
            scale = _parameter(user.input(1 - position))
            if scale is None or scale.dtype.kind != "float":
                continue
            if scale.elements != 1 and (rearranged or moved or moves_elements(via)):
                continue
            if _broadcasts_as_scale(codes, scale, zero_point):
                yield _broadcast(codes, scale, zero_point)


def _less_zero_points(cast: Node) -> Iterator[tuple[Node, Tensor | None, bool]]:
    """The Cast itself and each Sub after it, with what is subtracted and whether elements were moved before that."""
    yield cast, None, False
    for user, position, via in reaches_of(cast, rearranges):
        if (user.op, position) == ("Sub", 0) and (zero_point := _parameter(user.input(1))):
            yield user, zero_point, moves_elements(via)


def _broadcasts_as_scale(codes: Tensor, scale: Tensor, zero_point: Tensor | None) -> bool:
    if zero_point and zero_point.elements != 1 and _significant(zero_point.shape) != _significant(scale.shape):
        return False
    if scale.elements == 1:
        return True
    # With a number for each element, the floats are the weight and the integers are a mask.
    return scale.elements < codes.elements and _fits(scale.shape, codes.shape)


def linear_op_input(codes: Tensor, linear_op: Node, position: int, rearranged: bool) -> Iterator[Quantization]:
    """A reading for each Mul that scales the result of this MatMulInteger or ConvInteger."""
    zero_point_input = linear_op.input(position + 2)
    zero_point = stored(zero_point_input)
    if zero_point_input and zero_point is None:
        return
    sums = [user for user, _, _ in reaches_of(linear_op, identity) if user.op == "Add"]
    for accumulator in (linear_op, *sums):
        for result_scale in _scales_after(accumulator):
            scale = _own_scale(result_scale, linear_op, position)
            if scale is None:
                continue
            if scale.elements == 1:
                yield quantization(codes, scale, zero_point)
            elif not rearranged and (shape := _shape_on_input(scale.shape, codes.shape, linear_op, position)):
                yield _broadcast(codes, _viewed(scale, shape), zero_point)


def _own_scale(result_scale: Value, linear_op: Node, position: int) -> Tensor | None:
    """The scale of the result is the product of two. This is that of the input at `position`."""
    if result_scale.node.op != "Mul":
        return None
    scales = [scale for scale in map(stored, result_scale.node.inputs) if scale]
    if other := linear_op.input(1 - position):
        quantizer = origin_of(other, rearranges).node
        if quantizer.op == "QuantizeLinear":
            others_scale = stored(quantizer.input(1))
            if others_scale in scales:
                scales.remove(others_scale)
    if not scales:
        return None
    if len(scales) == 1:
        return scales[0]
    return scales[position]  # onnxruntime writes them in the order of the inputs.


def _shape_on_input(scale: Shape, codes: Shape, linear_op: Node, position: int) -> Shape | None:
    """A scale broadcasts over the result. This is its shape on an input, if it runs only along that one's axes."""
    sizes = _significant(scale)
    rank = len(codes)
    if not 0 < len(sizes) <= rank or rank < 2:
        return None
    sizes = _padded(sizes, rank)
    if linear_op.op == "ConvInteger":
        # The result is [batch, channels, ...], and the kernel is [channels, ...].
        channels, spatial = codes[0], (1,) * (rank - 2)
        if position == 1 and sizes == (1, channels, *spatial):
            return (channels, 1, *spatial)
        return None
    summed_axis = -1 if position == 0 else -2
    if sizes[summed_axis] == 1 and _fits(sizes, codes):
        return sizes
    return None


def added_bias(codes: Tensor, addition: Node, position: int, rearranged: bool) -> Iterator[Quantization]:
    """Integers that are added to the result of an integer linear op are scaled with it. That scale must be constant."""
    other = addition.input(1 - position)
    if other is None or origin_of(other, identity).node.op not in INTEGER_LINEAR_OPS:
        return
    for result_scale in _scales_after(addition):
        scale = _constant_scale(result_scale)
        if scale is None:
            continue
        if scale.elements == 1 or (not rearranged and _fits(scale.shape, codes.shape)):
            yield _broadcast(codes, scale, None)
        elif rearranged and _is_only_reshaped(addition.input(position), scale) and codes.shape == (scale.elements,):
            yield quantization(codes, _viewed(scale, codes.shape), None)


def _is_only_reshaped(bias: Value | None, scale: Tensor) -> bool:
    """Whether a stored vector keeps its order, and comes to lie along the same axis as the scale."""
    if bias is None:
        return False
    node = origin_of(bias, identity).node
    if node.op != "Reshape" or stored(node.input(0)) is None:
        return False
    target = stored(node.input(1))
    if target is None or target.dtype is not dtypes.INT64 or target.elements > limits.RANK:
        return False
    sizes = tuple(scale.elements if size == -1 else size for size in target.read(0, target.elements).tolist())
    return _significant(sizes) == _significant(scale.shape)


def _constant_scale(scale: Value) -> Tensor | None:
    """A stored scale, or the product of two."""
    if scale.node.op != "Mul":
        return stored(scale)
    first, second = stored(scale.node.input(0)), stored(scale.node.input(1))
    if first is None or second is None:
        return None
    return product_of_scales(first, second) or product_of_scales(second, first)


def _scales_after(accumulator: Node) -> Iterator[Value]:
    """What int32 sums are multiplied by, once they are cast."""
    casts = (user for user, _, _ in reaches_of(accumulator, identity) if _casts_to_float(user))
    for cast in casts:
        for user, position, _ in reaches_of(cast, identity):
            if user.op == "Mul" and position < 2 and (scale := user.input(1 - position)):
                yield origin_of(scale, identity)


def _target_of(node: Node) -> DType | None:
    """The type that a Cast gives, or None for any other op."""
    if node.op != "Cast":
        return None
    target = node.attributes.get("to")
    if not isinstance(target, TypeCode):
        return None
    return dtypes.BY_NAME.get(target)


def _casts_to_float(node: Node) -> bool:
    target = _target_of(node)
    return target is not None and target.kind == "float" and target.bits >= 16


def _rearranges_or_casts(node: Node) -> int | None:
    if _casts_to_float(node):
        return 0
    return rearranges(node)


def _parameter(value: Value | None) -> Tensor | None:
    """A stored scale or zero point, which may itself be cast to the type of the arithmetic."""
    if value is None:
        return None
    node = origin_of(value, identity).node
    is_cast = node.op == "Cast"
    tensor = stored(node.input(0)) if is_cast else node.constant
    if tensor is None or not tensor.dtype.is_real:
        return None
    if not is_cast or _casts_to_float(node):
        return tensor
    if tensor.dtype.kind == "int" and _target_of(node) in _WIDE_INTEGERS:
        return tensor
    return None


def _broadcast(codes: Tensor, scale: Tensor, zero_point: Tensor | None) -> Quantization:
    """The scale is aligned with the last axes of the codes, which it is known to fit."""
    if scale.elements == 1:
        return quantization(codes, scale, zero_point)
    sizes = _padded(_significant(scale.shape), len(codes.shape))
    if scale.elements in sizes:
        return quantization(codes, _viewed(scale, (scale.elements,)), zero_point, sizes.index(scale.elements))
    return quantization(codes, _viewed(scale, sizes), zero_point)


def _viewed(scale: Tensor, shape: Shape) -> Tensor:
    if scale.shape == shape:
        return scale
    return scale.derived(scale.dtype, shape, scale.storage)


def _fits(scale: Shape, shape: Shape) -> bool:
    """Whether broadcasting adds no elements to `shape`."""
    sizes = _significant(scale)
    if len(sizes) > len(shape):
        return False
    return all(size in (1, own) for size, own in zip(_padded(sizes, len(shape)), shape, strict=True))


def _significant(shape: Shape) -> Shape:
    """Without the leading ones, which mean nothing in a broadcast."""
    first = next((axis for axis, size in enumerate(shape) if size != 1), len(shape))
    return shape[first:]


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape
