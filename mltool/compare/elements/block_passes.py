"""One pass over a tensor in a block type and its source. Rows that are clearly sound take a fast path."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator

from mltool.arrays import dtypes, streaming
from mltool.arrays.boxes import boxes_between
from mltool.arrays.streaming import ElementSpan
from mltool.arrays.tensor import Tensor
from mltool.arrays.widening import widened
from mltool.compare.elements.block_errors import Blocked
from mltool.compare.elements.buffers import cuts, for_each_span, shared_span
from mltool.compare.elements.measures import Measures
from mltool.compare.elements.pieces import TILE, Piece, flat_tensor, piece_at, visit
from mltool.compare.elements.rounding import Rounding
from mltool.compare.elements.sums import IN_CACHE
from mltool.support.lazy import Array, np


def measures_in_blocks(rounding: Rounding, blocks: Blocked, judge: Callable[[Piece], Measures]) -> Iterator[Measures]:
    """`judge` is the general path, for pieces of whole rows."""
    sides = [rounding.expected, rounding.actual]

    def of_piece(piece: Piece) -> Measures:
        return _if_sound(piece, blocks) or judge(piece)

    stored = _stored_rows(rounding, blocks)
    if stored is None:
        return visit(sides, of_piece, rows_along=blocks.axis)
    expected, actual = stored
    bits = expected.as_bits()
    shape = rounding.expected.shape
    length = shape[-1]

    def read_expected(start: int, stop: int) -> Array:
        """An array that may be overwritten."""
        values = bits.read(start, stop)
        if expected.dtype is dtypes.FLOAT32:
            return values.copy()
        return widened(values, expected.dtype)

    def of_span(span: ElementSpan) -> Measures:
        """Stored rows are read a part at a time, which spares making pieces unless something is wrong."""
        parts = ((read_expected(*part), actual.read(*part)) for part in cuts(span, IN_CACHE))
        if measures := blocks.measures_if_sound(parts, length):
            return measures
        rows = cuts(span, max(1, streaming.CHUNK // length) * length)
        boxes = (box for part in rows for box in boxes_between(shape, *part))
        pieces = (piece_at(sides, box) for box in boxes)
        return functools.reduce(operator.add, map(of_piece, pieces))

    whole_rows = max(1, shared_span(expected, actual) // length) * length
    return iter(for_each_span(expected, actual, of_span, whole_rows).values())


def _stored_rows(rounding: Rounding, blocks: Blocked) -> tuple[Tensor, Tensor] | None:
    """Both sides, if they lie in the same order and suit the fast path."""
    expected, actual = flat_tensor(rounding.expected), flat_tensor(rounding.actual)
    shape = rounding.expected.shape
    if not expected or not actual or not blocks.has_a_fast_path(shape) or shape[-1] > TILE:
        return None
    if not expected.dtype.fits_float32 or expected.repeats_from() is not None:
        return None
    return expected, actual


def _if_sound(piece: Piece, blocks: Blocked) -> Measures | None:
    expected, actual = (side.values for side in piece.sides)
    if not blocks.has_a_fast_path(expected.shape) or not expected.dtype == actual.dtype == np.float32:
        return None
    e, a = expected.reshape(-1), actual.reshape(-1)
    parts = ((e[start:stop].copy(), a[start:stop]) for start, stop in cuts(ElementSpan(0, len(e)), IN_CACHE))
    return blocks.measures_if_sound(parts, expected.shape[-1])
