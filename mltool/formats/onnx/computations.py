"""The ONNX ops that can be worked out where their inputs are constants."""

from __future__ import annotations

import math

from mltool.arrays.tensor import tensor_of
from mltool.formats import computations as shared
from mltool.formats.computations import Computation, Inputs, given, integers, setting
from mltool.formats.onnx import index_arithmetic
from mltool.formulas import arithmetic, moves
from mltool.formulas.expr import Expr, FormulaError, Stored, axis_in, dtype_of
from mltool.model.graph import Value

_MOST_INDICES = 1 << 20


def _cast(value: Value, inputs: Inputs) -> Expr:
    data: Expr = inputs[0]
    target = str(setting(value, "to", "float"))
    if "float" not in target and (dtype_of(data).is_inexact or data.is_computed or target == "bool"):
        return index_arithmetic.at_once(index_arithmetic.cast)(value, inputs)
    if (
        "float" in target
        and dtype_of(data).kind != "float"
        and index_arithmetic.holds_no_weight(data)
        and data.elements <= _MOST_INDICES
    ):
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


def _layer_norm(value: Value, inputs: Inputs) -> Expr:
    data = inputs[0]
    if shared.slot_number(value):
        raise FormulaError("not followed")
    axes = range(axis_in(data.shape, setting(value, "axis")), len(data.shape))

    def mean(expr: Expr) -> Expr:
        return arithmetic.combine("/", arithmetic.Summed(expr, axes), math.prod(data.shape[axes.start :]))

    centred = arithmetic.combine("-", data, mean(data))
    variance = arithmetic.combine("+", mean(arithmetic.combine("**", centred, 2)), setting(value, "epsilon"))
    scaled = arithmetic.combine("*", arithmetic.combine("/", centred, arithmetic.Applied("sqrt", variance)), inputs[1])
    return arithmetic.combine("+", scaled, inputs[2]) if len(inputs) > 2 else scaled


def _slice(value: Value, inputs: Inputs) -> Expr:
    data: Expr = inputs[0]
    starts, ends = given(value, inputs, 1, "starts") or [], given(value, inputs, 2, "ends") or []
    axes = given(value, inputs, 3, "axes") or range(len(starts))
    for axis, start, end, step in zip(axes, starts, ends, given(value, inputs, 4) or [1] * len(starts), strict=True):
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
        if not 0 < repeats <= 64:
            raise FormulaError("not followed")
        data = moves.concat([data] * repeats, axis)
    return data


def _resize(_: Value, inputs: Inputs) -> Expr:
    """A model that can resize a table of positions mostly leaves it as it is."""
    data: Expr = inputs[0]
    if tuple(integers(inputs[3])) != data.shape:
        raise FormulaError("not followed")
    return data


def _gemm(value: Value, inputs: Inputs) -> Expr:
    left, right = (
        moves.transpose(inputs[at]) if setting(value, f"trans{name}") else inputs[at] for at, name in enumerate("AB")
    )
    if (setting(value, "alpha"), setting(value, "beta")) != (1, 1):
        raise FormulaError("not followed")
    product = arithmetic.matmul(left, right)
    return arithmetic.combine("+", product, inputs[2]) if len(inputs) > 2 else product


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
