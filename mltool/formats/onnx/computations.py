"""The ONNX ops that can be worked out where their inputs are constants."""

from __future__ import annotations

import math

from mltool.arrays.tensor import tensor_of
from mltool.formats import computations as shared
from mltool.formats.computations import Computation, Inputs, given, integers, setting
from mltool.formats.onnx import index_arithmetic
from mltool.formulas import arithmetic, moves
from mltool.formulas.expr import Expr, FormulaError, Stored, axis_in, dtype_of
from mltool.formulas.resizing import Interpolation, resize
from mltool.model.graph import Value

_MOST_INDICES = 1 << 20
_MOST_REPEATS = 64


def _cast(value: Value, inputs: Inputs) -> Expr:
    """Formulas compute in float64, so a cast changes nothing unless it rounds, wraps or makes floats of indices."""
    data: Expr = inputs[0]
    target = str(setting(value, "to", "float"))
    if "float" not in target:
        if shared.survives_cast(data, target):
            return data
        return index_arithmetic.at_once(index_arithmetic.cast)(value, inputs)
    holds_indices = dtype_of(data).kind != "float" and index_arithmetic.holds_no_weight(data)
    if holds_indices and data.elements <= _MOST_INDICES:
        return Stored(tensor_of(value.name, data.array().astype("float32")))
    return data


def _divide(value: Value, inputs: Inputs) -> Expr:
    if all(leaf.dtype.kind == "int" and not leaf.quantization for leaf in inputs[0].leaves()):
        return index_arithmetic.at_once(index_arithmetic.quotient)(value, inputs)
    return arithmetic.combine("/", inputs[0], inputs[1])


def _clip(value: Value, inputs: Inputs) -> Expr:
    ends = [setting(value, "min", -math.inf), setting(value, "max", math.inf)]
    for at, given_end in enumerate(inputs[1:3]):
        if given_end is not None:
            ends[at] = given_end.array().item()
    return arithmetic.Clipped(inputs[0], *map(float, ends))


def _gather_nd(value: Value, inputs: Inputs) -> Expr:
    data, indices = inputs
    if setting(value, "batch_dims") or indices.shape[-1] != 1:
        raise FormulaError("not followed")
    return shared.gather(data, moves.reshape(indices, indices.shape[:-1]), 0)


def _plus_bias(result: Expr, inputs: Inputs) -> Expr:
    """For the ops whose third input is an optional bias."""
    if len(inputs) > 2:
        return arithmetic.combine("+", result, inputs[2])
    return result


def _layer_norm(value: Value, inputs: Inputs) -> Expr:
    data = inputs[0]
    if shared.slot_number(value):
        raise FormulaError("not followed")
    axes = range(axis_in(data.shape, setting(value, "axis")), len(data.shape))
    scaled = arithmetic.combine("*", arithmetic.standardized(data, axes, setting(value, "epsilon")), inputs[1])
    return _plus_bias(scaled, inputs)


def _batch_norm(value: Value, inputs: Inputs) -> Expr:
    """In training, it uses the statistics of its input. That is how a model standardizes its kernels."""
    data = inputs[0]
    epsilon = setting(value, "epsilon")
    if shared.slot_number(value):
        raise FormulaError("not followed")
    scale, bias, mean, variance = (arithmetic.along(each, data.shape, [1]) for each in inputs[1:])
    if setting(value, "training_mode"):
        standard = arithmetic.standardized(data, [0, *range(2, len(data.shape))], epsilon)
    else:
        deviation = arithmetic.Applied("sqrt", arithmetic.combine("+", variance, epsilon))
        standard = arithmetic.combine("/", arithmetic.combine("-", data, mean), deviation)
    return arithmetic.combine("+", arithmetic.combine("*", standard, scale), bias)


