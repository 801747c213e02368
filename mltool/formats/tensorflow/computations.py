"""The TensorFlow ops that can be worked out where their inputs are constants."""

from __future__ import annotations

from mltool.formats import computations as shared
from mltool.formats.computations import Computation, Inputs, integers, setting
from mltool.formulas import arithmetic, moves
from mltool.formulas.expr import Expr, FormulaError
from mltool.model.graph import Value


def _matmul(value: Value, inputs: Inputs) -> Expr:
    left, right = inputs
    if setting(value, "transpose_a"):
        left = moves.transpose(left)
    if setting(value, "transpose_b"):
        right = moves.transpose(right)
    return arithmetic.matmul(left, right)


def _unpack(value: Value, inputs: Inputs) -> Expr:
    axis = setting(value, "axis")
    shape = list(inputs[0].shape)
    del shape[axis]
    return moves.reshape(shared.split(value, inputs[0], axis, None), shape)


def _gather(value: Value, inputs: Inputs, axis: int) -> Expr:
    if setting(value, "batch_dims"):
        raise FormulaError("not followed")
    return shared.gather(inputs[0], inputs[1], axis)


def _bias_add(value: Value, inputs: Inputs) -> Expr:
    if not str(setting(value, "data_format", "NHWC")).endswith("C"):
        raise FormulaError("not followed")
    return arithmetic.combine("+", inputs[0], inputs[1])


_BINARY = {"Add": "+", "AddV2": "+", "Sub": "-", "Mul": "*", "RealDiv": "/", "Pow": "**"}

COMPUTATIONS: dict[str, Computation] = {
    **{op: shared.binary(symbol) for op, symbol in _BINARY.items()},
    **{op: shared.unary(op.lower()) for op in ("Abs", "Exp", "Log", "Sqrt", "Relu", "Sigmoid", "Tanh", "Sin", "Cos")},
    "Neg": shared.unary("-"),
    "Reciprocal": shared.reciprocal,
    "Rsqrt": shared.reciprocal_root,
    "Square": shared.square,
    "Softmax": shared.softmax,
    "Maximum": lambda _, inputs: arithmetic.Clipped(inputs[0], float(inputs[1].array().item()), float("inf")),
    "Sum": shared.reduction("sum", "keep_dims"),
    "Mean": shared.reduction("mean", "keep_dims"),
    "MatMul": _matmul,
    "Transpose": shared.transpose,
    "Reshape": shared.reshape,
    "Squeeze": shared.squeeze,
    "ExpandDims": shared.unsqueeze,
    "BroadcastTo": shared.expand,
    "StridedSlice": shared.strided_slice,
    "ConcatV2": lambda _, inputs: moves.concat(inputs[:-1], integers(inputs[-1])[0]),
    "Pack": lambda value, inputs: moves.stack(inputs, setting(value, "axis")),
    "Unpack": _unpack,
    "Split": lambda value, inputs: shared.split(value, inputs[1], integers(inputs[0])[0], None),
    "GatherV2": lambda value, inputs: _gather(value, inputs, integers(inputs[2])[0]),
    "ResourceGather": lambda value, inputs: _gather(value, inputs, 0),
    "BiasAdd": _bias_add,
}
