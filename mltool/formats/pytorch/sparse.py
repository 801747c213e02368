"""Sparse tensors, which are listed dense. Their entries are read into memory when a value is first asked for."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mltool.arrays.boxes import Shape, positions_in, strides_of, whole
from mltool.arrays.storage import Deferred, Sparse, Storage
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.support.lazy import Array, np

COORDINATES = "torch.sparse_coo"
# For each: whether the pointers run over rows, and whether an entry is a block.
COMPRESSED = {
    "torch.sparse_csr": (True, False),
    "torch.sparse_csc": (False, False),
    "torch.sparse_bsr": (True, True),
    "torch.sparse_bsc": (False, True),
}
_MISFIT = "the indices and values of the sparse tensor do not fit its shape"
# A part is read whole, and with strides of 0 it may claim any size. It may outgrow its bytes by this many.
_MOST_EXPANSION = 1 << 24


def sparse_storage(layout: str, indices: Sequence[Tensor], values: Tensor, shape: Shape) -> Storage:
    """`indices` are the coordinates, or else the pointers and the indices along the other axis."""
    parts = (*indices, values)
    for part in parts:
        if part.storage.fault:
            raise ModelError(part.storage.fault)
        if part.dense_bytes > part.storage.stored_bytes + _MOST_EXPANSION:
            raise ModelError("a part of the sparse tensor is far larger than what is stored of it")
    if any(part.dtype.kind != "int" for part in indices):
        raise ModelError("the indices of the sparse tensor are not integers")

    def build() -> Storage:
        entries = _read(values)
        arrays = [_read(part).astype(np.int64) for part in indices]
        if layout == COORDINATES:
            positions = _coordinate_positions(arrays[0], values.shape, shape)
        else:
            positions = _compressed_positions(layout, arrays[0], arrays[1], values.shape, shape)
        return _summed(positions.reshape(-1), entries.reshape(-1), math.prod(shape))

    return Deferred(build, sum(part.storage.stored_bytes for part in parts))


def _read(part: Tensor) -> Array:
    part.storage.verify()
    return part.storage.read(0, part.elements).reshape(part.shape)


def _coordinate_positions(coordinates: Array, value_shape: Shape, shape: Shape) -> Array:
    """The coordinates are [sparse axes, entries]. Each entry may be a dense row."""
    if coordinates.ndim != 2:
        raise ModelError(_MISFIT)
    axes, count = coordinates.shape
    if axes > len(shape) or value_shape != (count, *shape[axes:]):
        raise ModelError(_MISFIT)
    starts = np.zeros(count, np.int64)
    for along, size, stride in zip(coordinates, shape, strides_of(shape), strict=False):
        _require_within(along, size)
        starts += along * stride
    return _with_offsets(starts, shape[axes:], strides_of(shape[axes:]))


def _compressed_positions(layout: str, pointers: Array, indices: Array, value_shape: Shape, shape: Shape) -> Array:
    """The shape is [*batch, rows, columns, *dense], and the values are [*batch, entries, *block, *dense]."""
    by_rows, has_blocks = COMPRESSED[layout]
    batch = pointers.shape[:-1]
    rank = len(batch)
    if not pointers.ndim or indices.ndim != pointers.ndim or len(shape) < rank + 2:
        raise ModelError(_MISFIT)
    stored_block: Shape = ()
    if has_blocks:
        stored_block = value_shape[rank + 1 : rank + 3]
    block = stored_block or (1, 1)
    dense = shape[rank + 2 :]
    count = indices.shape[-1]
    if len(block) != 2 or 0 in block or value_shape != (*batch, count, *stored_block, *dense):
        raise ModelError(_MISFIT)
    # The pointers run along one axis of the grid of blocks, and the indices along the other.
    pointed, indexed = (0, 1) if by_rows else (1, 0)
    grid = [shape[rank + axis] // block[axis] for axis in (0, 1)]
    if shape[:rank] != batch or indices.shape[:-1] != batch or pointers.shape[-1] != grid[pointed] + 1:
        raise ModelError(_MISFIT)
    _require_within(pointers, count + 1)
    _require_within(indices, grid[indexed])
    lengths = np.diff(pointers)
    if (lengths < 0).any() or (lengths.sum(axis=-1) != count).any():
        raise ModelError("the pointers of the sparse tensor do not add up to its entries")

    strides = strides_of(shape)
    steps = [strides[rank + axis] * block[axis] for axis in (0, 1)]
    if not indices.size:
        return indices
    line_starts = positions_in(whole((*batch, grid[pointed])), (*strides[:rank], steps[pointed]))
    starts = np.repeat(line_starts.reshape(-1), lengths.reshape(-1)) + indices.reshape(-1) * steps[indexed]
    return _with_offsets(starts, (*block, *dense), strides[rank:])


def _with_offsets(starts: Array, entry_shape: Shape, strides: Shape) -> Array:
    """The position of each element of each entry."""
    if not len(starts) or 0 in entry_shape:
        return starts[:0]
    positions: Array = starts[:, None] + positions_in(whole(entry_shape), strides).reshape(-1)
    return positions


def _require_within(indices: Array, size: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        raise ModelError("an index of the sparse tensor lies outside its shape")


def _summed(positions: Array, values: Array, elements: int) -> Sparse:
    """Entries with the same index add up."""
    distinct, places = np.unique(positions, return_inverse=True)
    if len(distinct) == len(positions):
        return Sparse(positions, values, elements)
    sums = np.zeros(len(distinct), values.dtype)
    with np.errstate(all="ignore"):
        np.add.at(sums, places, values)
    return Sparse(distinct, sums, elements)