def _slice(value: Value, inputs: Inputs) -> Expr:
    data: Expr = inputs[0]
    starts = given(value, inputs, 1, "starts") or []
    ends = given(value, inputs, 2, "ends") or []
    axes = given(value, inputs, 3, "axes") or range(len(starts))
    steps = given(value, inputs, 4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        data = moves.part(data, axis, range(data.shape[axis])[start:end:step])
    return data


def _flatten(value: Value, inputs: Inputs) -> Expr:
    return moves.reshape(inputs[0], (math.prod(inputs[0].shape[: setting(value, "axis")]), -1))


def _shape(value: Value, inputs: Inputs) -> Expr:
    sizes = inputs[0].shape[setting(value, "start") : setting(value, "end")]
    return Stored(tensor_of(value.name, list(sizes)))


def _tile(_: Value, inputs: Inputs) -> Expr:
    data: Expr = inputs[0]
    for axis, repeats in enumerate(integers(inputs[1])):
        if not 0 < repeats <= _MOST_REPEATS:
            raise FormulaError("not followed")
        data = moves.concat([data] * repeats, axis)
    return data


def _resize(value: Value, inputs: Inputs) -> Expr:
    """Only one that is given its sizes, and keeps to them."""
    data: Expr = inputs[0]
    if setting(value, "keep_aspect_ratio_policy", "stretch") != "stretch":
        raise FormulaError("not followed")
    axes = setting(value, "axes") or range(len(data.shape))
    for axis, size in zip(axes, integers(inputs[3]), strict=True):
        if size != data.shape[axis]:
            data = resize(data, size, axis, _interpolation(value, data.shape[axis], size))
    return data


def _interpolation(value: Value, before: int, after: int) -> Interpolation:
    mode = setting(value, "mode")
    centres = setting(value, "coordinate_transformation_mode")
    if centres == "pytorch_half_pixel" and after > 1:
        centres = "half_pixel"
    if mode not in ("linear", "cubic") or centres not in ("half_pixel", "align_corners"):
        raise FormulaError("not followed")
    # A formula's `antialias` does two things, for which ONNX has an attribute each.
    excludes_outside = bool(setting(value, "exclude_outside"))
    if after < before and bool(setting(value, "antialias")) != excludes_outside:
        raise FormulaError("not followed")
    cubic = setting(value, "cubic_coeff_a") if mode == "cubic" else 0
    return Interpolation(cubic, centres == "align_corners", excludes_outside)


def _gemm(value: Value, inputs: Inputs) -> Expr:
    left, right = inputs[0], inputs[1]
    if setting(value, "transA"):
        left = moves.transpose(left)
    if setting(value, "transB"):
        right = moves.transpose(right)
    if (setting(value, "alpha"), setting(value, "beta")) != (1, 1):
        raise FormulaError("not followed")
    return _plus_bias(arithmetic.matmul(left, right), inputs)


COMPUTATIONS: dict[str, Computation] = {
    **{op: shared.binary(symbol) for op, symbol in {"Add": "+", "Sub": "-", "Mul": "*", "Pow": "**"}.items()},
    **{op: shared.unary(op.lower()) for op in ("Abs", "Exp", "Log", "Sqrt", "Relu", "Sigmoid", "Tanh", "Sin", "Cos")},
    "Neg": shared.unary("-"),
    "Reciprocal": shared.reciprocal,
    "Softmax": shared.softmax,
    "Softplus": lambda _, inputs: arithmetic.Applied(
        "log", arithmetic.combine("+", 1, arithmetic.Applied("exp", inputs[0]))
    ),
    "ReduceSum": shared.reduction("sum", "keepdims"),
    "ReduceMean": shared.reduction("mean", "keepdims"),
    "ReduceL2": shared.reduction("l2", "keepdims"),
    "MatMul": lambda _, inputs: arithmetic.matmul(inputs[0], inputs[1]),
    **index_arithmetic.INDEX_ARITHMETIC,
    "Div": _divide,
    "Clip": _clip,
    "GatherND": _gather_nd,
    "LayerNormalization": _layer_norm,
    "BatchNormalization": _batch_norm,
    "Gemm": _gemm,
    "Resize": _resize,
    "Cast": _cast,
    "CastLike": _cast,
    "Transpose": shared.transpose,
    "Reshape": shared.reshape,
    "Squeeze": shared.squeeze,
    "Unsqueeze": shared.unsqueeze,
    "Flatten": _flatten,
    "Expand": shared.expand,
    "Tile": _tile,
    "Slice": _slice,
    "Shape": _shape,
    "Concat": lambda value, inputs: moves.concat(inputs, setting(value, "axis")),
    "Gather": lambda value, inputs: shared.gather(inputs[0], inputs[1], setting(value, "axis")),
    "Split": lambda value, inputs: shared.split(
        value, inputs[0], setting(value, "axis"), given(value, inputs, 1, "split")
    ),
}
