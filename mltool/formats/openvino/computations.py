"""The ops of OpenVINO that can be worked out where their inputs are constants."""

from __future__ import annotations

from mltool.formats import computations as shared
from mltool.formats.computations import Computation, Inputs, given, integers, setting
from mltool.formulas import arithmetic, moves
from mltool.formulas.expr import Expr, FormulaError
from mltool.model.graph import Value

_SYMBOLS = {"Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/", "Power": "**"}


def _convert(value: Value, inputs: Inputs) -> Expr:
    data: Expr = inputs[0]
    target = str(setting(value, "destination_type"))
    if "float" not in target and not shared.survives_cast(data, target):
        raise FormulaError("a conversion to integers rounds, or meets a value that its type lacks")
    return data


def _matmul(value: Value, inputs: Inputs) -> Expr:
    operands = []
    for operand, attribute in zip(inputs, ("transpose_a", "transpose_b"), strict=True):
        axes = list(range(len(operand.shape)))
        if setting(value, attribute):
            axes[-2:] = reversed(axes[-2:])
        operands.append(moves.transpose(operand, axes))
    return arithmetic.matmul(*operands)


def _gather(value: Value, inputs: Inputs) -> Expr:
    if setting(value, "batch_dims"):
        raise FormulaError("not followed")
    return shared.gather(inputs[0], inputs[1], integers(inputs[2])[0])


def _slice(value: Value, inputs: Inputs) -> Expr:
    data: Expr = inputs[0]
    starts, stops, steps = map(integers, inputs[1:4])
    axes = given(value, inputs, 4) or range(len(starts))
    for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
        data = moves.part(data, axis, range(data.shape[axis])[start:stop:step])
    return data


def _variadic_split(value: Value, inputs: Inputs) -> Expr:
    """One size may be -1, which takes the rest."""
    data = inputs[0]
    (axis,) = integers(inputs[1])
    sizes = integers(inputs[2])
    rest = data.shape[axis] - sum(size for size in sizes if size != -1)
    return shared.split(value, data, axis, [rest if size == -1 else size for size in sizes])


def _broadcast(value: Value, inputs: Inputs) -> Expr:
    if setting(value, "mode", "numpy") not in ("numpy", "bidirectional"):
        raise FormulaError("not followed")
    return shared.expand(value, inputs)


COMPUTATIONS: dict[str, Computation] = {
    **{op: shared.binary(symbol) for op, symbol in _SYMBOLS.items()},
    **{op: shared.unary(op.lower()) for op in ("Abs", "Exp", "Log", "Sqrt", "ReLU", "Sigmoid", "Tanh", "Sin", "Cos")},
    "Negative": shared.unary("-"),
    "SoftMax": shared.softmax,
    "ReduceSum": shared.reduction("sum", "keep_dims"),
    "ReduceMean": shared.reduction("mean", "keep_dims"),
    "ReduceL2": shared.reduction("l2", "keep_dims"),
    "Convert": _convert,
    "MatMul": _matmul,
    "Transpose": shared.transpose,
    "Reshape": shared.reshape,
    "Squeeze": shared.squeeze,
    "Unsqueeze": shared.unsqueeze,
    "Broadcast": _broadcast,
    "Slice": _slice,
    "Gather": _gather,
    "Concat": lambda value, inputs: moves.concat(inputs, setting(value, "axis")),
    "Split": lambda value, inputs: shared.split(value, inputs[0], integers(inputs[1])[0], None),
    "VariadicSplit": _variadic_split,
}
