"""Values that are looked up in tables which the file brings along.

Such a tensor is read as its values, and has no `Quantization`: the gaps between the entries are the file's own choice,
so they must not explain any error.
"""

from __future__ import annotations

from mltool.arrays.boxes import Box, Shape, shape_of
from mltool.arrays.tensor import Tensor
from mltool.arrays.views import BoxView, box_of
from mltool.errors import ModelError
from mltool.support.lazy import Array, np
from mltool.support.wording import shape_text


def palettized(indices: Tensor, tables: Tensor, vector_axis: int = 0) -> Tensor:
    """`tables` has an axis of groups for each axis of `indices`, then its entries, then the vector that each is."""
    rank = len(indices.shape)
    if indices.dtype.kind != "int" or indices.dtype.bits > 8 or not indices.dtype.startswith("u"):
        raise ModelError(f"the indices of its palette are {indices.dtype}, and not unsigned of up to 8 bits")
    if len(tables.shape) != rank + 2 or not tables.elements or not tables.dtype.is_real:
        raise ModelError(f"its palette is {tables.dtype} {shape_text(tables.shape)}, but needs {rank + 2} axes")
    *groups, entries, vector = tables.shape
    if entries != 2**indices.dtype.bits:
        raise ModelError(f"its palette has {entries} entries, but its indices are {indices.dtype}")
    if any(size % count for size, count in zip(indices.shape, groups, strict=True)):
        raise ModelError(f"its palettes {shape_text(tuple(groups))} do not divide {shape_text(indices.shape)}")
    if not -rank <= vector_axis < rank:
        raise ModelError(f"its vectors lie along axis {vector_axis}, which {shape_text(indices.shape)} does not have")
    shape = list(indices.shape)
    shape[vector_axis] *= vector
    storage = _LookedUp(tuple(shape), indices, tables, vector_axis % rank)
    return Tensor(indices.name, tables.dtype, tuple(shape), storage)


class _LookedUp(BoxView):
    """It reads only the indices and the tables that a box needs."""

    def __init__(self, shape: Shape, indices: Tensor, tables: Tensor, vector_axis: int) -> None:
        super().__init__(shape, tables.storage, indices.storage)
        self._indices = indices
        self._tables = tables
        self._vector_axis = vector_axis

    def box(self, box: Box) -> Array:
        *groups, entries, vector = self._tables.shape
        axis = self._vector_axis
        wanted = box[axis]
        # The indices that the box needs. Along the vector axis each stands for several values.
        needed = (*box[:axis], range(wanted.start // vector, -(-wanted.stop // vector)), *box[axis + 1 :])
        indices = box_of(self._indices, self._indices.shape, needed).astype(np.intp)
        # The tables that those indices point into, and for each index the number of its own.
        axes = zip(needed, self._indices.shape, groups, strict=True)
        group_of = [np.arange(extent.start, extent.stop) // (size // count) for extent, size, count in axes]
        used = tuple(range(int(each[0]), int(each[-1]) + 1) for each in group_of)
        tables = box_of(self._tables, self._tables.shape, (*used, range(entries), range(vector)))
        table_numbers = np.arange(tables.size // (entries * vector)).reshape(shape_of(used))
        for at, each in enumerate(group_of):
            if len(used[at]) > 1:
                table_numbers = table_numbers.take(each - each[0], at)
        vectors = tables.reshape(-1, vector).take(indices + table_numbers * entries, axis=0)
        # The vectors are laid end to end along their axis, and cut where the box begins or ends within one.
        values = np.moveaxis(vectors, -1, axis + 1).reshape(*indices.shape[:axis], -1, *indices.shape[axis + 1 :])
        skipped = wanted.start % vector
        return values[(slice(None),) * axis + (slice(skipped, skipped + len(wanted)),)]
