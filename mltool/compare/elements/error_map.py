"""The picture that --plot draws of a comparison."""

from __future__ import annotations

from mltool.compare.elements.comparison import Comparison, gaps_in, visit_both
from mltool.compare.elements.pieces import Piece
from mltool.support import progress
from mltool.support.lazy import Array, np
from mltool.tensors.plots import HeatMap


def error_map(comparison: Comparison) -> HeatMap:
    """Where in the expected tensor the errors lie. If some are mismatches, only those are shown."""
    result = HeatMap(comparison.expected.shape)

    def cells(piece: Piece) -> Array:
        found = gaps_in(piece, comparison.rounding, comparison.tolerance)[2]
        # `Gaps` gives the size 0 to an element that is not finite.
        sizes = np.where(found.unequal & (found.sizes == 0), np.inf, found.sizes)
        if not comparison.passes:
            sizes = np.where(found.beyond, sizes, 0)
        return result.cells_of(piece.positions(), sizes, piece.repeat)

    progress.listener().expect(sum(leaf.tensor.storage.stored_bytes for leaf in set(comparison.expected.leaves())))
    for part in visit_both(comparison.rounding, cells):
        result.add(part)
    return result
