"""Why a claim fails. A diagnosis is a claim too: it is stated only if every element bears it out."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from mltool.compare.arrangement.layouts import Layout, distinct, possible_layouts, transposes, unmoved
from mltool.compare.audits.findings import Fault
from mltool.compare.claims import Claim
from mltool.compare.elements.comparison import Comparison, are_comparable, are_identical, compare, gaps_in
from mltool.compare.elements.measures import Element
from mltool.compare.elements.permutations import likely_order
from mltool.compare.elements.pieces import Piece, visit
from mltool.compare.elements.ranges import every_piece, is_uniform, range_of
from mltool.compare.elements.rounding import Rounding, code_range, quantization_of
from mltool.compare.placement.corners import ValueIndex, corners
from mltool.compare.planner import Planner
from mltool.compare.verifier import Arranged, Verified
from mltool.formulas import moves
from mltool.formulas.arithmetic import Clipped, combine
from mltool.formulas.expr import Expr, Stored, dtype_of
from mltool.lazy import np
from mltool.tensors.statistics import extremes
from mltool.wording import counted, shape_text

_UNRELATED = 0.9  # Below this cosine, a tensor is not its partner gone slightly wrong.
_SHORT = 1024  # Short vectors of like numbers have a high cosine anyway.
_SHARP = 1e-4  # The differences agree to the digits that are printed.
_MOST_LOOKALIKES = 8
_LARGEST_FILL = 1 << 20


class Diagnostician:
    """Each diagnosis first looks at the measures, so that a tensor which was merely trained is not read again."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner

    @cached_property
    def expected_values(self) -> ValueIndex:
        plan, tolerance = self.planner.plan, self.planner.verifier.tolerance
        weights = (weight for weight in plan.expected.weights if weight.is_distinctive)
        return ValueIndex(plan, tolerance, weights, lambda weight: weight.elements, bool)

    def why_different(self, claim: Claim, verified: Verified) -> Fault | None:
        comparison, arranged = verified.comparison, verified.arranged
        if comparison is None or arranged is None:
            return _why_incomparable(self.planner, claim, verified)
        first = comparison.measures.first
        if first is None or not dtype_of(comparison.expected).is_real or not dtype_of(comparison.actual).is_real:
            return None
        case = _Case(self, claim, comparison, arranged, verified.choice.why, first)
        # A fill of a few bytes was compared without being expanded, which most diagnoses would do.
        is_a_fill = comparison.expected.elements > max(_LARGEST_FILL, 64 * claim.target.constant.storage.stored_bytes)
        diagnoses = _FROM_THE_MEASURES if is_a_fill else _FROM_THE_MEASURES + _FROM_THE_ELEMENTS
        return next(filter(None, (diagnosis(case) for diagnosis in diagnoses)), None)


def _why_incomparable(planner: Planner, claim: Claim, verified: Verified) -> Fault:
    expected, actual = claim.form.expr, claim.target.stored
    if not are_comparable(dtype_of(expected), actual.dtype):
        return Fault("dtype", f"the dtype {dtype_of(expected)} became {actual.dtype}")
    reason = f"the shape {shape_text(expected.shape)} became {shape_text(actual.shape)}"
    if expected.shape == actual.shape and verified.choice.why:
        return Fault("shape", f"{verified.choice.why} another layout")
    if expected.elements == actual.elements:
        return Fault("shape", reason + (f", but {verified.choice.why} another layout" if verified.choice.why else ""))
    for order in transposes(len(actual.shape)) if len(expected.shape) == len(actual.shape) else ():
        turned = moves.transpose(actual, order)
        changed = [axis for axis, size in enumerate(expected.shape) if size != turned.shape[axis]]
        if len(changed) == 1 and expected.elements and actual.elements:
            shared = range(min(expected.shape[changed[0]], turned.shape[changed[0]]))
            rounding = Rounding(moves.part(expected, changed[0], shared), moves.part(turned, changed[0], shared))
            noun = "element" if len(expected.shape) == 1 else "column" if changed[0] else "row"
            equal = _equal_slices(planner, rounding, changed[0])
            return Fault(
                "resized", f"{reason}; of the {counted(len(shared), noun)} that both have, {equal:,} are equal"
            )
    return Fault("shape", reason)


