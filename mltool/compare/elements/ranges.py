"""What the values of a formula are like, in one pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from mltool.compare.elements.pieces import Piece, visit
from mltool.formulas.expr import Expr
from mltool.support import progress
from mltool.support.lazy import Array, np


class Range(NamedTuple):
    """The lowest and the highest finite value. Both are 0 if there is none."""

    low: float
    high: float

    @property
    def largest(self) -> float:
        return max(abs(self.low), abs(self.high))


_known: WeakKeyDictionary[Expr, Range] = WeakKeyDictionary()  # A formula never changes.


def range_of(expr: Expr) -> Range:
    if expr not in _known:
        with progress.unreported():
            lows, highs = zip(*visit([expr], _ends), strict=True)
        low, high = min(lows), max(highs)
        if low > high:  # No value is finite.
            low = high = 0
        _known[expr] = Range(low, high)
    return _known[expr]


def _ends(piece: Piece) -> tuple[float, float]:
    values = piece.sides[0].values.real
    if values.size:
        low, high = float(values.min()), float(values.max())
        if math.isfinite(low) and math.isfinite(high):
            return low, high
    finite = values[np.isfinite(values)].astype(np.float64)
    return float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf))


class Refuted(Exception):
    """A test does not hold throughout. That ends its pass on all threads."""


def every_piece(sides: list[Expr], test: Callable[[Piece], object], *, as_stored: bool = False) -> bool:
    """Whether the test holds throughout. It stops at the first piece for which it does not."""

    def require(piece: Piece) -> None:
        if not test(piece):
            raise Refuted

    try:
        for _ in visit(sides, require, as_stored=as_stored):
            pass
    except Refuted:
        return False
    return True


def every_value(expr: Expr, test: Callable[[Array], Array]) -> bool:
    with progress.unreported():
        return every_piece([expr], lambda piece: test(piece.sides[0].values).all())


def is_filled_with(expr: Expr, number: float) -> bool:
    """To six digits, since a quantized 1 is seldom exactly 1. A 0 must be exact."""
    return every_value(expr, lambda values: np.abs(values - number) <= 1e-6 * number)


def is_uniform(expr: Expr) -> bool:
    low, high = range_of(expr)
    return low == high
