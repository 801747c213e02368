"""Rectangular parts of a tensor, and reading them from storage that only knows ranges."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from mltool.arrays.storage import Storage
from mltool.support.lazy import Array, np

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[range, ...]

_WINDOW = 1 << 20  # In elements. Only runs that start within one such window are read together.
_MOST_RUNS = 1 << 18  # Their starts are listed, at eight bytes each.
ELEMENTS_WORTH_A_READ = 2048  # Skipping fewer than this costs more than reading them.


def whole(shape: Shape) -> Box:
    return tuple(range(size) for size in shape)


def shape_of(box: Box) -> Shape:
    return tuple(map(len, box))


def slices_of(box: Box) -> tuple[slice, ...]:
    """The index that takes a box of step 1 out of an array."""
    return tuple(slice(extent.start, extent.stop) for extent in box)


def strides_of(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Strides(NamedTuple):
    """Where the elements of a tensor lie in a storage: each at `offset` plus its coordinates times `strides`."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def row_major(cls, shape: Shape) -> Strides:
        return cls(shape, strides_of(shape))

    @property
    def lowest(self) -> int:
        """The position of the element that comes first in the storage."""
        reaches = (stride * (size - 1) for size, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + sum(reach for reach in reaches if reach < 0)

    def of_box(self, box: Box) -> Strides:
        axes = list(zip(box, self.strides, strict=True))
        offset = self.offset + sum(extent.start * stride for extent, stride in axes)
        return Strides(shape_of(box), tuple(extent.step * stride for extent, stride in axes), offset)

    def transposed(self, order: Sequence[int]) -> Strides:
        shape = tuple(self.shape[axis] for axis in order)
        return Strides(shape, tuple(self.strides[axis] for axis in order), self.offset)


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
        if start == 0 and stop > 0:
            yield ()  # The box of a scalar.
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
    if storage.transposition and storage.transposition.shape == shape:
        stored, stored_shape, axes = storage.transposition
        values = read_box(stored, stored_shape, tuple(box[axis] for axis in axes))
        return values.transpose(storage.transposition.order)
    return read_strided(storage, Strides.row_major(shape).of_box(box))


def read_strided(storage: Storage, where: Strides) -> Array:
    """The elements that lie `where`, in its shape. The storage is read forwards, whatever the order of the axes."""
    if 0 in where.shape:
        return storage.read(0, 0).reshape(where.shape)
    axes = range(len(where.shape))
    # Along an axis of stride 0 one element repeats, so it is read once.
    sizes = [size if stride else 1 for size, stride in zip(where.shape, where.strides, strict=True)]
    order = sorted(axes, key=lambda axis: -abs(where.strides[axis]))
    values = _read_descending(
        storage, where.lowest, [sizes[axis] for axis in order], [abs(where.strides[axis]) for axis in order]
    )
    values = values.transpose([order.index(axis) for axis in axes])
    backwards = tuple(axis for axis in axes if where.strides[axis] < 0)
    if backwards:
        values = np.flip(values, backwards)
    if values.shape == where.shape:
        return values
    return np.broadcast_to(values, where.shape)


def _read_descending(storage: Storage, first: int, sizes: list[int], strides: list[int]) -> Array:
    """The strides descend, so the last axes may form runs of elements that lie side by side."""
    outer = len(sizes)  # The number of axes before those of a run.
    length = 1
    while outer and (strides[outer - 1] == length or sizes[outer - 1] == 1):
        outer -= 1
        length *= sizes[outer]
    if not outer:
        return storage.read(first, first + length).reshape(sizes)
    if math.prod(sizes[:outer]) > _MOST_RUNS:
        values = np.empty(sizes, storage.read(0, 0).dtype)
        for part in tiles(tuple(sizes[:outer]), slab_shape(tuple(sizes[:outer]), _MOST_RUNS)):
            corner = first + sum(extent.start * stride for extent, stride in zip(part, strides, strict=False))
            values[slices_of(part)] = _read_descending(storage, corner, [*shape_of(part), *sizes[outer:]], strides)
        return values
    starts = first + positions_in(whole(tuple(sizes[:outer])), strides[:outer]).reshape(-1)
    if (np.diff(starts) >= 0).all():
        return read_runs(storage, starts, length).reshape(sizes)
    ascending, places = np.unique(starts, return_inverse=True)  # The axes overlap, as those of a sliding window do.
    runs: Array = read_runs(storage, ascending, length)[places]
    return runs.reshape(sizes)


def read_runs(storage: Storage, starts: Array, length: int) -> Array:
    """A row of `length` elements for each of the ascending `starts`. Runs that lie close are read as one."""
    runs = np.empty((len(starts), length), storage.read(0, 0).dtype)
    window = min(_WINDOW, storage.most_at_once(0))
    cuts = [0, *(np.flatnonzero(np.diff(starts // window)) + 1).tolist(), len(starts)]
    for low, high in itertools.pairwise(cuts):
        first, last = int(starts[low]), int(starts[high - 1])
        if high - low > 1 and last - first <= (high - low) * (length + ELEMENTS_WORTH_A_READ):
            span = storage.read(first, last + length)
            if span.itemsize == 1:
                span = span.view(np.uint8)  # numpy cannot make windows on float8_e5m2.
            windows = np.lib.stride_tricks.sliding_window_view(span, length)
            runs.view(span.dtype)[low:high] = windows[starts[low:high] - first]
        else:
            for row, start in enumerate(starts[low:high].tolist(), low):
                runs[row] = storage.read(start, start + length)
    return runs