def _equal_slices(planner: Planner, rounding: Rounding, axis: int) -> int:
    shape = rounding.expected.shape

    def differing(piece: Piece) -> list[int]:
        if not dtype_of(rounding.expected).bits:
            wrong = (piece.sides[0].values != piece.sides[1].values).reshape(-1)
        else:
            wrong = gaps_in(piece, rounding, planner.verifier.tolerance)[2].beyond
        found: list[int] = np.unique(piece.positions()[wrong] // math.prod(shape[axis + 1 :]) % shape[axis]).tolist()
        return found

    return shape[axis] - len({at for found in visit([rounding.expected, rounding.actual], differing) for at in found})


@dataclass(frozen=True)
class _Case:
    """A comparison that failed."""

    diagnostician: Diagnostician
    claim: Claim
    comparison: Comparison
    arranged: Arranged
    why_so_arranged: str
    first: Element

    @property
    def is_unrelated(self) -> bool:
        return self.comparison.measures.cosine < _UNRELATED or self.comparison.expected.elements < _SHORT

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.comparison.measures.max_abs)

    def would_hold(self, expected: Expr, *, is_estimate: bool = False) -> bool:
        rounding = replace(self.comparison.rounding, expected=expected, times=2 if is_estimate else 1)
        return compare(rounding, replace(self.comparison.tolerance, rel_l2=0)).passes


def _holds_nan(case: _Case) -> Fault | None:
    expected, actual = (math.isnan(value) for value in case.first[1:])
    if expected and actual:
        return Fault("nan", "both hold NaN, which is not counted as equal")
    if expected or actual:
        return Fault("nan", "it holds NaN" if actual else "the expected tensor holds NaN")
    return None


def _overflowed(case: _Case) -> Fault | None:
    if math.isinf(case.first.actual) and math.isfinite(case.first.expected):
        return Fault("overflow", "a value overflowed to infinity")
    return None


def _is_all_zero(case: _Case) -> Fault | None:
    measures = case.comparison.measures
    if measures.expected_norm and not measures.actual_norm and case.is_finite:
        return Fault("zeros", "it is all zeros")
    return None


def _has_other_scales(case: _Case) -> Fault | None:
    expected, actual = case.comparison.expected, case.claim.target.stored
    if not isinstance(expected, Stored) or expected.dtype != actual.dtype or not case.comparison.rounding.is_quantized:
        return None
    if not are_identical(Stored(expected.tensor), case.arranged.layout.undone(Stored(actual.tensor)), True):
        return None
    both = expected.quantization and actual.quantization
    cause = "the scales or zero points are not" if both else "only one side has scales"
    return Fault("scales", f"the stored integers are the same, but {cause}")


def _has_no_known_scales(case: _Case) -> Fault | None:
    sides = case.comparison.expected, case.comparison.actual
    codes = [dtype_of(side) for side in sides if dtype_of(side).kind == "int" and not quantization_of(side)]
    if len(codes) == 1 and codes[0].bits <= 8:
        return Fault(
            "scales", f"mltool knows no scales for the {codes[0]} side, so its integers were compared as they are"
        )
    return None


def _was_clipped(case: _Case) -> Fault | None:
    expected, actual = case.first[1:]
    comparison = case.comparison
    if abs(expected) <= abs(actual) or not case.is_finite or comparison.expected.elements < 2:
        return None
    dtype = dtype_of(comparison.actual)
    if quantization_of(comparison.actual) and dtype.kind == "int":
        is_clipped = every_piece(
            [comparison.expected, comparison.actual], lambda piece: _is_saturated(piece, comparison)
        )
        return Fault("clipped", f"it was clipped at the ends of {dtype}") if is_clipped else None
    if comparison.measures.mismatches == comparison.expected.elements:
        return None
    low, high = range_of(comparison.actual)
    is_largest = dtype.kind == "float" and abs(actual) == float(dtype.float_info.max)
    if actual not in (low, high) or not (is_largest or comparison.measures.mismatches > 1 or abs(actual) == 1e4):
        return None
    if not case.would_hold(Clipped(comparison.expected, low, high)):
        return None
    return Fault(
        "clipped", f"it was clipped to the largest {dtype}" if is_largest else f"it was clipped at {actual:.6g}"
    )


def _is_saturated(piece: Piece, comparison: Comparison) -> bool:
    e, a, found = gaps_in(piece, comparison.rounding, comparison.tolerance)
    codes = piece.sides[1].codes
    lowest, highest = code_range(dtype_of(comparison.actual))
    if codes is None:
        return False
    at_an_end = (codes.reshape(-1) <= lowest + 1) | (codes.reshape(-1) == highest)
    return bool((at_an_end & (np.abs(e) > np.abs(a)) & (e * a > 0))[found.beyond].all())


def _is_off_by_an_offset(case: _Case) -> Fault | None:
    comparison = case.comparison
    lowest, highest = comparison.measures.shifts
    if comparison.expected.elements < 2 or not case.is_finite or lowest <= 0 <= highest:
        return None
    offset = (lowest + highest) / 2
    # The first pass has seen every element. Only where rounding blurs the offset does it take another.
    is_sharp = highest - lowest <= _SHARP * abs(offset)
    if is_sharp or case.would_hold(combine("+", comparison.expected, offset), is_estimate=True):
        return Fault("offset", f"it is off by an offset of {offset:.4g}")
    return None


