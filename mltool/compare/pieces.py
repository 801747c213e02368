"""Walking through two tensors side by side, in pieces that fit the cache."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from mltool import progress
from mltool.arrays import streaming
from mltool.arrays.boxes import Box, Shape, positions_in, shape_of, slab_shape, strides_of, tiles
from mltool.arrays.streaming import Span
from mltool.arrays.tensor import Tensor
from mltool.compare.layouts import Layout
from mltool.lazy import Array, np

TILE = 1 << 22

Result = TypeVar("Result")


class Part(NamedTuple):
    """The stored values of a box, with the shape that their tensor is taken to have."""

    values: Array
    view: Shape
    box: Box


class Piece(NamedTuple):
    expected: Part
    actual: Part
    order: Shape  # Transposing the expected part by this lines it up with the actual one.
    repeat: int = 1

    def positions(self) -> Array:
        """Where in the expected tensor each element of the actual part belongs."""
        return positions_in(self.expected.box, strides_of(self.expected.view)).transpose(self.order).reshape(-1)

    def first_of(self, mask: Array) -> tuple[int, int]:
        """The first marked element in the expected tensor's order: its index in the piece, and its position there."""
        _, view, box = self.expected
        if len(view) == 1:
            index = int(mask.argmax())
            return index, box[0].start + index
        in_expected_order = mask.reshape(shape_of(self.actual.box)).transpose(np.argsort(self.order))
        local = np.unravel_index(int(in_expected_order.argmax()), shape_of(box))
        index = int(np.ravel_multi_index([local[axis] for axis in self.order], shape_of(self.actual.box)))
        return index, sum(part[at] * stride for part, at, stride in zip(box, local, strides_of(view), strict=True))


def visit(
    expected: Tensor, actual: Tensor, layout: Layout, work: Callable[[Piece], Result], *, needs_axes: bool
) -> Iterator[Result]:
    """Apply `work` to every piece, on all cores. Unless it `needs_axes`, pieces are flat wherever they can be."""
    listener = progress.listener()

    def guarded(piece: Piece) -> Result:
        expected.report_progress(Span(0, piece.actual.values.size, piece.repeat), listener)
        with np.errstate(all="ignore"):
            return work(piece)

    expected.verify()
    actual.verify()
    repeats = expected.repeats_from(), actual.repeats_from()
    is_flat = layout.keeps_order or 0 in repeats[1:]  # One value looks the same in any layout.
    if (is_flat and not needs_axes) or expected.elements < 2:
        return _in_spans(expected, actual, repeats, guarded)
    _require_expandable(expected, actual, expected.elements)
    return (_in_slabs if layout.keeps_order else _in_tiles)(expected, actual, layout, guarded)


def _require_expandable(expected: Tensor, actual: Tensor, elements: int) -> None:
    max(expected, actual, key=lambda tensor: tensor.storage.stored_bytes).require_expandable(elements)


def _in_spans(
    expected: Tensor, actual: Tensor, repeats: tuple[int | None, int | None], work: Callable[[Piece], Result]
) -> Iterator[Result]:
    view = (expected.elements,)
    varied = expected.elements if repeats[0] is None or repeats[1] is None else max(repeats[0], repeats[1])
    if varied > streaming.CHUNK:
        _require_expandable(expected, actual, min(varied, expected.elements))

    def read(span: Span) -> Result:
        start, stop, repeat = span
        box = (range(start, stop),)
        return work(
            Piece(Part(expected.read(start, stop), view, box), Part(actual.read(start, stop), view, box), (0,), repeat)
        )

    return streaming.in_parallel(read, streaming.spans(expected.elements, varied))


def _in_slabs(expected: Tensor, actual: Tensor, layout: Layout, work: Callable[[Piece], Result]) -> Iterator[Result]:
    view, order, _ = layout.views

    def read(box: Box) -> Result:
        return work(
            Piece(Part(expected.read_box(view, box), view, box), Part(actual.read_box(view, box), view, box), order)
        )

    return streaming.in_parallel(read, tiles(view, slab_shape(view, streaming.CHUNK)))


def _in_tiles(expected: Tensor, actual: Tensor, layout: Layout, work: Callable[[Piece], Result]) -> Iterator[Result]:
    """Large tiles keep the reads long on both sides. Small ones within them keep the transposing in the cache."""
    expected_view, order, actual_view = layout.views

    def transposed(box: Box) -> Box:
        return tuple(box[axis] for axis in order)

    def visit_tile(tile: Box) -> Iterator[Result]:
        reads = [(expected, expected_view, tile), (actual, actual_view, transposed(tile))]
        each = streaming.in_parallel if expected.elements > streaming.CHUNK else map
        left, right = each(lambda read: Part(read[0].read_box(*read[1:]), *read[1:]), reads)
        inner = tiles(shape_of(tile), _balanced(shape_of(tile), order, streaming.CHUNK))
        return streaming.in_parallel(
            lambda box: work(Piece(_cut(left, box), _cut(right, transposed(box)), order)), inner
        )

    for tile in tiles(expected_view, _balanced(expected_view, order, TILE)):
        yield from visit_tile(tile)


def _cut(part: Part, inner: Box) -> Part:
    slices = tuple(slice(extent.start, extent.stop) for extent in inner)
    return Part(part.values[slices], part.view, tuple(outer[cut] for outer, cut in zip(part.box, slices, strict=True)))


def _balanced(shape: Shape, order: Shape, elements: int) -> Shape:
    """A tile of at most `elements` that grows in turn along the innermost open axis of either side."""
    tile = [1] * len(shape)
    grew = True
    while grew:
        grew = False
        for axes in (range(len(shape)), order):
            axis = next((axis for axis in reversed(axes) if tile[axis] < shape[axis]), None)
            if axis is not None and math.prod(tile) // tile[axis] * min(2 * tile[axis], shape[axis]) <= elements:
                tile[axis], grew = min(2 * tile[axis], shape[axis]), True
    return tuple(tile)
