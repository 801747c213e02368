"""Telling apart tensors with the same corners and range, as ternary ones have, by a patch from the middle of each."""

from __future__ import annotations

from collections.abc import Sequence

from mltool.arrays.boxes import Shape
from mltool.compare.arrangement.layouts import distinct, possible_layouts
from mltool.compare.elements.pieces import balanced_tile
from mltool.compare.elements.rounding import LEAST_MASK
from mltool.compare.plan import Plan
from mltool.formulas.expr import Expr
from mltool.support.lazy import Array, np
from mltool.weights.inventory import Weight

_ELEMENTS = 64


class Patches:
    """A patch from the middle of each of some weights. Each is read once, when it is first needed."""

    def __init__(self, plan: Plan, weights: Sequence[Weight]) -> None:
        self._plan, self._weights = plan, weights
        self._shapes = list(dict.fromkeys(weight.shape for weight in weights))
        self._shape_numbers = np.array([self._shapes.index(weight.shape) for weight in weights])
        self._values = np.zeros((len(weights), _ELEMENTS))
        self._is_read = np.zeros(len(weights), bool)

    def gaps(self, expr: Expr, indices: Array) -> Array:
        """For each of these weights, how far it is from `expr` in its patch, in the layout that suits best.

        It is infinite where no layout fits the shapes.
        """
        for index in indices[~self._is_read[indices]].tolist():
            self._values[index] = np.nan
            with self._plan.recording_errors(self._weights[index]):
                self._values[index] = _patch(self._weights[index].stored)
        self._is_read[indices] = True
        gaps = np.full(len(indices), np.inf)
        for number in np.unique(self._shape_numbers[indices]).tolist():
            chosen = self._shape_numbers[indices] == number
            gaps[chosen] = self._least_gaps(expr, self._shapes[number], self._values[indices[chosen]])
        return gaps

    @staticmethod
    def _least_gaps(expr: Expr, shape: Shape, patches: Array) -> Array:
        least = np.full(len(patches), np.inf)
        for layout in distinct(possible_layouts(expr.shape, shape)):
            differences = np.abs(patches - _patch(layout.applied(expr)))
            least = np.minimum(least, np.fmax.reduce(differences, axis=1, initial=0))
        return least


def _patch(expr: Expr) -> Array:
    """NaN stands where it says nothing: past a small tensor's end, and for a mask, which may have been lowered."""
    sizes = balanced_tile(expr.shape, [(axis,) for axis in range(len(expr.shape))], _ELEMENTS)
    starts = ((length - size) // 2 for length, size in zip(expr.shape, sizes, strict=True))
    box = tuple(range(start, start + size) for start, size in zip(starts, sizes, strict=True))
    patch = np.full(_ELEMENTS, np.nan)
    with np.errstate(all="ignore"):
        values = expr.numbers(box).values.real.reshape(-1)
        patch[: len(values)] = values
        patch[np.abs(patch) >= LEAST_MASK] = np.nan
    return patch
