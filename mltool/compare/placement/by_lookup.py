"""Rows of a table that were looked up ahead, and a token that was repeated for a batch, when an export has fixed sizes.

The usual positions are known. Of any other rows only the values say which they are, and that is a doubt.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from mltool.arrays.boxes import Shape
from mltool.compare.claims import Form
from mltool.compare.elements.ranges import is_uniform
from mltool.compare.elements.rounding import LEAST_MASK, MASKING
from mltool.compare.placement.corners import ValueIndex, corners
from mltool.compare.placement.usual_rows import are_usual, buckets_by_offset, causal_buckets
from mltool.compare.planner import Planner
from mltool.formulas import moves
from mltool.formulas.expr import Expr, Number
from mltool.support.lazy import Array, np
from mltool.weights import names
from mltool.weights.inventory import Weight

_LARGEST = 1 << 22  # Of a table and of what was taken from it, which are both read whole.
_MOST_PRODUCTS = 1 << 34  # Multiplications, in the search for the nearest rows.
_MOST_TABLES = 8
_DOUBT = "only its values say which rows of the table were looked up"


class _Guess(NamedTuple):
    """What a target may have taken from a table. It is usual if the architecture is known to take just that."""

    expr: Expr
    is_usual: bool


def place_repeats(planner: Planner) -> None:
    plan = planner.plan
    tokens = [each for each in plan.unclaimed(plan.expected) if _is_usable(each) and _may_be_a_token(each)]
    if not tokens:
        return
    left = [each for each in plan.unclaimed(plan.actual) if each.is_distinctive and not each.kernel_uses]
    index = ValueIndex(plan, planner.verifier.tolerance, left, lambda _: None, plan.unclaimed_uses)
    for token in tokens:
        with plan.recording_errors(token):
            for target in list(index.near(None, corners(token.stored))):
                for repeated in _broadcasts(token.stored, target.shape):
                    if not plan.claims_on(target):
                        form = Form(repeated, token, note="repeated for a batch", is_laid_out=True)
                        planner.offer(form, target, "value")


def _may_be_a_token(weight: Weight) -> bool:
    return weight.shape[0] == 1 or weight.long_axes == 1


def _broadcasts(token: Expr, shape: Shape) -> Iterator[Expr]:
    """Its long axes stay together, and the others of `shape` repeat it."""
    own = tuple(size for size in token.shape if size > 1)
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    if len(long_axes) <= len(own) or math.prod(shape) // token.elements > _LARGEST:
        return
    for start in reversed(range(len(long_axes) - len(own) + 1)):
        kept = long_axes[start : start + len(own)]
        if tuple(shape[axis] for axis in kept) == own:
            once = [size if axis in kept else 1 for axis, size in enumerate(shape)]
            repeated = moves.reshape(token, once)
            for axis in (axis for axis in long_axes if axis not in kept):
                repeated = moves.take(repeated, [0] * shape[axis], axis)
            yield repeated


def place_lookups(planner: Planner) -> None:
    plan = planner.plan
    tables = [each for each in plan.unclaimed(plan.expected) if _is_usable(each) and _has_rows(each)]
    if not tables:
        return
    # A table that ACTUAL still looks up at run time needs all its rows, so it cannot be a part of one.
    left = [each for each in plan.unclaimed(plan.actual) if each.is_distinctive and not each.is_table]
    sizes = Counter(each.elements for each in left)
    corners_of = {}
    for target in (each for each in left if _is_usable(each) and each.uses):
        with plan.recording_errors(target):
            corners_of[target] = corners(target.stored)
    if not corners_of:
        return
    targets, numbers = list(corners_of), np.array(list(corners_of.values()))
    for table in tables:
        with plan.recording_errors(table):
            for target in (targets[at] for at in _may_come_from(table, numbers)):
                if plan.claims_on(target) or not _may_be_rows_of(table, target, sizes):
                    continue
                form = _looked_up(planner, table, target)
                if form:
                    planner.accept(form, target, "value")


def _may_be_rows_of(table: Weight, target: Weight, leftover_sizes: Counter[int]) -> bool:
    rest = table.elements - target.elements
    others = leftover_sizes[rest]
    if rest == target.elements:
        others -= 1  # The target itself.
    if others > 0:
        return False  # The table was rather cut in two, and the other part is faulty. That must not go unreported.
    # A kernel with fewer rows is a smaller vocabulary, which is a difference. Only relative positions may be a kernel.
    return not target.kernel_uses or "rel" in table.own_names[0]


def place_spread_buckets(planner: Planner) -> None:
    """A table with a column for each bucket became one with a column for each offset, which is read at run time."""
    plan = planner.plan
    tables = [each for each in plan.unclaimed(plan.expected) if _is_a_table_of_buckets(each)]
    if not tables:
        return
    left = [each for each in plan.unclaimed(plan.actual) if each.is_table and len(each.shape) == 2]
    for table, target in itertools.product(tables[:_MOST_TABLES], left):
        columns = buckets_by_offset(table, table.shape[1], target.shape[1])
        if columns is not None and not plan.claims_on(table) and not plan.claims_on(target):
            spread = moves.take(table.stored, columns.tolist(), 1)
            planner.offer(Form(spread, table, note="looked up ahead", may_drop=True, is_laid_out=True), target, "value")


def _is_a_table_of_buckets(weight: Weight) -> bool:
    return _is_usable(weight) and len(weight.shape) == 2 and not weight.uses and _is_relative(weight)


def _has_rows(weight: Weight) -> bool:
    return weight.is_table or (not weight.uses and len(weight.shape) == 3 and "bias_table" in weight.own_names[0])


def _is_usable(weight: Weight) -> bool:
    return weight.is_distinctive and weight.elements <= _LARGEST and weight.stored.dtype.is_real


def _may_come_from(table: Weight, numbers: Array) -> Array:
    """Which of the tensors with these corners have a first and a last element that the table has too."""
    known = np.sort(_finite(table.stored), axis=None)
    values, slack = numbers[:, :2], numbers[:, 2:] + corners(table.stored).first_slack
    return np.flatnonzero(
        (known.searchsorted(values - slack) < known.searchsorted(values + slack, "right")).all(axis=1)
    )


def _looked_up(planner: Planner, table: Weight, target: Weight) -> Form | None:
    if table.elements * (target.elements // min(rows.shape[1] for rows in _as_rows(table))) > _MOST_PRODUCTS:
        return None
    by_rows = sorted(_by_rows(table, target), key=lambda guess: not guess.is_usual)
    guesses = itertools.chain(_with_a_causal_mask(table, target), by_rows, _by_elements(table, target))
    for expr, is_usual in guesses:
        doubt = None if is_usual else _DOUBT
        form = Form(expr, table, note="looked up ahead", doubt=doubt, may_drop=True, is_laid_out=True)
        if planner.verifier.holds(form, target):
            return form
    return None


def _with_a_causal_mask(table: Weight, target: Weight) -> Iterator[_Guess]:
    """A decoder's bias of [heads, queries, keys], in which each key after its query is masked."""
    heads, length = table.shape[-1], target.shape[-1]
    if len(table.shape) != 2 or target.shape[-3:] != (heads, length, length) or math.prod(target.shape[:-3]) != 1:
        return
    rows = causal_buckets(table, length)
    if rows is None:
        return
    mask = float(target.stored.array().min())
    if mask > -LEAST_MASK:
        return
    rows = np.where(np.tri(length, dtype=bool), rows, table.shape[0])
    with_mask = moves.concat([table.stored, Number(mask, (1, heads))], 0)
    taken = moves.take(with_mask, rows.reshape(-1).tolist(), 0)
    yield _Guess(moves.reshape(moves.transpose(taken), target.shape), is_usual=True)


