"""A tensor of a block type is further off than that type explains."""

from __future__ import annotations

from mltool.arrays.boxes import coordinates_of
from mltool.compare.audits.objections import Fault
from mltool.compare.diagnoses.case import Case
from mltool.compare.elements.block_errors import blocked
from mltool.compare.elements.comparison import gaps_in, visit_both
from mltool.compare.elements.pieces import Piece
from mltool.support.lazy import Array, np
from mltool.support.wording import counted


def is_beyond_its_type(case: Case) -> Fault | None:
    rounding, tolerance = case.comparison.rounding, case.comparison.tolerance
    blocks = blocked(rounding)
    if blocks is None:
        return None
    shape = rounding.expected.shape
    length = shape[blocks.axis]

    def bad_rows(piece: Piece) -> tuple[int, int]:
        """How many there are, and how many of them are all zero."""
        values: Array = piece.sides[1].values
        is_bad = gaps_in(piece, rounding, tolerance)[2].beyond.reshape(values.shape).any(axis=blocks.axis)
        return int(np.count_nonzero(is_bad)), int(np.count_nonzero(is_bad & ~values.any(axis=blocks.axis)))

    bad, zero = map(sum, zip(*visit_both(rounding, bad_rows), strict=True))
    rows = rounding.expected.elements // length
    if not bad or 2 * bad > rows:
        error = f"its relative L2 error is {case.comparison.measures.rel_l2:.2g}"
        if case.comparison.measures.rel_l2 <= blocks.bounds.tensor:
            return Fault(None, f"{error}, but its values are not those of a rounding to {blocks.dtype}")
        return Fault(None, f"{error}, and {blocks.dtype} explains at most {blocks.bounds.tensor:g}")
    index = list(coordinates_of(case.first.position, shape))
    del index[blocks.axis]
    first = index[0] if len(index) == 1 else index
    which = f"row {first} is"
    if bad > 1:
        which = f"{bad:,} of {counted(rows, 'row')}, first row {first}, are"
    if zero == bad:
        return Fault("zeros", f"{which} all zeros")
    return Fault("damaged", f"{which} further off than {blocks.dtype} explains")
