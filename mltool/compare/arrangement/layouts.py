"""The ways in which a tensor of one shape may have been rearranged into another."""

from __future__ import annotations

import itertools
import math
import operator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from mltool.arrays.boxes import Shape
from mltool.formulas.expr import Expr
from mltool.formulas.moves import reshape, transpose


@dataclass(frozen=True)
class Layout:
    """The expected tensor is transposed by `order`, and then reshaped."""

    expected: Shape
    order: Shape
    actual: Shape

    @cached_property
    def moves(self) -> Shape:
        """The order of the axes that are longer than 1. Layouts that agree in it put every element in one place."""
        return tuple(axis for axis in self.order if self.expected[axis] != 1)

    @cached_property
    def keeps_order(self) -> bool:
        return list(self.moves) == sorted(self.moves)

    @cached_property
    def transposed_shape(self) -> Shape:
        return tuple(self.expected[axis] for axis in self.order)

    @property
    def is_transposed(self) -> bool:
        return list(self.order) != sorted(self.order)

    @property
    def is_reshaped(self) -> bool:
        return self.transposed_shape != self.actual

    def applied(self, expr: Expr) -> Expr:
        if not self.keeps_order:
            expr = transpose(expr, self.order)
        return reshape(expr, self.actual)

    def undone(self, expr: Expr) -> Expr:
        """A tensor of the actual shape, laid out as the expected one is."""
        if self.keeps_order:
            if expr.shape == self.expected:
                return expr
            return reshape(expr, self.expected)
        inverse = [self.order.index(axis) for axis in range(len(self.order))]
        return transpose(reshape(expr, self.transposed_shape), inverse)


def _cuts(shape: Shape) -> set[int]:
    """Where the axes meet, as running products: [2, 3, 4] gives {1, 2, 6, 24}."""
    return set(itertools.accumulate(shape, operator.mul, initial=1))


def merges_or_splits(before: Shape, after: Shape) -> bool:
    """Whether a reshape only merges or splits neighbours. [48, 16] to [16, 48] does both at once, and is no such."""
    old, new = _cuts(before), _cuts(after)
    # Of any two cuts in a row, one shape must have both.
    sides = [(cut in old, cut in new) for cut in sorted(old | new)]
    return max(old) == max(new) and all(any(map(operator.and_, a, b)) for a, b in itertools.pairwise(sides))


@lru_cache(4096)
def transposes(rank: int) -> tuple[Shape, ...]:
    """The orders that a converter may use. Two axes are channels; the spatial ones stay together and in order."""
    axes = tuple(range(rank))
    if rank < 2:
        return (axes,)
    groupings = [
        (axes[:1], axes[1:2], axes[2:]),
        (axes[:-2], axes[-2:-1], axes[-1:]),
        (axes[:1], axes[1:-1], axes[-1:]),
    ]
    orders = (sum(groups, ()) for grouping in groupings for groups in itertools.permutations(grouping))
    return tuple(dict.fromkeys(orders))


@lru_cache(4096)
def possible_layouts(expected: Shape, actual: Shape) -> tuple[Layout, ...]:
    """Transposes or, if none fits, transposes with a reshape. Moving nothing comes first."""
    if math.prod(expected) != math.prod(actual) or min(expected + actual, default=1) < 1:
        if expected == actual:  # Both are empty.
            return (unmoved(expected, actual),)
        return ()
    layouts = [Layout(expected, order, actual) for order in transposes(len(expected))]
    exact = [layout for layout in layouts if not layout.is_reshaped]
    return tuple(exact or [layout for layout in layouts if merges_or_splits(layout.transposed_shape, actual)])


def unmoved(expected: Shape, actual: Shape) -> Layout:
    return Layout(expected, tuple(range(len(expected))), actual)


def distinct(layouts: tuple[Layout, ...] | list[Layout]) -> list[Layout]:
    """The first of each group that differs only in axes of length 1."""
    firsts: dict[Shape, Layout] = {}
    for layout in layouts:
        firsts.setdefault(layout.moves, layout)
    return list(firsts.values())
