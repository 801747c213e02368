"""Why two tensors cannot be compared at all."""

from __future__ import annotations

import math

from mltool.compare.arrangement.layouts import transposes
from mltool.compare.audits.objections import Fault
from mltool.compare.claims import Claim
from mltool.compare.elements.comparison import are_comparable, gaps_in, visit_both
from mltool.compare.elements.pieces import Piece
from mltool.compare.elements.rounding import Rounding
from mltool.compare.planner import Planner
from mltool.compare.verifier import Verified
from mltool.formulas import moves
from mltool.formulas.expr import Expr, dtype_of
from mltool.support.lazy import np
from mltool.support.wording import counted, shape_text


def why_incomparable(planner: Planner, claim: Claim, verified: Verified) -> Fault:
    expected, actual = claim.form.expr, claim.target.stored
    if not are_comparable(dtype_of(expected), actual.dtype):
        return Fault("dtype", f"the dtype {dtype_of(expected)} became {actual.dtype}")
    reason = f"the shape {shape_text(expected.shape)} became {shape_text(actual.shape)}"
    if expected.shape == actual.shape and verified.choice.why:
        return Fault("shape", f"{verified.choice.why} another layout")
    if expected.elements == actual.elements:
        if verified.choice.why:
            reason += f", but {verified.choice.why} another layout"
        return Fault("shape", reason)
    if overlap := _overlap_text(planner, expected, actual):
        return Fault("resized", f"{reason}; {overlap}")
    return Fault("shape", reason)


def _overlap_text(planner: Planner, expected: Expr, actual: Expr) -> str | None:
    """How much agrees, if just one axis changed its length, as when a vocabulary grows."""
    if len(expected.shape) != len(actual.shape):
        return None
    for order in transposes(len(actual.shape)):
        turned = moves.transpose(actual, order)
        changed = [axis for axis, size in enumerate(expected.shape) if size != turned.shape[axis]]
        if len(changed) == 1 and expected.elements and actual.elements:
            axis = changed[0]
            shared = range(min(expected.shape[axis], turned.shape[axis]))
            rounding = Rounding(moves.part(expected, axis, shared), moves.part(turned, axis, shared))
            equal = _equal_slices(planner, rounding, axis)
            noun = _slice_noun(len(expected.shape), axis)
            return f"of the {counted(len(shared), noun)} that both have, {equal:,} are equal"
    return None


def _slice_noun(rank: int, axis: int) -> str:
    if rank == 1:
        return "element"
    if axis == 0:
        return "row"
    return "column"


def _equal_slices(planner: Planner, rounding: Rounding, axis: int) -> int:
    shape = rounding.expected.shape

    def differing(piece: Piece) -> list[int]:
        if not dtype_of(rounding.expected).bits:
            wrong = (piece.sides[0].values != piece.sides[1].values).reshape(-1)
        else:
            wrong = gaps_in(piece, rounding, planner.verifier.tolerance)[2].beyond
        found: list[int] = np.unique(piece.positions()[wrong] // math.prod(shape[axis + 1 :]) % shape[axis]).tolist()
        return found

    return shape[axis] - len({at for found in visit_both(rounding, differing) for at in found})
