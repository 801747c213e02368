"""Reading a tensor in row-major order that is stored in another, as `np.save(w.T)` stores it.

Each chunk is scattered over all of the file. So many chunks are read at once, as a band, for each pass over the file.
"""

from __future__ import annotations

from collections.abc import Iterator

from mltool.arrays import streaming
from mltool.arrays.boxes import Box, Shape, read_box, shape_of, slab_shape, slices_of, tiles
from mltool.arrays.storage import Storage
from mltool.support.lazy import Array

BAND_BYTES = 1 << 25
_STRING_CHUNKS = 8  # In a band of strings, whose item size says nothing of their memory.


def chunks_by_bands(storage: Storage, shape: Shape) -> Iterator[Array]:
    most = storage.most_at_once(0)
    elements = min(BAND_BYTES // storage.read(0, 0).itemsize, _STRING_CHUNKS * most)
    for band in tiles(shape, slab_shape(shape, elements)):
        yield from _chunks_of(storage, shape, band, min(streaming.CHUNK, most))


def _chunks_of(storage: Storage, shape: Shape, band: Box, elements: int) -> Iterator[Array]:
    """They are copies, so that none keeps its band in memory."""
    values = read_box(storage, shape, band)
    for box in tiles(shape_of(band), slab_shape(shape_of(band), elements)):
        yield values[slices_of(box)].flatten()
