"""What all formulas share, and their leaves."""

from __future__ import annotations

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.boxes import Box, Shape, shape_of, whole
from mltool.arrays.dequantization import real_values, spread_over
from mltool.arrays.dtypes import DType
from mltool.arrays.floats import spacing
from mltool.arrays.quantization import Quantization
from mltool.arrays.tensor import Tensor
from mltool.arrays.views import box_of
from mltool.arrays.widening import widened
from mltool.support.lazy import Array, np

# How tightly a formula's text binds, as in Python.
SUM, PRODUCT, SIGN, POWER, ATOM = range(5)


class FormulaError(Exception):
    """The operands do not suit an operation. The text says what was expected and what was found."""


class Numbers(NamedTuple):
    """The values of a box, and the rounding that they may carry. Each array has the box's shape, or is one number."""

    values: Array
    terms: Array | None = None  # Of computed values: the size of what went into each, which bounds its rounding.
    step: Array | None = None  # Of quantized values.
    zero_point: Array | None = None
    codes: Array | None = None  # The stored integers, unless they only pick from a palette.
    # Of the layers of a quantized weights file. `Quantization` says what they are.
    scale: Array | None = None
    scale_error: Array | None = None
    unused_range: Array | None = None

    def moved(self, move: Callable[[Array], Array]) -> Numbers:
        """With each array rearranged in the same way. A single number holds for every element, and stays."""
        values, *others = self
        for index, array in enumerate(others):
            if array is not None and array.ndim:
                others[index] = move(array)
        return Numbers(move(values), *others)


class Expr(ABC):
    """A tensor that is worked out only where it is looked at. It never changes."""

    binding = ATOM

    def __init__(self, shape: Shape, operands: Sequence[Expr]) -> None:
        self.shape = shape
        self.elements = math.prod(shape)
        self.operands = operands
        self.size: int = 1 + sum(each.size for each in operands)  # The number of steps in it.
        self.depth: int = 1 + max((each.depth for each in operands), default=0)
        self.is_computed: bool = any(each.is_computed for each in operands)  # And not merely rearranged.
        # Whoever computed it is known to have worked in float32, whatever the types of its tensors.
        self.is_in_float32: bool = any(each.is_in_float32 for each in operands)

    @abstractmethod
    def numbers(self, box: Box) -> Numbers:
        """The box's ranges have the step 1, and none is empty."""

    @abstractmethod
    def formula(self) -> str:
        """In the language of maps."""

    def leaves(self) -> Iterator[Stored]:
        for operand in self.operands:
            yield from operand.leaves()

    @property
    def main_leaf(self) -> Stored | None:
        """The largest, whose type the result is taken to have."""
        return max(self.leaves(), key=lambda leaf: leaf.elements, default=None)

    @property
    def fastest_axis(self) -> int:
        """The axis along which the stored values lie side by side."""
        return len(self.shape) - 1

    def locate(self, index: Shape) -> tuple[Tensor, Shape] | None:
        """The stored element that an element of the result mainly comes from."""
        return None

    def text(self, least_binding: int) -> str:
        """The formula, in parentheses if it binds less tightly than its place needs."""
        if self.binding < least_binding:
            return f"({self.formula()})"
        return self.formula()

    def array(self) -> Array:
        """All the values of a small formula."""
        if not self.elements:
            return np.empty(self.shape)
        with np.errstate(all="ignore"):
            return self.numbers(whole(self.shape)).values


class Stored(Expr):
    """A constant's real values. A `literal` is a number in a graph's formula, and is written as that number."""

    holds_its_cast = False  # It is computed, and its terms already allow for the rounding to its own dtype.

    def __init__(self, constant: Tensor, quantization: Quantization | None = None, *, literal: bool = False) -> None:
        self.constant = constant
        self.quantization = quantization
        self._literal = literal
        self.tensor = quantization.codes if quantization else constant  # In the shape of the real values.
        self.dtype: DType = self.tensor.dtype
        super().__init__(self.tensor.shape, ())

    def leaves(self) -> Iterator[Stored]:
        yield self

    @property
    def main_leaf(self) -> Stored:
        return self

    @property
    def fastest_axis(self) -> int:
        transposition = self.tensor.storage.transposition
        if transposition and transposition.shape == self.shape:
            return transposition.axes[-1]
        return super().fastest_axis

    def locate(self, index: Shape) -> tuple[Tensor, Shape]:
        return self.constant, index

    def formula(self) -> str:
        if self._literal and self.dtype.is_real:
            return Number(float(self.array().item())).text(ATOM)
        name = self.constant.name.replace("{", "{{").replace("}", "}}")
        return json.dumps(name, ensure_ascii=False)

    def numbers(self, box: Box) -> Numbers:
        quantization = self.quantization
        if quantization is None:
            return Numbers(widened(self.tensor.as_bits().read_box(self.shape, box), self.dtype))
        stored = box_of(self.tensor.as_bits(), self.shape, box)
        values, scale, zero_point = real_values(quantization, stored, box)
        codes = None
        step = np.abs(scale)
        if quantization.palette:
            step = step * quantization.palette.steps.take(stored.view(np.uint8))
        else:
            codes = widened(stored, self.dtype)
            if self.dtype.kind == "float":
                step = step * spacing(codes.astype(np.float64), self.dtype)
        found = Numbers(values, None, _spread(step, box), _spread(zero_point, box), codes)
        if quantization.layout is None:
            return found
        if quantization.scale_error:
            error = spread_over(quantization, quantization.scale_error, box, np.float32)
            found = found._replace(scale_error=_spread(error, box))
        if quantization.unused_range:
            unused = spread_over(quantization, quantization.unused_range, box, np.float32)
            found = found._replace(unused_range=_spread(unused, box))
        return found._replace(scale=_spread(scale, box))

    def viewed(self, shape: Shape) -> Stored:
        """The same plain values in another shape, which costs nothing to read."""
        return Stored(self.tensor.derived(self.dtype, shape, self.tensor.storage))


def _spread(numbers: Array, box: Box) -> Array:
    if not numbers.ndim:
        return numbers
    return np.broadcast_to(numbers, shape_of(box))


class Number(Expr):
    """One number, or zeros of some shape."""

    def __init__(self, value: float, shape: Shape = ()) -> None:
        super().__init__(shape, ())
        self.value = value
        if value < 0:
            self.binding = SIGN

    def numbers(self, box: Box) -> Numbers:
        return Numbers(np.full(shape_of(box), self.value, np.float64))

    def formula(self) -> str:
        if self.shape:
            return f"zeros({tuple_text(self.shape)})"
        return repr(self.value)


def tuple_text(numbers: Sequence[int]) -> str:
    if len(numbers) == 1:
        return f"({numbers[0]},)"
    return f"({', '.join(map(str, numbers))})"


def dtype_of(expr: Expr) -> DType:
    leaf = expr.main_leaf
    if leaf is None:
        return dtypes.FLOAT32
    return leaf.dtype


def axis_in(shape: Shape, axis: int) -> int:
    if not -len(shape) <= axis < len(shape):
        raise FormulaError(f"the shape {list(shape)} has no axis {axis}")
    return axis % len(shape)
