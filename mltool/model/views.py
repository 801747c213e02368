"""Storages that show other storages in another arrangement."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence

from mltool.errors import ModelError
from mltool.lazy import Array, np
from mltool.model.boxes import Box, Shape, boxes_between, read_box, shape_of, strides_of
from mltool.model.storage import Storage


class BoxView(Storage):
    """Storage that is easier to read by boxes than by ranges."""

    def __init__(self, shape: Shape, *parts: Storage) -> None:
        self._shape, self._parts = shape, parts
        self.stored_bytes = sum(part.stored_bytes for part in parts)
        self.fault = next((part.fault for part in parts if part.fault), None)

    @abstractmethod
    def box(self, box: Box) -> Array: ...

    def read(self, start: int, stop: int) -> Array:
        boxes = [self.box(box).reshape(-1) for box in boxes_between(self._shape, start, stop)]
        if not boxes:
            return self.nothing()
        return boxes[0] if len(boxes) == 1 else np.concatenate(boxes)

    def nothing(self) -> Array:
        return self._parts[0].read(0, 0)

    def verify(self) -> None:
        for part in self._parts:
            part.verify()


class ColumnMajor(BoxView):
    def __init__(self, inner: Storage, shape: Shape) -> None:
        super().__init__(shape, inner)

    def box(self, box: Box) -> Array:
        return read_box(self._parts[0], self._shape[::-1], box[::-1]).T


class Sliced(BoxView):
    """The elements of a tensor of `shape` that lie in `selection`."""

    def __init__(self, inner: Storage, shape: Shape, selection: Box) -> None:
        super().__init__(shape_of(selection), inner)
        self._full_shape, self._selection = shape, selection

    def box(self, box: Box) -> Array:
        chosen = tuple(axis[part.start : part.stop] for axis, part in zip(self._selection, box, strict=True))
        return read_box(self._parts[0], self._full_shape, chosen)

    def repeats_from(self) -> int | None:
        repeats = self._parts[0].repeats_from()
        if repeats is None or not all(self._selection):
            return None
        strides = strides_of(self._full_shape)
        lowest = sum(min(axis[0], axis[-1]) * stride for axis, stride in zip(self._selection, strides, strict=True))
        if lowest >= repeats:
            return 0
        return repeats if all(axis.step > 0 for axis in self._selection) else None

    def verify(self) -> None:
        if self._shape == self._full_shape:
            super().verify()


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
                target = tuple(slice(part.start, part.stop) for part in _relative(shared, box))
                values[target] = read_box(storage, shape_of(place), _relative(shared, place))
                covered[target] = True
        if not covered.all():
            raise ModelError("its slices leave a gap")
        return values


def _relative(inner: Sequence[range], outer: Box) -> Box:
    return tuple(range(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))