def _is_off_by_a_factor(case: _Case) -> Fault | None:
    measures = case.comparison.measures
    if not measures.expected_norm or case.comparison.expected.elements < 2 or not case.is_finite:
        return None
    factor = measures.cosine * measures.actual_norm / measures.expected_norm
    unexplained = math.sqrt(max(1 - measures.cosine**2, 1e-14)) * measures.actual_norm
    if unexplained < measures.error_norm / 2 and case.would_hold(
        combine("*", case.comparison.expected, factor), is_estimate=True
    ):
        return Fault("factor", f"it is off by a factor of {factor:.5g}")
    return None


def _has_another_layout(case: _Case) -> Fault | None:
    (form, used), target = case.arranged, case.claim.target
    if not case.is_unrelated:
        return None
    shapes = form.expr.shape, target.shape
    layouts = [each for each in distinct([*possible_layouts(*shapes), unmoved(*shapes)]) if each.moves != used.moves]
    arrangements = [Arranged(form, each) for each in layouts]
    found = case.diagnostician.planner.verifier.passing(arrangements, target)
    return found and Fault("transposed", _layout_fault(found.layout, used, case.why_so_arranged))


def _layout_fault(found: Layout, used: Layout, why: str) -> str:
    if found.is_reshaped and found.keeps_order and not used.is_reshaped:
        return "it was reshaped where it should have been transposed"
    done = "was not transposed" if found.keeps_order else f"was transposed by {list(found.order)}"
    wanted = "no transpose" if used.keeps_order else f"the transpose {list(used.order)}"
    return f"it {done}, but {why or 'its shape calls for'} {wanted}"


def _was_not_reordered(case: _Case) -> Fault | None:
    form, verifier = case.claim.form, case.diagnostician.planner.verifier
    if not case.arranged.form.reordering:
        return None
    layouts = distinct(possible_layouts(form.expr.shape, case.claim.target.shape))
    if verifier.passing([Arranged(form, each) for each in layouts], case.claim.target):
        return Fault("permuted", f"it kept its order, but the ops call for {case.arranged.form.reordering}")
    return None


def _equals_another(case: _Case) -> Fault | None:
    target, planner = case.claim.target, case.diagnostician.planner
    if not case.is_unrelated or not target.is_distinctive or is_uniform(target.stored):
        return None
    others = case.diagnostician.expected_values.near(target.elements, corners(target.stored), target.stored)
    for other, _ in zip(others, range(_MOST_LOOKALIKES), strict=False):
        if other is not case.claim.form.lead and planner.verifier.holds(planner.plain(other), target):
            return Fault("swapped", f"it holds the values of {other.own_names[0]}")
    if case.claim.form.expr.is_computed and planner.verifier.holds(planner.plain(case.claim.form.lead), target):
        return Fault("unconverted", "it is stored as it was")
    return None


def _is_permuted(case: _Case) -> Fault | None:
    comparison, measures = case.comparison, case.comparison.measures
    slack = 0.05 if comparison.rounding.explains_any else 1e-9
    if not case.is_finite or abs(measures.actual_norm - measures.expected_norm) > slack * measures.expected_norm:
        return None
    if measures.error_norm < 1e-3 * measures.expected_norm:
        return None
    shape = comparison.expected.shape
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    for axis in long_axes:
        order = likely_order(comparison.expected, comparison.actual, axis)
        if order and case.would_hold(moves.take(comparison.expected, order, axis)):
            nouns = ["elements"] if len(long_axes) == 1 else ["rows", "columns"] if len(long_axes) == 2 else []
            noun = nouns[long_axes.index(axis)] if nouns else f"slices along axis {axis}"
            moved = sum(at != source for at, source in enumerate(order))
            return Fault("permuted", f"it has the right {noun} in another order; {moved:,} of {shape[axis]:,} moved")
    return None


def _is_too_coarse(case: _Case) -> Fault | None:
    comparison = case.comparison
    quantization = quantization_of(comparison.actual)
    if quantization is None or quantization.codes.dtype.kind != "int" or comparison.same_scales:
        return None
    if not compare(replace(comparison.rounding, any_step=True, arithmetic_only=False), comparison.tolerance).passes:
        return Fault(None, "it is more than half a step off")
    step = extremes(quantization.scale).absmax or 0.0
    return Fault("coarse", f"its step of {step:.3g} is far coarser than its values need")


_FROM_THE_MEASURES: tuple[Callable[[_Case], Fault | None], ...] = (_holds_nan, _overflowed, _is_all_zero)
_FROM_THE_ELEMENTS = (
    _has_other_scales,
    _has_no_known_scales,
    _is_off_by_an_offset,
    _is_off_by_a_factor,
    _was_clipped,
    _has_another_layout,
    _was_not_reordered,
    _equals_another,
    _is_permuted,
    _is_too_coarse,
)
