"""Dequantization that a graph spells out: a Cast to a float type, and then a Mul.

    a weight     Mul(Sub(Cast(codes), zero point), scale)
    a product    Mul(Cast(Add(MatMulInteger(x, codes), bias)), Mul(the scale of x, the scale of the codes))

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

INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger")

_REARRANGING = {"Identity", "Gather", "Transpose", "Reshape", "Squeeze", "Unsqueeze"}
_WIDE_INTEGERS = (dtypes.INT16, dtypes.INT32, dtypes.INT64)  # Each holds the difference of any two 8-bit codes.


def rearranges(node: Node) -> int | None:
    """For the walks: one scale for a whole tensor still holds after these ops."""
    return 0 if node.op in _REARRANGING else None


def moves_elements(via: tuple[Node, ...]) -> bool:
    return any(step.op not in ("Identity", "Cast") for step in via)


def stored(value: Value | None) -> Tensor | None:
    return origin_of(value, identity).node.constant if value else None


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


def product_operand(codes: Tensor, product: Node, position: int, rearranged: bool) -> Iterator[Quantization]:
    """A reading for each Mul that scales the result of this MatMulInteger or ConvInteger."""
    given = product.input(position + 2)
    zero_point = stored(given)
    if given and zero_point is None:
        return
    sums = [user for user, _, _ in reaches_of(product, identity) if user.op == "Add"]
    for accumulator in (product, *sums):
        for factor in _factors_after(accumulator):
            scale = _own_scale(factor, product, position)
            if scale is None:
                continue
            if scale.elements == 1:
                yield quantization(codes, scale, zero_point)
            elif not rearranged and (shape := _shape_on_operand(scale.shape, codes.shape, product, position)):
                yield _broadcast(codes, _viewed(scale, shape), zero_point)


def _own_scale(factor: Value, product: Node, position: int) -> Tensor | None:
    """Of the two scales in a factor, that of the product's operand at `position`."""
    if factor.node.op != "Mul":
        return None
    scales = [scale for scale in map(stored, factor.node.inputs) if scale]
    if other := product.input(1 - position):
        quantizer = origin_of(other, rearranges).node
        if quantizer.op == "QuantizeLinear" and (taken := stored(quantizer.input(1))) in scales:
            scales.remove(taken)
    if len(scales) > 1:
        return scales[position]  # onnxruntime writes them in the order of the operands.
    return scales[0] if scales else None


def _shape_on_operand(scale: Shape, operand: Shape, product: Node, position: int) -> Shape | None:
    """A scale broadcasts over the product. This is its shape on an operand, if it runs only along that one's axes."""
    sizes = _significant(scale)
    if not 0 < len(sizes) <= len(operand) or len(operand) < 2:
        return None
    sizes = _padded(sizes, len(operand))
    if product.op == "ConvInteger":
        # The result is [batch, channels, ...], and the kernel is [channels, ...].
        channels = _padded((operand[0], *[1] * (len(operand) - 2)), len(operand))
        return (*channels[1:], 1) if position == 1 and sizes == channels else None
    summed_axis = -1 if position == 0 else -2
    return sizes if sizes[summed_axis] == 1 and _fits(sizes, operand) else None


def added_bias(codes: Tensor, addition: Node, position: int, rearranged: bool) -> Iterator[Quantization]:
    """Integers that are added to an integer product are scaled with it. That scale must be constant."""
    other = addition.input(1 - position)
    if other is None or origin_of(other, identity).node.op not in INTEGER_PRODUCTS:
        return
    for factor in _factors_after(addition):
        scale = _constant_factor(factor)
        if scale is None:
            continue
        if scale.elements == 1 or (not rearranged and _fits(scale.shape, codes.shape)):
            yield _broadcast(codes, scale, None)
        elif rearranged and _is_only_reshaped(addition.input(position), scale) and codes.shape == (scale.elements,):
            yield quantization(codes, _viewed(scale, codes.shape), None)


def _is_only_reshaped(bias: Value | None, scale: Tensor) -> bool:
    """Whether a stored vector keeps its order, and comes to lie along the same axis as the scale."""
    node = origin_of(bias, identity).node if bias else None
    if node is None or node.op != "Reshape" or stored(node.input(0)) is None:
        return False
    target = stored(node.input(1))
    if target is None or target.dtype is not dtypes.INT64 or target.elements > limits.RANK:
        return False
    sizes = tuple(scale.elements if size == -1 else size for size in target.read(0, target.elements).tolist())
    return _significant(sizes) == _significant(scale.shape)


def _constant_factor(factor: Value) -> Tensor | None:
    if factor.node.op != "Mul":
        return stored(factor)
    first, second = stored(factor.node.input(0)), stored(factor.node.input(1))
    if first is None or second is None:
        return None
    return product_of_scales(first, second) or product_of_scales(second, first)


def _factors_after(accumulator: Node) -> Iterator[Value]:
    """What int32 sums are multiplied by, once they are cast."""
    casts = (user for user, _, _ in reaches_of(accumulator, identity) if _casts_to_float(user))
    for cast in casts:
        for user, position, _ in reaches_of(cast, identity):
            if user.op == "Mul" and position < 2 and (factor := user.input(1 - position)):
                yield origin_of(factor, identity)


def _target_of(node: Node) -> DType | None:
    """The type that a Cast gives, or None for any other op."""
    if node.op != "Cast":
        return None
    target = node.attributes.get("to")
    return dtypes.BY_NAME.get(target) if isinstance(target, TypeCode) else None


def _casts_to_float(node: Node) -> bool:
    target = _target_of(node)
    return target is not None and target.kind == "float" and target.bits >= 16


def _rearranges_or_casts(node: Node) -> int | None:
    return 0 if _casts_to_float(node) else rearranges(node)


def _parameter(value: Value | None) -> Tensor | None:
    """A stored scale or zero point, which may itself be cast to the type of the arithmetic."""
    if value is None:
        return None
    node = origin_of(value, identity).node
    tensor = stored(node.input(0)) if node.op == "Cast" else node.constant
    if tensor is None or not tensor.dtype.is_real:
        return None
    if node.op != "Cast" or _casts_to_float(node):
        return tensor
    return tensor if tensor.dtype.kind == "int" and _target_of(node) in _WIDE_INTEGERS else None


def _broadcast(codes: Tensor, scale: Tensor, zero_point: Tensor | None) -> Quantization:
    """The scale is aligned with the last axes of the codes, which it is known to fit."""
    if scale.elements == 1:
        return quantization(codes, scale, zero_point)
    sizes = _padded(_significant(scale.shape), len(codes.shape))
    if scale.elements in sizes:
        return quantization(codes, _viewed(scale, (scale.elements,)), zero_point, sizes.index(scale.elements))
    return quantization(codes, _viewed(scale, sizes), zero_point)


def _viewed(scale: Tensor, shape: Shape) -> Tensor:
    return scale if scale.shape == shape else scale.derived(scale.dtype, shape, scale.storage)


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
