"""Whether two formulas of one dtype are equal and free of NaN. That needs no arithmetic, and stops early."""

from __future__ import annotations

from mltool.arrays.dtypes import DType
from mltool.arrays.streaming import ElementSpan
from mltool.arrays.tensor import Tensor
from mltool.arrays.widening import holds_nan
from mltool.compare.elements import buffers
from mltool.compare.elements.pieces import Piece, flat_tensor
from mltool.compare.elements.ranges import Refuted, every_piece
from mltool.formulas.expr import Expr, Stored
from mltool.support.lazy import Array

_GLANCE = 64


def are_identical(expected: Expr, actual: Expr, nan_equal: bool) -> bool:
    left, right = flat_tensor(expected), flat_tensor(actual)
    if left and right and left.storage.encoded and right.storage.encoded and nan_equal:
        return are_identical(Stored(left.encoded_bytes()), Stored(right.encoded_bytes()), True)
    if left and right and buffers.can_hold(left, right):
        return begin_alike(left, right) and _are_equal_in_buffers(left, right)

    def is_equal(piece: Piece) -> object:
        first, second = (side.values for side in piece.sides)
        if left and right:
            return _are_equal(first, second, left.dtype)
        return (first == second).all()  # They were widened.

    return every_piece([expected, actual], is_equal, as_stored=True)


def _are_equal(first: Array, second: Array, dtype: DType) -> bool:
    if dtype.kind != "float" or dtype.bits >= 32:
        return bool((first == second).all())
    unsigned = f"u{dtype.item_size}"  # numpy has no fast == for narrow floats.
    return bool((first.view(unsigned) == second.view(unsigned)).all()) and not holds_nan(second, dtype)


def begin_alike(left: Tensor, right: Tensor) -> bool:
    """Training changes the first few numbers too. A look at those spares reading a whole block."""
    count = min(_GLANCE, left.elements)
    # As lists, since numpy warns when it compares a complex signalling NaN.
    return bool(left.read_widened(0, count).tolist() == right.read_widened(0, count).tolist())


def _are_equal_in_buffers(left: Tensor, right: Tensor) -> bool:
    dtype = left.dtype
    step = buffers.side_bytes() // dtype.item_size
    left_bits, right_bits = left.as_bits(), right.as_bits()

    def require_equal(span: ElementSpan) -> None:
        for start, length, times in buffers.runs(span, step):
            first, second = buffers.scratch((2, length), dtype.held_as)
            fills = left_bits.fill_in_turn(start, first, times), right_bits.fill_in_turn(start, second, times)
            with buffers.side_by_side(*fills) as steps:
                if not all(_are_equal(first, second, dtype) for _ in steps):
                    raise Refuted

    try:
        buffers.for_each_span(left, right, require_equal, buffers.quickest_span(left, right))
    except Refuted:
        return False
    return True
