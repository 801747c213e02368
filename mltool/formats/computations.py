"""Working out an op whose inputs are all constants. These are the ways that several formats share.

Each takes the value that is wanted and the formulas of its node's inputs. One that cannot tell raises a FormulaError,
or one of Python's own errors if an input or an attribute is not what the op calls for.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from mltool.arrays import dtypes
from mltool.formulas import arithmetic, moves
from mltool.formulas.expr import Expr, FormulaError, Number, axis_in, dtype_of
from mltool.model.graph import Value

Inputs: TypeAlias = Sequence[Any]  # Formulas, and None where an input is omitted.
Computation: TypeAlias = Callable[[Value, Inputs], Expr]

_MOST_INTEGERS = 1 << 16
_MOST_CHECKED = 1 << 24


def integers(expr: Expr) -> list[int]:
    if expr.elements > _MOST_INTEGERS:
        raise FormulaError("too many indices")
    return [int(number) for number in expr.array().reshape(-1).tolist()]


def survives_cast(data: Expr, target: str) -> bool:
    """Whether a cast to this type, which is no float, leaves every value as it is."""
    dtype = dtypes.BY_NAME.get(target)
    if dtype is None or dtype.kind != "int" or dtype_of(data).is_inexact or data.is_computed:
        return False
    lowest, highest = dtypes.integer_range(dtype)
    ranges = [dtypes.integer_range(leaf.dtype) for leaf in data.leaves() if leaf.dtype is not dtypes.BOOL]
    if all(lowest <= low and high <= highest for low, high in ranges):
        return True
    if data.elements > _MOST_CHECKED:
        return False
    values = data.array()
    return lowest <= int(values.min(initial=0)) and int(values.max(initial=0)) <= highest


def given(value: Value, inputs: Inputs, position: int, *attributes: str) -> list[int] | None:
    """Integers that are an input in some formats or versions, and an attribute in others."""
    if position < len(inputs) and inputs[position] is not None:
        return integers(inputs[position])
    for name in attributes:
        stated: Any = value.node.setting(name)
        if isinstance(stated, tuple):
            return list(stated)
        if stated is not None:
            return [stated]
    return None


def setting(value: Value, name: str, otherwise: object = None) -> Any:
    stated = value.node.setting(name)
    if stated is None:
        return otherwise
    return stated


def slot_number(value: Value) -> int:
    return int(str(value.slot).rpartition(":")[2])


def binary(symbol: str) -> Computation:
    def compute(value: Value, inputs: Inputs) -> Expr:
        if symbol == "/" and not all(leaf.dtype.is_inexact or leaf.quantization for leaf in inputs[0].leaves()):
            raise FormulaError("a quotient of integers is rounded")
        return arithmetic.combine(symbol, inputs[0], inputs[1])

    return compute


def unary(name: str) -> Computation:
    return lambda _, inputs: arithmetic.Applied(name, inputs[0])


def reciprocal(_: Value, inputs: Inputs) -> Expr:
    return arithmetic.combine("/", 1, inputs[0])


def reciprocal_root(_: Value, inputs: Inputs) -> Expr:
    return arithmetic.combine("/", 1, arithmetic.Applied("sqrt", inputs[0]))


def square(_: Value, inputs: Inputs) -> Expr:
    return arithmetic.combine("**", inputs[0], 2)


def softmax(value: Value, inputs: Inputs) -> Expr:
    powers = arithmetic.Applied("exp", inputs[0])
    return arithmetic.combine("/", powers, arithmetic.Summed(powers, [setting(value, "axis", -1)]))


def reduction(kind: str, keep_attribute: str) -> Computation:
    """`kind` is sum, mean or l2."""

    def compute(value: Value, inputs: Inputs) -> Expr:
        data = square(value, inputs) if kind == "l2" else inputs[0]
        axes = given(value, inputs, 1, "axes") or range(len(data.shape))
        total = arithmetic.total(data, axes, keepdims=bool(setting(value, keep_attribute)))
        if kind == "mean":
            return arithmetic.combine("/", total, data.elements // total.elements)
        if kind == "l2":
            return arithmetic.Applied("sqrt", total)
        return total

    return compute


def transpose(value: Value, inputs: Inputs) -> Expr:
    return moves.transpose(inputs[0], given(value, inputs, 1, "perm"))


def reshape(value: Value, inputs: Inputs) -> Expr:
    """A size of 0 keeps that of the input."""
    sizes = given(value, inputs, 1, "shape", "new_shape") or ()
    return moves.reshape(inputs[0], [size or inputs[0].shape[axis] for axis, size in enumerate(sizes)])


def squeeze(value: Value, inputs: Inputs) -> Expr:
    shape = inputs[0].shape
    listed = given(value, inputs, 1, "axes", "squeeze_dims")
    if listed:
        axes = {axis_in(shape, axis) for axis in listed}
    else:
        axes = {axis for axis, size in enumerate(shape) if size == 1}
    return moves.reshape(inputs[0], [size for axis, size in enumerate(shape) if axis not in axes])


def unsqueeze(value: Value, inputs: Inputs) -> Expr:
    listed = given(value, inputs, 1, "axes") or ()
    shape = list(inputs[0].shape)
    rank = len(shape) + len(listed)
    for axis in sorted(axis % rank for axis in listed):
        shape.insert(axis, 1)
    return moves.reshape(inputs[0], shape)


def expand(_: Value, inputs: Inputs) -> Expr:
    shape = tuple(integers(inputs[1]))
    if min(shape, default=1) < 1:
        raise FormulaError("an empty result")
    result = arithmetic.combine("+", inputs[0], Number(0, shape))
    if result.elements == inputs[0].elements:  # Only axes of size 1 were added.
        return moves.reshape(inputs[0], result.shape)
    return result


def gather(table: Expr, indices: Expr, axis: int) -> Expr:
    axis = axis_in(table.shape, axis)
    rows = moves.take(table, integers(indices), axis)
    return moves.reshape(rows, (*table.shape[:axis], *indices.shape, *table.shape[axis + 1 :]))


def split(value: Value, data: Expr, axis: int, sizes: Sequence[int] | None) -> Expr:
    """With no sizes, the node's outputs are equal parts."""
    if not sizes:
        return moves.split(data, axis, len(value.node.outputs))[slot_number(value)]
    starts = list(itertools.accumulate(sizes, initial=0))
    if starts[-1] != data.shape[axis] or min(sizes) < 0:
        raise FormulaError("the parts do not add up")
    return moves.part(data, axis, range(*starts[slot_number(value) : slot_number(value) + 2]))


def strided_slice(value: Value, inputs: Inputs) -> Expr:
    """TensorFlow's, whose masks have a bit for each axis."""
    if setting(value, "ellipsis_mask") or setting(value, "new_axis_mask"):
        raise FormulaError("not followed")
    data = inputs[0]
    dropped = []
    for axis, (start, stop, step) in enumerate(zip(*map(integers, inputs[1:4]), strict=True)):
        ignores_start, ignores_stop, shrinks = (
            setting(value, f"{name}_mask", 0) >> axis & 1 for name in ("begin", "end", "shrink_axis")
        )
        positions = range(data.shape[axis])
        if shrinks:
            data = moves.part(data, axis, range(positions[start], positions[start] + 1))
            dropped.append(axis)
        else:
            first = None if ignores_start else start
            end = None if ignores_stop else stop
            data = moves.part(data, axis, positions[first:end:step])
    return moves.reshape(data, [size for axis, size in enumerate(data.shape) if axis not in dropped])
