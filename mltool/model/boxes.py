"""Rectangular parts of a tensor, and reading them from storage that only knows ranges."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from mltool.lazy import Array, np
from mltool.model.storage import Storage

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[range, ...]

_WINDOW = 1 << 20
_ELEMENTS_WORTH_A_READ = 2048  # Skipping fewer than this costs more than reading them.


def whole(shape: Shape) -> Box:
    return tuple(range(size) for size in shape)


def shape_of(box: Box) -> Shape:
    return tuple(map(len, box))


def strides_of(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def coordinates_of(index: int, shape: Shape) -> Shape:
    return tuple(index // stride % size for stride, size in zip(strides_of(shape), shape, strict=True))


def positions_in(box: Sequence[range], strides: Sequence[int]) -> Array:
    """The flat position of each element of the box, in the box's shape."""
    positions = np.zeros((), np.int64)
    for extent, stride in zip(box, strides, strict=True):
        positions = positions[..., None] + np.arange(extent.start, extent.stop, extent.step) * stride
    return positions


def boxes_between(shape: Shape, start: int, stop: int) -> Iterator[Box]:
    """The few boxes that hold the elements [start, stop), in order."""
    if not shape:
        yield from [()][start:stop]
        return
    strides = strides_of(shape)
    while start < stop:
        axis = next(axis for axis, stride in enumerate(strides) if start % stride == 0 and start + stride <= stop)
        corner = coordinates_of(start, shape)
        count = min((stop - start) // strides[axis], shape[axis] - corner[axis])
        leading = (range(index, index + 1) for index in corner[:axis])
        yield (*leading, range(corner[axis], corner[axis] + count), *whole(shape[axis + 1 :]))
        start += count * strides[axis]


def tiles(shape: Shape, tile: Shape) -> Iterator[Box]:
    """Boxes of at most the shape `tile` that cover `shape`, in row-major order."""
    cuts = [
        [range(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, tile, strict=True)
    ]
    return itertools.product(*cuts)


def slab_shape(shape: Shape, elements: int) -> Shape:
    """The largest box of at most `elements` whose elements lie side by side."""
    sizes = []
    for size in reversed(shape):
        sizes.append(max(1, min(size, elements)))
        elements //= max(1, size)
    return tuple(reversed(sizes))


def read_box(storage: Storage, shape: Shape, box: Box) -> Array:
    """The elements of `box`, in its shape, from a storage that holds a tensor of `shape`."""
    if not all(box):
        return storage.read(0, 0).reshape(shape_of(box))
    backwards = tuple(axis for axis, extent in enumerate(box) if extent.step < 0)
    if backwards:
        forwards = tuple(extent[::-1] if extent.step < 0 else extent for extent in box)
        return np.flip(read_box(storage, shape, forwards), backwards)
    strides = strides_of(shape)
    first = sum(extent.start * stride for extent, stride in zip(box, strides, strict=True))
    outer, length = len(box), 1
    while outer and length == strides[outer - 1] and (box[outer - 1].step == 1 or len(box[outer - 1]) == 1):
        outer -= 1
        length *= len(box[outer])
    if length == math.prod(shape_of(box)):
        return storage.read(first, first + length).reshape(shape_of(box))
    starts = positions_in(box[:outer], strides[:outer]).reshape(-1)
    return read_runs(storage, starts + (first - starts[0]), length).reshape(shape_of(box))


def read_runs(storage: Storage, starts: Array, length: int) -> Array:
    """A row of `length` elements for each of the ascending `starts`. Runs that lie close are read as one."""
    runs = np.empty((len(starts), length), storage.read(0, 0).dtype)
    cuts = [0, *(np.flatnonzero(np.diff(starts // _WINDOW)) + 1).tolist(), len(starts)]
    for low, high in itertools.pairwise(cuts):
        first, last = int(starts[low]), int(starts[high - 1])
        if high - low > 1 and last - first <= (high - low) * (length + _ELEMENTS_WORTH_A_READ):
            windows = np.lib.stride_tricks.sliding_window_view(storage.read(first, last + length), length)
            runs[low:high] = windows[starts[low:high] - first]
        else:
            for row, start in enumerate(starts[low:high].tolist(), low):
                runs[row] = storage.read(start, start + length)
    return runs
