"""A grid of positions that was interpolated ahead, when an export has a fixed size other than that of the training.

No file says how a model interpolates, so the values choose among the usual ways, and that is a doubt.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from mltool.arrays.boxes import Shape
from mltool.compare.claims import Form
from mltool.compare.planner import Planner
from mltool.formulas import moves
from mltool.formulas.expr import Expr, FormulaError
from mltool.formulas.resizing import Interpolation, resize
from mltool.weights import names
from mltool.weights.inventory import Weight

_METHODS = (
    Interpolation(cubic=-0.75),
    Interpolation(cubic=-0.5, antialias=True),
    Interpolation(),
    Interpolation(antialias=True),
    Interpolation(cubic=-0.75, align_corners=True),
    Interpolation(align_corners=True),
)
_MOST_TOKENS = 2  # Before the grid: the class token, and DeiT's token for distillation.
_MOST_ELONGATION = 4  # Of an image whose sides no shape shows.
_MOST_PAIRS = 256  # Of a table and a leftover. A model has few of either, unless it is another model altogether.
_DOUBT = "only the values say how the table was interpolated"


class _Table(NamedTuple):
    """`grid` is [height, width, channels]. `tokens` are the rows that come before it, if there are any."""

    grid: Expr
    tokens: Expr | None = None


def place_interpolations(planner: Planner) -> None:
    plan = planner.plan
    tables = list(filter(_holds_positions, plan.unclaimed(plan.expected)))
    if not tables:
        return
    left = list(filter(_is_added, plan.unclaimed(plan.actual)))
    for weight, target in itertools.islice(itertools.product(tables, left), _MOST_PAIRS):
        if not plan.claims_on(target):
            with plan.recording_errors(weight):
                _offer(planner, weight, target)


def _holds_positions(weight: Weight) -> bool:
    is_usable = weight.is_distinctive and weight.stored.dtype.is_real and not weight.uses
    return is_usable and names.names_positions(weight.own_names[0])


def _is_added(target: Weight) -> bool:
    return target.is_distinctive and target.stated_part == "bias" and target.long_axes > 1


def _offer(planner: Planner, weight: Weight, target: Weight) -> None:
    for table, method in itertools.product(_tables_in(weight.stored), _METHODS):
        for expr in _resized_to(table, target.shape, method):
            form = Form(expr, weight, note="interpolated ahead", doubt=_DOUBT, may_drop=True, is_laid_out=True)
            if expr.is_computed and planner.verifier.holds(form, target):
                planner.accept(form, target, "value")
                return


def _tables_in(stored: Expr) -> Iterator[_Table]:
    if len(stored.shape) == 4 and stored.shape[0] == 1:
        image = moves.reshape(stored, stored.shape[1:])
        yield _Table(image)
        yield _Table(moves.transpose(image, (1, 2, 0)))
    elif len(stored.shape) > 1 and math.prod(stored.shape[:-2]) == 1:
        rows = moves.reshape(stored, stored.shape[-2:])
        count = rows.shape[0]
        side = math.isqrt(count)
        tokens = count - side**2
        if side > 1 and tokens <= _MOST_TOKENS:
            grid = moves.reshape(moves.part(rows, 0, range(tokens, count)), (side, side, -1))
            if tokens:
                yield _Table(grid, moves.part(rows, 0, range(tokens)))
            else:
                yield _Table(grid)


def _resized_to(table: _Table, shape: Shape, method: Interpolation) -> Iterator[Expr]:
    """As an image with its channels last or first, or as a sequence. Each may be repeated for a batch."""
    channels = table.grid.shape[-1]

    def grid(height: int, width: int) -> Expr:
        return resize(resize(table.grid, height, 0, method), width, 1, method)

    def sequences(tokens: list[Expr]) -> Iterator[Expr]:
        patches = shape[-2] - sum(each.shape[0] for each in tokens)
        for sides in _sides_of(patches):
            rows = moves.reshape(grid(*sides), (-1, channels))
            yield moves.repeated_to(moves.concat([*tokens, rows], 0), shape)

    with suppress(FormulaError):
        if len(shape) == 4:
            if shape[3] == channels:
                yield moves.repeated_to(grid(*shape[1:3]), shape)
            if shape[1] == channels:
                yield moves.repeated_to(moves.transpose(grid(*shape[2:]), (2, 0, 1)), shape)
        elif shape[-1] == channels:
            if table.tokens:
                yield from sequences([table.tokens])
            yield from sequences([])


def _sides_of(patches: int) -> Iterator[tuple[int, int]]:
    """The heights and widths that give so many patches, the squarest first."""
    for short in range(math.isqrt(max(patches, 0)), 0, -1):
        long, rest = divmod(patches, short)
        if long > _MOST_ELONGATION * short:
            return
        if not rest:
            yield from dict.fromkeys([(short, long), (long, short)])
