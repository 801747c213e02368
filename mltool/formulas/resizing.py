"""Interpolation along one axis, as PyTorch's `interpolate` and ONNX's `Resize` do it along each."""

from __future__ import annotations

import math
from typing import NamedTuple

from mltool.arrays.boxes import Box
from mltool.formulas.arithmetic import Computed, values_and_terms
from mltool.formulas.expr import Expr, FormulaError, Numbers, axis_in
from mltool.support.lazy import Array, np

_MOST_SHRINKING = 16  # A box of the result needs this many times as much of the operand.


class Interpolation(NamedTuple):
    """How the points between the stored ones are worked out."""

    cubic: float = 0  # The coefficient of a cubic kernel, such as -0.75. With 0, it is linear.
    align_corners: bool = False  # The first and last points stay. Otherwise the outer edges of their cells do.
    antialias: bool = False  # The kernel widens when the axis shrinks, and leaves out what lies beyond the ends.

    def weights(self, distances: Array) -> Array:
        """The triangle kernel, or Keys' cubic convolution kernel with the coefficient a."""
        x = np.abs(distances)
        a = self.cubic
        if not a:
            return np.asarray(np.maximum(1 - x, 0))
        near = ((a + 2) * x - (a + 3)) * x**2 + 1
        far = a * (((x - 5) * x + 8) * x - 4)
        return np.asarray(np.select([x < 1, x < 2], [near, far]))


class Resized(Computed):
    """The operand, with `size` points along one axis."""

    def __init__(self, inner: Expr, size: int, axis: int, method: Interpolation) -> None:
        super().__init__((*inner.shape[:axis], size, *inner.shape[axis + 1 :]), [inner])
        self.inner = inner
        self.axis = axis
        self.method = method

    def _taps(self, extent: range) -> tuple[Array, Array]:
        """For each point of the result, a row of the points that go into it, and a row of their weights."""
        before, after = self.inner.shape[self.axis], self.shape[self.axis]
        points = np.arange(extent.start, extent.stop)[:, None]
        if self.method.align_corners:
            centres = points * (before - 1) / max(after - 1, 1)
        else:
            centres = (points + 0.5) * before / after - 0.5
        stretch = 1.0
        if self.method.antialias:
            stretch = max(before / after, 1)
        kernel_radius = 2 if self.method.cubic else 1
        reach = math.ceil(stretch * kernel_radius)
        taps = np.floor(centres).astype(np.int64) + np.arange(1 - reach, reach + 1)
        weights = self.method.weights((taps - centres) / stretch)
        if self.method.antialias:
            weights *= (taps >= 0) & (taps < before)
            weights /= weights.sum(axis=1, keepdims=True)
        return taps.clip(0, before - 1), weights

    def numbers(self, box: Box) -> Numbers:
        taps, weights = self._taps(box[self.axis])
        needed = range(int(taps.min()), int(taps.max()) + 1)
        found = self.inner.numbers((*box[: self.axis], needed, *box[self.axis + 1 :]))
        known, known_terms = values_and_terms(found)
        along_the_axis = (-1, *[1] * (len(box) - self.axis - 1))
        values, terms = np.zeros(()), np.zeros(())
        for tap, weight in zip(taps.T - needed.start, weights.T, strict=True):
            values = values + known.take(tap, self.axis) * weight.reshape(along_the_axis)
            terms = np.maximum(terms, known_terms.take(tap, self.axis))
        # A converter finds each centre in float32, so the weights err more on a longer axis.
        return Numbers(values, terms * max(2, math.sqrt(self.inner.shape[self.axis])))

    def formula(self) -> str:
        options = "".join(f", {name}={value}" for name, value in self.method._asdict().items() if value)
        return f"resize({self.inner.formula()}, {self.shape[self.axis]}, axis={self.axis}{options})"


def resize(expr: Expr, size: int, axis: int, method: Interpolation) -> Expr:
    axis = axis_in(expr.shape, axis)
    length = expr.shape[axis]
    if size == length:
        return expr
    if not 0 < length <= size * _MOST_SHRINKING:
        raise FormulaError(f"a length of {length} cannot become {size}: it may shrink {_MOST_SHRINKING} times at most")
    return Resized(expr, size, axis, method)
