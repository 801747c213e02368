"""The ONNX ops that can be worked out where their inputs are constants."""

from __future__ import annotations

import math

from mltool.arrays.tensor import tensor_of
from mltool.formats import computations as shared
from mltool.formats.computations import Computation, Inputs, given, integers, setting
from mltool.formulas import arithmetic, moves
from mltool.formulas.expr import Expr, FormulaError, Stored, dtype_of
from mltool.model.graph import Value


def _cast(value: Value, inputs: Inputs) -> Expr:
    data: Expr = inputs[0]
    if dtype_of(data).is_inexact and "float" not in str(setting(value, "to", "float")):
        raise FormulaError("it is rounded")
    return data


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
    **{
        op: shared.binary(symbol)
        for op, symbol in {"Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "Pow": "**"}.items()
    },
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
