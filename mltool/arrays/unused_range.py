"""How much of its range of codes each group leaves unused.

A quantizer fits a group's scale to the group's largest value, which then gets a code near the end of the range. A group
whose codes all stay near zero has a larger scale than its values need.
"""

from __future__ import annotations

from mltool.arrays import dtypes, streaming
from mltool.arrays.boxes import Box, shape_of, slab_shape, tiles
from mltool.arrays.dequantization import spread_over
from mltool.arrays.quantization import Quantization
from mltool.arrays.tensor import Tensor
from mltool.arrays.views import BoxView, box_of
from mltool.arrays.widening import widened
from mltool.support.lazy import Array, np


def unused_range(quantization: Quantization) -> Tensor:
    """A number for each scale: 0 if the group reaches the end of the range, and 1 if it is all zero."""
    return quantization.codes.derived(dtypes.FLOAT32, quantization.grid, _UnusedRange(quantization))


class _UnusedRange(BoxView):
    """It reads the whole of each group that it is asked about, a chunk at a time."""

    def __init__(self, quantization: Quantization) -> None:
        super().__init__(quantization.grid, quantization.codes.storage)
        self._quantization = quantization

    def box(self, box: Box) -> Array:
        covered = self._covered(box)
        largest = np.zeros(shape_of(box), np.float32)
        for tile in tiles(shape_of(covered), slab_shape(shape_of(covered), 2 * streaming.CHUNK)):
            part = tuple(outer[inner.start : inner.stop] for outer, inner in zip(covered, tile, strict=True))
            self._add(part, box, largest)
        return np.maximum(1 - largest / np.float32(self._quantization.largest_code), 0)

    def _covered(self, box: Box) -> Box:
        """The codes that belong to these groups."""
        shape, blocks = self._quantization.codes.shape, self._quantization.blocks
        axes = zip(box, blocks, shape, strict=True)
        covered = [range(extent.start * block, min(extent.stop * block, size)) for extent, block, size in axes]
        if self._quantization.groups:
            covered[-1] = range(shape[-1])  # A group's columns may be anywhere.
        return tuple(covered)

    def _add(self, part: Box, box: Box, largest: Array) -> None:
        """Raise each group's entry in `largest` to its largest size in this part of the codes, an axis at a time."""
        sizes = self._sizes(part)
        places = []
        for axis, wanted in enumerate(box):
            groups = self._quantization.groups_along(axis, part[axis])
            order = np.argsort(groups, kind="stable")
            if (np.diff(groups) < 0).any():
                sizes = sizes.take(order, axis)
            found, starts = np.unique(groups[order], return_index=True)
            if len(found) < len(groups):
                sizes = np.maximum.reduceat(sizes, starts, axis)
            is_wanted = (found >= wanted.start) & (found < wanted.stop)
            if not is_wanted.all():
                sizes = sizes.compress(is_wanted, axis)
            places.append(found[is_wanted] - wanted.start)
        cells = np.ix_(*places)
        largest[cells] = np.maximum(largest[cells], sizes)

    def _sizes(self, part: Box) -> Array:
        """Of the values, before they are scaled."""
        quantization = self._quantization
        codes = box_of(quantization.codes, quantization.codes.shape, part)
        if quantization.palette:
            return np.abs(np.array(quantization.palette.entries, np.float32)).take(codes.view(np.uint8))
        sizes = widened(codes, quantization.codes.dtype).astype(np.float32)
        if quantization.zero_point:
            sizes -= spread_over(quantization, quantization.zero_point, part, np.float32)
        return np.abs(sizes, out=sizes)

    def nothing(self) -> Array:
        return np.empty(0, np.float32)
