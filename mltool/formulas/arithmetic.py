"""Formulas that compute. They work in float64, and keep the size of the terms, by which a converter's float32 errs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property

from mltool.arrays import streaming
from mltool.arrays.boxes import Box, Shape, shape_of, slab_shape, tiles, whole
from mltool.arrays.tensor import Tensor
from mltool.formulas.expr import (
    ATOM,
    POWER,
    PRODUCT,
    SIGN,
    SUM,
    Expr,
    FormulaError,
    Number,
    Numbers,
    axis_in,
    tuple_text,
)
from mltool.formulas.moves import reshape
from mltool.support.lazy import Array, np

_BINDINGS = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "**": POWER}
_LARGEST_KEPT = 1 << 20  # Elements of a sum.

# Each function, and the size of its slope from its argument and its result.
FUNCTIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array, Array], Array | int]]] = {
    "-": (lambda x: -x, lambda x, y: 1),
    "abs": (lambda x: np.abs(x), lambda x, y: 1),
    "exp": (lambda x: np.exp(x), lambda x, y: y),
    "log": (lambda x: np.log(x), lambda x, y: 1 / np.abs(x)),
    "sqrt": (lambda x: np.sqrt(x), lambda x, y: np.where(y > 0, 0.5 / y, 0)),
    "relu": (lambda x: np.maximum(x, 0), lambda x, y: 1),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda x, y: 1),
    "tanh": (lambda x: np.tanh(x), lambda x, y: 1),
    "sin": (lambda x: np.sin(x), lambda x, y: 1),
    "cos": (lambda x: np.cos(x), lambda x, y: 1),
}
_WITH_ABSOLUTE_ERROR = ("sigmoid", "tanh", "sin", "cos")  # Runtimes approximate these to within a rounding of 1.


def values_and_terms(found: Numbers) -> tuple[Array, Array]:
    """The values in float64, and the sizes of their terms."""
    values = found.values.astype(np.float64, copy=False)
    if found.terms is None:
        return values, np.abs(values)
    return values, np.maximum(found.terms, np.abs(values))


class Computed(Expr):
    """The base of formulas whose result a converter would have rounded."""

    def __init__(self, shape: Shape, operands: Sequence[Expr]) -> None:
        if not all(leaf.dtype.is_real or leaf.dtype.kind == "bool" for each in operands for leaf in each.leaves()):
            raise FormulaError("only real numbers can be computed with")
        super().__init__(shape, operands)
        self.is_computed = True


class Elementwise(Computed):
    """`left` and `right` joined by + - * / or **. They broadcast as in numpy."""

    def __init__(self, symbol: str, left: Expr, right: Expr) -> None:
        try:
            shape = tuple(np.broadcast_shapes(left.shape, right.shape))
        except ValueError:
            raise FormulaError(f"the shapes {list(left.shape)} and {list(right.shape)} do not broadcast") from None
        super().__init__(shape, [left, right])
        self.symbol = symbol
        self.binding = _BINDINGS[symbol]
        self._larger = max(left, right, key=lambda operand: operand.elements)

    def numbers(self, box: Box) -> Numbers:
        first, second = (each.numbers(_own_box(each.shape, box)) for each in self.operands)
        left, left_terms = values_and_terms(first)
        right, right_terms = values_and_terms(second)
        # How fast the result changes with each operand, which is how much of its quantization step comes through.
        slopes: tuple[Array | int, Array | int] = (1, 1)
        if self.symbol == "+":
            values = left + right
            terms = left_terms + right_terms
        elif self.symbol == "-":
            values = left - right
            terms = left_terms + right_terms
        elif self.symbol == "*":
            values = left * right
            terms = left_terms * right_terms
            slopes = (np.abs(right), np.abs(left))
        elif self.symbol == "/":
            values = left / right
            terms = left_terms * right_terms / right**2
            slopes = (1 / np.abs(right), np.abs(values / right))
        else:
            values = left**right
            terms = left_terms ** np.abs(right) if (right > 0).all() else np.abs(values)
            slopes = (0, 0)
        steps = [
            each.step * slope for each, slope in zip((first, second), slopes, strict=True) if each.step is not None
        ]
        step = None
        if steps:
            step = np.broadcast_to(sum(steps), shape_of(box))
        return Numbers(np.asarray(values), np.asarray(terms), step)

    @property
    def fastest_axis(self) -> int:
        return self._larger.fastest_axis + len(self.shape) - len(self._larger.shape)

    def locate(self, index: Shape) -> tuple[Tensor, Shape] | None:
        box = _own_box(self._larger.shape, tuple(range(at, at + 1) for at in index))
        return self._larger.locate(tuple(extent.start for extent in box))

    def formula(self) -> str:
        left, right = self.operands
        left_binding = ATOM if self.symbol == "**" else self.binding
        return f"{left.text(left_binding)} {self.symbol} {right.text(self.binding + 1)}"


def _own_box(shape: Shape, box: Box) -> Box:
    """The part of an operand that broadcasts to this box."""
    own = box[len(box) - len(shape) :]
    return tuple(extent if size > 1 else range(1) for extent, size in zip(own, shape, strict=True))


class Applied(Computed):
    """One of FUNCTIONS, on each element."""

    def __init__(self, name: str, inner: Expr) -> None:
        super().__init__(inner.shape, [inner])
        self.name = name
        self.inner = inner
        if name == "-":
            self.binding = SIGN

    def numbers(self, box: Box) -> Numbers:
        found = self.inner.numbers(box)
        argument, terms = values_and_terms(found)
        function, slope_of = FUNCTIONS[self.name]
        values = np.asarray(function(argument))
        slope = slope_of(argument, values)
        own_terms = 1 if self.name in _WITH_ABSOLUTE_ERROR else np.abs(values)
        step = None
        if found.step is not None:
            step = np.asarray(found.step * slope)
        return Numbers(values, np.asarray(np.maximum(own_terms, slope * terms)), step)

    @property
    def fastest_axis(self) -> int:
        return self.inner.fastest_axis

    def locate(self, index: Shape) -> tuple[Tensor, Shape] | None:
        return self.inner.locate(index)

    def formula(self) -> str:
        if self.name == "-":
            return f"-{self.inner.text(POWER)}"
        return f"{self.name}({self.inner.formula()})"


class InFloat32(Expr):
    """Its operand, where a converter is known to compute in float32 and to round only the result."""

    def __init__(self, inner: Expr) -> None:
        super().__init__(inner.shape, [inner])
        self.inner = inner
        self.binding = inner.binding
        self.is_in_float32 = True

    def numbers(self, box: Box) -> Numbers:
        return self.inner.numbers(box)

    def locate(self, index: Shape) -> tuple[Tensor, Shape] | None:
        return self.inner.locate(index)

    def formula(self) -> str:
        return self.inner.formula()


class Clipped(Expr):
    """Values held between two numbers."""

    def __init__(self, inner: Expr, low: float, high: float) -> None:
        super().__init__(inner.shape, [inner])
        self.inner = inner
        self.low = low
        self.high = high

    def numbers(self, box: Box) -> Numbers:
        found = self.inner.numbers(box)
        return found._replace(values=np.asarray(np.clip(found.values.astype(np.float64), self.low, self.high)))

    def locate(self, index: Shape) -> tuple[Tensor, Shape] | None:
        return self.inner.locate(index)

    def formula(self) -> str:
        return f"clip({self.inner.formula()}, {self.low!r}, {self.high!r})"


class Summed(Computed):
    """The sum along some axes, which keep the length 1. A small result is kept, since every box needs all of it."""

    def __init__(self, inner: Expr, axes: Sequence[int]) -> None:
        self.inner = inner
        self.axes = tuple(sorted({axis_in(inner.shape, axis) for axis in axes}))
        shape = list(inner.shape)
        for axis in self.axes:
            shape[axis] = 1
        super().__init__(tuple(shape), [inner])

    @cached_property
    def _all(self) -> Numbers:
        return self._sum(whole(self.shape))

    def numbers(self, box: Box) -> Numbers:
        if self.elements > _LARGEST_KEPT:
            return self._sum(box)
        cut = tuple(slice(extent.start, extent.stop) for extent in box)
        return self._all.moved(lambda array: np.asarray(array[cut]))

    def _sum(self, box: Box) -> Numbers:
        needed = list(box)
        for axis in self.axes:
            needed[axis] = range(self.inner.shape[axis])
        shape = shape_of(tuple(needed))
        values = np.zeros(shape_of(box))
        terms = np.zeros(shape_of(box))
        for tile in tiles(shape, slab_shape(shape, streaming.CHUNK)):
            inner_box = tuple(outer[part.start : part.stop] for outer, part in zip(needed, tile, strict=True))
            target = [slice(part.start, part.stop) for part in tile]
            for axis in self.axes:
                target[axis] = slice(None)
            for total, addends in zip((values, terms), values_and_terms(self.inner.numbers(inner_box)), strict=True):
                total[tuple(target)] += addends.sum(self.axes, keepdims=True)
        return Numbers(values, terms * _growth(self.inner.elements // max(1, self.elements)))

    def formula(self) -> str:
        return f"sum({self.inner.formula()}, axis={tuple_text(self.axes)}, keepdims=True)"


def _growth(addends: int) -> float:
    """The rounding of a long sum grows about as the root of its length."""
    return max(1.0, math.sqrt(addends) / 8)


class Multiplied(Computed):
    """The product of two matrices."""

    binding = PRODUCT

    def __init__(self, left: Expr, right: Expr) -> None:
        super().__init__((left.shape[0], right.shape[1]), [left, right])

    def numbers(self, box: Box) -> Numbers:
        rows, columns = box
        left, right = self.operands
        inner = left.shape[1]
        values = np.zeros(shape_of(box))
        terms = np.zeros(shape_of(box))
        part_length = max(1, streaming.CHUNK // max(shape_of(box)))
        for (part,) in tiles((inner,), (part_length,)):
            first, first_terms = values_and_terms(left.numbers((rows, part)))
            second, second_terms = values_and_terms(right.numbers((part, columns)))
            values += first @ second
            terms += first_terms @ second_terms
        return Numbers(values, terms * _growth(inner))

    def formula(self) -> str:
        return f"{self.operands[0].text(PRODUCT)} @ {self.operands[1].text(SIGN)}"


def combine(symbol: str, left: Expr | float, right: Expr | float) -> Expr:
    if not isinstance(left, Expr):
        left = Number(left)
    if not isinstance(right, Expr):
        right = Number(right)
    return Elementwise(symbol, left, right)


def matmul(left: Expr, right: Expr) -> Expr:
    """As numpy's @, where `right` is a vector or a matrix."""
    if not left.shape or len(right.shape) not in (1, 2) or left.shape[-1] != right.shape[0] or not right.elements:
        raise FormulaError(f"the shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied")
    inner = right.shape[0]
    product = Multiplied(reshape(left, (-1, inner)), reshape(right, (inner, -1)))
    return reshape(product, (*left.shape[:-1], *right.shape[1:]))


def total(expr: Expr, axes: Sequence[int], *, keepdims: bool) -> Expr:
    summed = Summed(expr, axes)
    if keepdims:
        return summed
    return reshape(summed, [size for axis, size in enumerate(expr.shape) if axis not in summed.axes])


def standardized(expr: Expr, axes: Sequence[int], epsilon: float) -> Expr:
    """With a mean of 0 and a variance of 1 along these axes."""

    def mean(values: Expr) -> Expr:
        summed = Summed(values, axes)
        return combine("/", summed, values.elements // summed.elements)

    centred = combine("-", expr, mean(expr))
    variance = mean(combine("**", centred, 2))
    return combine("/", centred, Applied("sqrt", combine("+", variance, epsilon)))


def along(vector: Expr, shape: Shape, axes: Sequence[int]) -> Expr:
    """A number for each position along these axes of `shape`, ready to broadcast against it."""
    if vector.elements == 1:
        return reshape(vector, ())
    sizes = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    return reshape(vector, sizes[min(axes) :])