def _by_rows(table: Weight, target: Weight) -> Iterator[_Guess]:
    """A row may lie along any axis, which may hold a batch too."""
    shape = target.shape
    for rows in _as_rows(table):
        width = rows.shape[1]
        for axis in (axis for axis in reversed(range(len(shape))) if shape[axis] % width == 0):
            outer, inner = math.prod(shape[:axis]) * shape[axis] // width, math.prod(shape[axis + 1 :])
            wanted = moves.transpose(moves.reshape(target.stored, (outer, width, inner)), (0, 2, 1))
            indices = _nearest_rows(rows, moves.reshape(wanted, (-1, width)))
            taken = moves.take(rows, indices, 0)
            if inner > 1:
                taken = moves.transpose(moves.reshape(taken, wanted.shape), (0, 2, 1))
            # An attention's bias has its heads before the queries and keys. Any other row lies along the last axis.
            is_upright = (shape[axis] == width) if inner == 1 else _is_relative(table)
            yield _Guess(moves.reshape(taken, shape), is_upright and are_usual(table, rows.shape[0], indices))


def _is_relative(table: Weight) -> bool:
    return "rel" in table.own_names[0] or "attention_bias" in table.own_names[0]


def _as_rows(table: Weight) -> Iterator[Expr]:
    """A table of attention biases may have its heads first."""
    yield moves.reshape(table.stored, (-1, table.shape[-1]))
    if _is_relative(table):
        yield moves.transpose(moves.reshape(table.stored, (table.shape[0], -1)))


def _by_elements(table: Weight, target: Weight) -> Iterator[_Guess]:
    """Rounded values would fit by chance, so this is only for exact ones. A decoder's mask may have been added."""
    if not table.stored.dtype == target.stored.dtype == "float32" or is_uniform(target.stored):
        return
    if names.names_a_learned_input(table.own_names[0]):
        return  # A model needs each of its columns.
    source = moves.reshape(table.stored, (-1,))
    wanted = target.stored.array().reshape(-1)
    if wanted.min() <= -MASKING and wanted.max() > -MASKING:
        source = moves.concat([source, moves.reshape(Number(float(wanted.min())), (1,))], 0)
    known = source.array()
    order = np.argsort(known, kind="stable")
    indices = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
    if (known[indices] == wanted).all():
        yield _Guess(moves.reshape(moves.take(source, indices.tolist(), 0), target.shape), is_usual=False)


def _nearest_rows(table: Expr, wanted: Expr) -> list[int]:
    """For each wanted row w, the row k with the least |k - w|^2, which is also that with the least |k|^2 - 2 k.w."""
    known, rows = _finite(table), _finite(wanted)
    squares = np.einsum("ij,ij->i", known, known)
    nearest = []
    step = max(1, _LARGEST // len(known))
    for start in range(0, len(rows), step):
        nearest += (squares - 2 * rows[start : start + step] @ known.T).argmin(axis=1).tolist()
    return nearest


def _finite(expr: Expr) -> Array:
    values: Array = np.nan_to_num(expr.array().astype(np.float64), posinf=0, neginf=0).clip(-1e100, 1e100)
    return values
