"""Walking through formulas of one shape side by side, in pieces that fit the cache."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from mltool.arrays import streaming
from mltool.arrays.boxes import (
    Box,
    Shape,
    coordinates_of,
    positions_in,
    shape_of,
    slab_shape,
    slices_of,
    strides_of,
    tiles,
)
from mltool.arrays.dtypes import DType
from mltool.arrays.streaming import ElementSpan
from mltool.arrays.tensor import Tensor
from mltool.arrays.widening import widened
from mltool.formulas.expr import Expr, Numbers, Stored
from mltool.formulas.moves import Reshaped, Transposed
from mltool.support import progress
from mltool.support.lazy import Array, np

TILE = 1 << 20

Result = TypeVar("Result")


class Piece(NamedTuple):
    """The numbers of each side in one box. A piece of one element may stand for `repeat` equal ones."""

    sides: Sequence[Numbers]
    shape: Shape  # Of the whole, which may have been flattened.
    box: Box
    repeat: int = 1

    def positions(self) -> Array:
        """Where each element lies in the flattened whole."""
        return positions_in(self.box, strides_of(self.shape)).reshape(-1)

    def position_of(self, index: int) -> int:
        axes = zip(self.box, coordinates_of(index, shape_of(self.box)), strides_of(self.shape), strict=True)
        return sum(extent[at] * stride for extent, at, stride in axes)


def flat_tensor(expr: Expr) -> Tensor | None:
    """The stored tensor whose elements are the formula's, in the same order."""
    if isinstance(expr, Stored):
        if expr.quantization or expr.is_computed:
            return None
        if expr.tensor.is_scattered and expr.dtype.bits:
            return None  # Tiles suit it better than ranges do.
        return expr.tensor
    if isinstance(expr, Reshaped):
        return flat_tensor(expr.inner)
    if isinstance(expr, Transposed) and (inner := flat_tensor(expr.inner)) and inner.repeats_from() == 0:
        return inner  # One value looks the same in any layout.
    return None


def visit(
    sides: Sequence[Expr], work: Callable[[Piece], Result], *, as_stored: bool = False, rows_along: int | None = None
) -> Iterator[Result]:
    """Apply `work` to every piece, on all cores.

    With `as_stored`, flat tensors are not widened, and a float that numpy lacks comes as its bits.
    With `rows_along`, each piece has whole rows along that axis, unless a row is longer than `TILE`.
    """
    listener = progress.listener()
    elements = sides[0].elements
    size = sum(leaf.tensor.storage.stored_bytes for leaf in set(sides[0].leaves()))

    def guarded(piece: Piece) -> Result:
        listener.advance(size * piece.sides[0].values.size * piece.repeat // (elements or 1))
        with np.errstate(all="ignore"):
            return work(piece)

    tensors = [leaf.tensor for side in sides for leaf in side.leaves()]
    for tensor in tensors:
        tensor.begin_pass()
    if rows_along is not None:
        _require_expandable(tensors, elements)
        return streaming.in_parallel(lambda box: guarded(piece_at(sides, box)), _in_rows(sides[0].shape, rows_along))
    flat = list(filter(None, map(flat_tensor, sides)))
    if len(flat) == len(sides):
        return _in_spans(flat, guarded, as_stored)
    if not elements:
        return map(guarded, [Piece([Numbers(np.empty(0))] * len(sides), (0,), (range(0),))])
    _require_expandable(tensors, elements)
    return _in_tiles(sides, guarded)


def _in_rows(shape: Shape, axis: int) -> Iterator[Box]:
    length = min(shape[axis], TILE)
    others = slab_shape((*shape[:axis], 1, *shape[axis + 1 :]), max(1, streaming.CHUNK // length))
    return tiles(shape, (*others[:axis], length, *others[axis + 1 :]))


def _require_expandable(tensors: Sequence[Tensor], elements: int) -> None:
    if tensors:
        max(tensors, key=lambda tensor: tensor.storage.stored_bytes).require_expandable(elements)


def _in_spans(tensors: Sequence[Tensor], work: Callable[[Piece], Result], as_stored: bool) -> Iterator[Result]:
    elements = tensors[0].elements
    varied = max(_varied_elements(tensor, elements) for tensor in tensors)
    if varied > streaming.CHUNK:
        _require_expandable(tensors, min(varied, elements))

    sides = [(tensor.as_bits(), tensor.dtype) for tensor in tensors]

    def numbers(bits: Tensor, dtype: DType, span: ElementSpan) -> Numbers:
        values = bits.read(span.start, span.stop)
        if as_stored:
            return Numbers(values)
        return Numbers(widened(values, dtype))

    def read(span: ElementSpan) -> Result:
        box = (range(span.start, span.stop),)
        return work(Piece([numbers(*side, span) for side in sides], (elements,), box, span.repeat))

    return streaming.in_parallel(read, streaming.spans(elements, varied, *(each.most_at_once for each in tensors)))


def _varied_elements(tensor: Tensor, elements: int) -> int:
    """How many of the elements come before the tail that repeats one value."""
    start = tensor.repeats_from()
    if start is None:
        return elements
    return start


def piece_at(sides: Sequence[Expr], box: Box) -> Piece:
    with np.errstate(all="ignore"):
        return Piece([side.numbers(box) for side in sides], sides[0].shape, box)


def _in_tiles(sides: Sequence[Expr], work: Callable[[Piece], Result]) -> Iterator[Result]:
    """Large tiles keep the reads long on both sides. Small ones within them keep the transposing in the cache."""
    shape = sides[0].shape
    orders = {_axes_by_stride(side) for side in sides}
    if orders == {tuple(range(len(shape)))}:
        slabs = tiles(shape, slab_shape(shape, streaming.CHUNK))
        yield from streaming.in_parallel(lambda box: work(piece_at(sides, box)), slabs)
        return
    inner = balanced_tile(shape, sorted(orders), streaming.CHUNK // 4)

    def visit_tile(tile: Box) -> list[Result]:
        large = piece_at(sides, tile)
        return [work(_cut(large, box)) for box in tiles(shape_of(tile), inner)]

    for results in streaming.in_parallel(visit_tile, tiles(shape, balanced_tile(shape, sorted(orders), TILE))):
        yield from results


def _axes_by_stride(side: Expr) -> Shape:
    return tuple(sorted(range(len(side.shape)), key=lambda axis: axis == side.fastest_axis))


def _cut(piece: Piece, inner: Box) -> Piece:
    slices = slices_of(inner)
    box = tuple(outer[cut] for outer, cut in zip(piece.box, slices, strict=True))
    return Piece([side.moved(lambda array: array[slices]) for side in piece.sides], piece.shape, box)


def balanced_tile(shape: Shape, orders: Sequence[Shape], elements: int) -> Shape:
    """A tile of at most `elements` that grows in turn along the last open axis of each order."""
    tile = [1] * len(shape)
    grew = True
    while grew:
        grew = False
        for axes in orders:
            axis = next((axis for axis in reversed(axes) if tile[axis] < shape[axis]), None)
            if axis is None:
                continue
            longer = min(2 * tile[axis], shape[axis])
            if math.prod(tile) // tile[axis] * longer <= elements:
                tile[axis] = longer
                grew = True
    return tuple(tile)
