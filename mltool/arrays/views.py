"""Storages that show other storages in another arrangement."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence

from mltool.arrays.boxes import (
    Box,
    Shape,
    Strides,
    boxes_between,
    read_box,
    read_strided,
    shape_of,
    slices_of,
    strides_of,
)
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Storage, Transposition
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.files.sources import Extent
from mltool.support.lazy import Array, np


class BoxView(Storage):
    """Storage that is easier to read by boxes than by ranges."""

    def __init__(self, shape: Shape, *parts: Storage) -> None:
        self._shape = shape
        self.parts = parts
        self.stored_bytes = sum(part.stored_bytes for part in parts)
        self.fault = next((part.fault for part in parts if part.fault), None)

    @abstractmethod
    def box(self, box: Box) -> Array: ...

    def read(self, start: int, stop: int) -> Array:
        boxes = [self.box(box).reshape(-1) for box in boxes_between(self._shape, start, stop)]
        if not boxes:
            return self.nothing()
        if len(boxes) == 1:
            return boxes[0]
        return np.concatenate(boxes)

    def most_at_once(self, start: int) -> int:
        return min((part.most_at_once(0) for part in self.parts), default=super().most_at_once(start))

    def nothing(self) -> Array:
        """An empty array of the dtype that reads give."""
        return self.parts[0].read(0, 0)

    def verify(self) -> None:
        for part in self.parts:
            part.verify()


class Strided(BoxView):
    """Some or all elements of another storage, in another order: a slice, a transpose, or Fortran's order."""

    def __init__(self, inner: Storage, where: Strides, *, is_whole: bool) -> None:
        super().__init__(where.shape, inner)
        self._where = where
        self._is_whole = is_whole
        self.transposition = _transposition(inner, where)

    def box(self, box: Box) -> Array:
        return read_strided(self.parts[0], self._where.of_box(box))

    def as_bits(self, unsigned: DType) -> Storage:
        return Strided(self.parts[0].as_bits(unsigned), self._where, is_whole=self._is_whole)

    def repeats_from(self) -> int | None:
        repeats = self.parts[0].repeats_from()
        if repeats is None or 0 in self._shape:
            return None
        if self._where.lowest >= repeats:
            return 0
        # Read forwards, no element comes later than it does in the other storage.
        strides = [stride for stride, size in zip(self._where.strides, self._shape, strict=True) if size > 1]
        reads_forwards = all(stride > 0 for stride in strides) and strides == sorted(strides, reverse=True)
        if not reads_forwards:
            return None
        return repeats

    def verify(self) -> None:
        """A checksum covers all of the other storage, which a part should not have to read."""
        if self._is_whole:
            super().verify()

    def extents(self) -> list[Extent]:
        if not self._is_whole:
            return []
        return super().extents()


def _transposition(inner: Storage, where: Strides) -> Transposition | None:
    """None if the axes are in the order in which they are stored."""
    steps = [abs(stride) for size, stride in zip(where.shape, where.strides, strict=True) if size > 1 and stride]
    if steps == sorted(steps, reverse=True) or 0 in where.shape:
        return None
    # An axis of one element has no place of its own, and must not pass for the one whose elements lie side by side.
    axes = tuple(sorted(range(len(where.shape)), key=lambda axis: (where.shape[axis] > 1, -abs(where.strides[axis]))))
    stored = where.transposed(axes)
    dense = zip(stored.shape, stored.strides, strides_of(stored.shape), strict=True)
    if not stored.offset and all(size == 1 or stride == wanted for size, stride, wanted in dense):
        return Transposition(inner, stored.shape, axes)
    return Transposition(Strided(inner, stored, is_whole=False), stored.shape, axes)


def box_of(tensor: Tensor, shape: Shape, box: Box) -> Array:
    """As `Tensor.read_box`, for ranges of step 1. A view of that shape is asked for the box itself, and not by rows."""
    storage = tensor.storage
    if not isinstance(storage, BoxView) or storage._shape != shape:
        return tensor.read_box(shape, box)
    try:
        return storage.box(box)
    except ModelError as error:
        raise error.at(tensor.path, tensor.name) from None


def column_major(inner: Storage, shape: Shape) -> Strided:
    where = Strides.row_major(shape[::-1]).transposed(range(len(shape))[::-1])
    return Strided(inner, where, is_whole=True)


def part_of(inner: Storage, shape: Shape, selection: Box) -> Strided:
    """The elements of a tensor of `shape` that lie in `selection`."""
    transposition = inner.transposition
    if transposition and transposition.shape == shape and shape_of(selection) != shape:
        where = Strides.row_major(transposition.stored_shape).transposed(transposition.order)
        return Strided(transposition.stored, where.of_box(selection), is_whole=False)
    return Strided(inner, Strides.row_major(shape).of_box(selection), is_whole=shape_of(selection) == shape)


class Assembled(BoxView):
    """A tensor that is stored as several boxes."""

    def __init__(self, shape: Shape, pieces: Sequence[tuple[Box, Storage]]) -> None:
        super().__init__(shape, *(storage for _, storage in pieces))
        self._pieces = pieces
        if sum(math.prod(shape_of(place)) for place, _ in pieces) != math.prod(shape):
            raise ModelError("its slices do not add up to its shape")

    def box(self, box: Box) -> Array:
        values = np.empty(shape_of(box), self.nothing().dtype)
        covered = np.zeros(shape_of(box), bool)
        for place, storage in self._pieces:
            shared = [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, place, strict=True)]
            if all(shared):
                target = slices_of(_relative(shared, box))
                values[target] = read_box(storage, shape_of(place), _relative(shared, place))
                covered[target] = True
        if not covered.all():
            raise ModelError("its slices leave a gap")
        return values


def _relative(inner: Sequence[range], outer: Box) -> Box:
    return tuple(range(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))
