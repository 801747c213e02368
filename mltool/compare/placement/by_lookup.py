"""Rows of a table that were looked up ahead, and a token that was repeated for a batch, when an export has fixed sizes.

The positions of a sequence are known. Of any other rows only the values say which they are, and that is a doubt.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from mltool.compare.claims import Form
from mltool.compare.elements.ranges import is_uniform
from mltool.compare.elements.rounding import MASKING
from mltool.compare.placement.corners import corners
from mltool.compare.planner import Planner
from mltool.formulas import moves
from mltool.formulas.expr import Expr, Number
from mltool.lazy import Array, np
from mltool.weights.inventory import Weight

_LARGEST = 1 << 22  # Of a table and of what was taken from it, which are both read whole.
_MOST_PRODUCTS = 1 << 34
# By `model_type` in config.json: the row of the first position, where that is not row 0.
_FIRST_POSITION = dict.fromkeys(
    ("bart", "mbart", "plbart", "biogpt", "opt", "trocr", "roberta", "xlm-roberta", "mpnet"), 2
)
_DOUBT = "only its values say which rows of the table were looked up"


def place_repeats(planner: Planner) -> None:
    plan = planner.plan
    tokens = [each for each in plan.unclaimed(plan.expected) if each.is_distinctive and each.shape[0] == 1]
    targets = defaultdict(list)
    for target in (
        each for each in plan.unclaimed(plan.actual) if tokens and each.is_distinctive and not each.kernel_uses
    ):
        targets[target.shape[1:]].append(target)
    for token in tokens:
        for target in targets[token.shape[1:]]:
            if 1 < target.shape[0] <= _LARGEST and not plan.claims_on(target):
                repeated = moves.take(token.stored, [0] * target.shape[0], 0)
                planner.offer(Form(repeated, token, note="repeated for a batch"), target, "value")


def place_lookups(planner: Planner) -> None:
    plan = planner.plan
    tables = [each for each in plan.unclaimed(plan.expected) if _is_usable(each) and each.is_table]
    # One that is still looked up at run time needs all its rows.
    left = [each for each in plan.unclaimed(plan.actual) if tables and each.is_distinctive and not each.is_table]
    sizes, ends = Counter(each.elements for each in left), {}
    for target in (each for each in left if _is_usable(each) and each.uses):
        with plan.reading(target):
            ends[target] = corners(target.stored)
    targets, numbers = list(ends), np.array(list(ends.values()))
    for table in tables if targets else ():
        with plan.reading(table):
            for target in (targets[at] for at in _may_come_from(table, numbers)):
                rest = table.elements - target.elements
                # Another leftover of the size of the rest is that rest, gone wrong.
                is_free = not plan.claims_on(target) and sizes[rest] <= (rest == target.elements)
                # Relative positions may be multiplied with. An output layer with fewer rows is a smaller vocabulary.
                suits = not target.kernel_uses or "rel" in table.own_names[0]
                if is_free and suits and (form := _looked_up(planner, table, target)):
                    planner.accept(form, target, "value")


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
    if table.elements * (target.elements // table.shape[-1]) > _MOST_PRODUCTS:
        return None
    guesses = itertools.chain(_by_rows(table, target), _by_elements(table, target))
    for expr, is_usual in guesses:
        form = Form(expr, table, note="looked up ahead", doubt=None if is_usual else _DOUBT, may_drop=True)
        if planner.verifier.holds(form, target):
            return form
    return None


def _by_rows(table: Weight, target: Weight) -> Iterator[tuple[Expr, bool]]:
    """A row may lie along any axis, which may hold a batch too."""
    width, shape = table.shape[-1], target.shape
    rows = moves.reshape(table.stored, (-1, width))
    for axis in (axis for axis in reversed(range(len(shape))) if shape[axis] % width == 0):
        outer, inner = math.prod(shape[:axis]) * shape[axis] // width, math.prod(shape[axis + 1 :])
        wanted = moves.transpose(moves.reshape(target.stored, (outer, width, inner)), (0, 2, 1))
        indices = _nearest_rows(rows, moves.reshape(wanted, (-1, width)))
        taken = moves.take(rows, indices, 0)
        if inner > 1:
            taken = moves.transpose(moves.reshape(taken, wanted.shape), (0, 2, 1))
        yield moves.reshape(taken, shape), inner == 1 and _are_usual(table, indices)


def _by_elements(table: Weight, target: Weight) -> Iterator[tuple[Expr, bool]]:
    """Rounded values would fit by chance, so this is only for exact ones. A decoder's mask may have been added."""
    if not table.stored.dtype == target.stored.dtype == "float32" or is_uniform(target.stored):
        return
    source, wanted = moves.reshape(table.stored, (-1,)), target.stored.array().reshape(-1)
    if wanted.min() <= -MASKING and wanted.max() > -MASKING:
        source = moves.concat([source, moves.reshape(Number(float(wanted.min())), (1,))], 0)
    known = source.array()
    order = np.argsort(known, kind="stable")
    indices = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
    if (known[indices] == wanted).all():
        yield moves.reshape(moves.take(source, indices.tolist(), 0), target.shape), False


def _are_usual(table: Weight, indices: list[int]) -> bool:
    """The positions from the first on, for each example of a batch; or the first type of token throughout."""
    name = table.own_names[0].lower()
    if "token_type" in name:
        return not any(indices)
    first = max((_FIRST_POSITION.get(str(each), 0) for each in table.inventory.settings_named("model_type")), default=0)
    run = list(range(first, max(indices) + 1))
    is_absolute = ("pos" in name or "wpe" in name) and "rel" not in name
    return is_absolute and len(run) > 1 and indices == run * (len(indices) // len(run))


def _nearest_rows(table: Expr, wanted: Expr) -> list[int]:
    known, rows = (_finite(each) for each in (table, wanted))
    squares, nearest = np.einsum("ij,ij->i", known, known), []
    step = max(1, _LARGEST // len(known))
    for start in range(0, len(rows), step):
        nearest += (squares - 2 * rows[start : start + step] @ known.T).argmin(axis=1).tolist()
    return nearest


def _finite(expr: Expr) -> Array:
    values: Array = np.nan_to_num(expr.array().astype(np.float64), posinf=0, neginf=0).clip(-1e100, 1e100)
    return values
