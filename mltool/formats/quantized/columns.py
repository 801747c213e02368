"""Reading a matrix a few columns at a time.

GPTQ and AWQ store a layer as [in, out], so a few rows of the weight take a tiny read from every stored row. The next
few lie right beside them. So a wider band of columns is read, and kept for them.
"""

from __future__ import annotations

from functools import lru_cache

from mltool.arrays.boxes import Box
from mltool.arrays.tensor import Tensor
from mltool.arrays.views import BoxView
from mltool.support.lazy import Array, np

BAND = 1 << 20  # Elements.
_TALL_SHARE = 1 / 8  # A box with this share of the rows is worth a whole band.
_KEPT = 8  # In the whole process: enough for the codes, scales and zeros of two layers.


def in_bands(stored: Tensor, shape: tuple[int, int]) -> Tensor:
    """The same elements, taken to have this shape."""
    matrix = stored.derived(stored.dtype, shape, stored.storage)
    return stored.derived(stored.dtype, shape, _Banded(matrix))


class _Banded(BoxView):
    """Serves tall and narrow boxes from bands. Any other is cheap to read as it is."""

    def __init__(self, matrix: Tensor) -> None:
        super().__init__(matrix.shape, matrix.storage)
        self._matrix = matrix

    def box(self, box: Box) -> Array:
        rows, columns = box
        all_rows, all_columns = self._shape
        width = BAND // all_rows
        is_narrow = len(columns) < min(width, all_columns)
        is_tall = len(rows) >= all_rows * _TALL_SHARE
        if not (is_narrow and is_tall):
            return self._matrix.read_box(self._shape, box)
        pieces = []
        for first in range(columns.start // width * width, columns.stop, width):
            band = _band(self._matrix, first, min(first + width, all_columns))
            pieces.append(band[rows.start : rows.stop, max(columns.start - first, 0) : columns.stop - first])
        return np.concatenate(pieces, axis=1)


@lru_cache(_KEPT)
def _band(matrix: Tensor, start: int, stop: int) -> Array:
    return matrix.read_box(matrix.shape, (range(matrix.shape[0]), range(start, stop)))
