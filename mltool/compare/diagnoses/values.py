"""The values are in their places, but something was done to them."""

from __future__ import annotations

import math
from dataclasses import replace

from mltool.arrays.dtypes import integer_range
from mltool.arrays.quantization import can_be_quantized
from mltool.compare.audits.objections import Fault
from mltool.compare.diagnoses.case import Case
from mltool.compare.elements.comparison import Comparison, compare, gaps_in
from mltool.compare.elements.equality import are_identical
from mltool.compare.elements.pieces import Piece, flat_tensor, piece_at
from mltool.compare.elements.ranges import every_piece, range_of
from mltool.compare.elements.rounding import LEAST_MASK, quantization_of
from mltool.formulas.arithmetic import Clipped, combine
from mltool.formulas.expr import Expr, Stored, dtype_of
from mltool.support.lazy import Array, np

_SHARP = 1e-4  # The differences agree to the digits that are printed.
_FAR_LARGER = 4
_SAMPLE = 1024


def holds_nan(case: Case) -> Fault | None:
    in_expected, in_actual = math.isnan(case.first.expected), math.isnan(case.first.actual)
    if in_expected and in_actual:
        return Fault("nan", "both hold NaN, which is not counted as equal")
    if in_actual:
        return Fault("nan", "it holds NaN")
    if in_expected:
        return Fault("nan", "the expected tensor holds NaN")
    return None


def overflowed(case: Case) -> Fault | None:
    if math.isinf(case.first.actual) and math.isfinite(case.first.expected):
        return Fault("overflow", "a value overflowed to infinity")
    return None


def is_all_zero(case: Case) -> Fault | None:
    measures = case.comparison.measures
    if measures.expected_norm and not measures.actual_norm and case.is_finite:
        return Fault("zeros", "it is all zeros")
    return None


def has_other_scales(case: Case) -> Fault | None:
    expected, actual = case.comparison.expected, case.claim.target.stored
    if (
        not isinstance(expected, Stored)
        or expected.is_computed
        or expected.dtype != actual.dtype
        or not case.comparison.rounding.is_quantized
    ):
        return None
    if not are_identical(Stored(expected.tensor), case.arranged.layout.undone(Stored(actual.tensor)), True):
        return None
    if expected.quantization and actual.quantization:
        return Fault("scales", "the stored integers are the same, but the scales or zero points are not")
    return Fault("scales", "the stored integers are the same, but only one side has scales")


def has_no_known_scales(case: Case) -> Fault | None:
    sides = case.comparison.expected, case.comparison.actual
    codes = [dtype_of(side) for side in sides if dtype_of(side).kind == "int" and not quantization_of(side)]
    if len(codes) == 1 and codes[0].bits <= 8:
        return Fault(
            "scales", f"mltool knows no scales for the {codes[0]} side, so its integers were compared as they are"
        )
    return _looks_like_codes(case)


def _looks_like_codes(case: Case) -> Fault | None:
    """Wider integers and float8 may also be a plain cast. Codes fill their range, so they are far larger."""
    comparison, measures = case.comparison, case.comparison.measures
    smaller, larger = comparison.expected, comparison.actual
    if measures.expected_norm > measures.actual_norm:
        smaller, larger = larger, smaller
    dtype = dtype_of(larger)
    if quantization_of(larger) or not can_be_quantized(dtype) or can_be_quantized(dtype_of(smaller)):
        return None
    norms = sorted((measures.expected_norm, measures.actual_norm))
    if norms[1] > _FAR_LARGER * norms[0]:
        return Fault("scales", f"mltool knows no scales for the {dtype} side, so its codes were compared as they are")
    return None


def was_clipped(case: Case) -> Fault | None:
    expected, actual = case.first.expected, case.first.actual
    comparison = case.comparison
    if abs(expected) <= abs(actual) or not case.is_finite or comparison.expected.elements < 2:
        return None
    dtype = dtype_of(comparison.actual)
    if quantization_of(comparison.actual) and dtype.kind == "int":
        if every_piece([comparison.expected, comparison.actual], lambda piece: _is_saturated(piece, comparison)):
            return Fault("clipped", f"it was clipped at the ends of {dtype}")
        return None
    if comparison.measures.mismatches == comparison.expected.elements:
        return None
    sample = _first_values(comparison.actual)
    if sample.min() < actual < sample.max():
        return None  # It is at neither end, which spares a pass.
    low, high = range_of(comparison.actual)
    is_largest = dtype.kind == "float" and abs(actual) == dtype.float_info.max
    # One wrong element that happens to be the extreme is no sign of clipping, unless it is at a well-known limit.
    is_telling = is_largest or comparison.measures.mismatches > 1 or abs(actual) == LEAST_MASK
    if actual not in (low, high) or not is_telling:
        return None
    if not case.would_hold(Clipped(comparison.expected, low, high)):
        return None
    if is_largest:
        return Fault("clipped", f"it was clipped to the largest {dtype}")
    return Fault("clipped", f"it was clipped at {actual:.6g}")


def _first_values(expr: Expr) -> Array:
    if tensor := flat_tensor(expr):
        return tensor.read_widened(0, min(tensor.elements, _SAMPLE))  # Quicker than a box.
    *leading, length = expr.shape
    first_row = (*[range(1)] * len(leading), range(min(length, _SAMPLE)))
    return piece_at([expr], first_row).sides[0].values


def _is_saturated(piece: Piece, comparison: Comparison) -> bool:
    """Whether each mismatch has a code at an end of its type's range, and should lie further out."""
    e, a, found = gaps_in(piece, comparison.rounding, comparison.tolerance)
    codes = piece.sides[1].codes
    lowest, highest = integer_range(dtype_of(comparison.actual))
    if codes is None:
        return False
    at_an_end = (codes.reshape(-1) <= lowest + 1) | (codes.reshape(-1) == highest)
    return bool((at_an_end & (np.abs(e) > np.abs(a)) & (e * a > 0))[found.beyond].all())


def is_off_by_an_offset(case: Case) -> Fault | None:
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


def is_off_by_a_factor(case: Case) -> Fault | None:
    measures = case.comparison.measures
    if not measures.expected_norm or case.comparison.expected.elements < 2 or not case.is_finite:
        return None
    factor = measures.cosine * measures.actual_norm / measures.expected_norm
    # The error that remains with the best factor. Only if that is much less is another pass worth making.
    unexplained = math.sqrt(max(1 - measures.cosine**2, 1e-14)) * measures.actual_norm
    is_promising = unexplained < measures.error_norm / 2
    if is_promising and case.would_hold(combine("*", case.comparison.expected, factor), is_estimate=True):
        return Fault("factor", f"it is off by a factor of {factor:.5g}")
    return None


def is_too_coarse(case: Case) -> Fault | None:
    comparison = case.comparison
    quantization = quantization_of(comparison.actual)
    if quantization is None or quantization.codes.dtype.kind != "int" or comparison.same_scales:
        return None
    with_any_step = replace(comparison.rounding, has_imposed_step=True, arithmetic_only=False)
    if not compare(with_any_step, comparison.tolerance).passes:
        return Fault(None, "it is more than half a step off")
    step = range_of(Stored(quantization.scale)).largest
    return Fault("coarse", f"its step of {step:.3g} is far coarser than its values need")
