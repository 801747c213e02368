"""Guessing the order in which one tensor has the rows of another. The guess must then be tested."""

from __future__ import annotations

from mltool.arrays import streaming
from mltool.arrays.boxes import whole
from mltool.formulas.expr import Expr
from mltool.support.lazy import Array, np

_MOST_ROWS = 1 << 20
_MOST_ROWS_TO_SEARCH = 8192  # Where rounding hides which is which, each row is held against all.
_SKETCH = 16  # So many elements stand for a row.


def likely_order(expected: Expr, actual: Expr, axis: int) -> list[int] | None:
    """For each position of `actual` along the axis, the one of `expected` that it seems to hold."""
    count = expected.shape[axis]
    if count > _MOST_ROWS:
        return None
    before, after = (_sketch(side, axis) for side in (expected, actual))
    ranks = [np.lexsort(each.T) for each in (before, after)]
    order = np.empty(count, np.int64)
    order[ranks[1]] = ranks[0]
    if before.shape[1] > 1 and not np.array_equal(before[order], after):
        if count > _MOST_ROWS_TO_SEARCH:
            return None
        # The nearest row b to a row a has the least |b|^2 - 2 a.b, since |a|^2 is the same for every b.
        squares = (before**2).sum(axis=1)
        step = max(1, streaming.CHUNK // count)
        parts = (after[start : start + step] for start in range(0, count, step))
        order = np.concatenate([(squares - 2 * part @ before.T).argmin(axis=1) for part in parts])
    found: list[int] = order.tolist()
    if len(set(found)) != count or found == sorted(found):
        return None  # It is no permutation, or it moves nothing.
    return found


def _sketch(expr: Expr, axis: int) -> Array:
    """The first few elements of each row."""
    box = list(whole(expr.shape))
    wanted = _SKETCH
    for other in reversed(range(len(box))):
        if other != axis:
            box[other] = box[other][:wanted]
            wanted //= len(box[other])
    step = max(1, streaming.CHUNK // (expr.elements // expr.shape[axis]))
    rows = []
    for start in range(0, expr.shape[axis], step):
        box[axis] = range(start, min(start + step, expr.shape[axis]))
        with np.errstate(all="ignore"):
            values = np.moveaxis(expr.numbers(tuple(box)).values, axis, 0)
            rows.append(values.reshape(len(box[axis]), -1).astype(np.float64))
    return np.concatenate(rows)
