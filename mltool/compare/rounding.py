"""The error that each kind of conversion explains. Renaming and moving explain none."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.compare.operands import Numbers, Operand, spacing
from mltool.lazy import Array, np

FLOAT32_ERROR = 8 * 2.0**-23  # What a few float32 operations add, relative to the size of their terms.

# From the expected and the actual numbers of a piece to the largest error of each element.
Bound: TypeAlias = Callable[[Numbers, Numbers], Array]


def cast_types(expected: Operand, actual: Operand) -> list[DType]:
    """The float types whose rounding a cast explains: the narrower, or both if neither holds all of the other."""
    if expected.quantization or actual.quantization:
        return []
    kinds = {expected.dtype.kind, actual.dtype.kind}
    if not kinds <= {"float", "complex"}:
        return []
    if expected.dtype == actual.dtype:
        return [actual.dtype] if expected.is_folded and actual.dtype.bits < 32 else []
    widest = max(expected.dtype.bits, actual.dtype.bits)
    return [dtype for dtype in (expected.dtype, actual.dtype) if dtype.bits < widest] or [expected.dtype, actual.dtype]


def _cast(expected: Operand, actual: Operand) -> Bound | None:
    """One step of the narrower type. No clamp, except that one type's largest number may become the other's."""
    types = [dtypes.of_parts(dtype) for dtype in cast_types(expected, actual)]
    if not types:
        return None
    largest = [float(dtypes.of_parts(side.dtype).float_info.max) for side in (expected, actual)]
    overflows = min(float(t.float_info.max) * (1 + float(t.float_info.eps) / 4) for t in types)

    def bound(e: Numbers, a: Numbers) -> Array:
        sizes = np.abs(e.values).astype(np.float64, copy=False)
        steps = spacing(sizes, types[0]) if len(types) == 1 else np.maximum(*(spacing(sizes, t) for t in types))
        if not sizes.max(initial=0) < min(largest):
            masks = (sizes == largest[0]) & (a.values == np.sign(e.values).astype(np.float64) * largest[1])
            steps = np.where(masks, max(largest), np.where(sizes >= overflows, 0, steps))
        return steps

    return bound


def coarsest_half_step(quantized: Operand, expected: Operand) -> float:
    """A step that is far larger than the values need explains nothing: it has thrown their precision away."""
    if quantized.dtype.bits >= 32:
        return np.inf
    return float(4 * expected.largest / 2**quantized.dtype.bits)


def _quantization(expected: Operand, actual: Operand) -> Bound | None:
    """Half a step of each quantized side. Integers that share a scale and a zero point must be the same."""
    if not expected.quantization and not actual.quantization:
        return None
    caps = [coarsest_half_step(side, expected) if side.quantization else 0 for side in (expected, actual)]

    def bound(e: Numbers, a: Numbers) -> Array:
        sizes, steps = np.abs(e.values, dtype=np.float64), []
        for side, numbers, cap in zip((expected, actual), (e, a), caps, strict=True):
            if numbers.step is not None:
                # The steps of a float type rightly grow with the value.
                own = sizes * float(side.dtype.float_info.eps) if side.dtype.kind == "float" else None
                steps.append((numbers.step, cap if own is None else np.maximum(own, cap)))
        halves = sum(np.minimum(step / 2, cap) + FLOAT32_ERROR * np.minimum(step, 2 * cap) for step, cap in steps)
        total: Array = sizes * FLOAT32_ERROR + halves
        if len(steps) == 2 and expected.dtype == actual.dtype:
            return np.where((e.step == a.step) & (e.zero_point == a.zero_point), 0, total)
        return total

    return bound


def _fold(expected: Operand, actual: Operand) -> Bound | None:
    """By the sizes of the terms, not of the result: in a bias they cancel."""
    return (lambda e, _: FLOAT32_ERROR * np.asarray(e.term_sizes)) if expected.is_folded else None


_RULES = (_cast, _quantization, _fold)


def explained_error(expected: Operand, actual: Operand) -> Bound | None:
    bounds = [bound for rule in _RULES if (bound := rule(expected, actual))]
    if len(bounds) < 2:
        return bounds[0] if bounds else None
    return lambda e, a: np.asarray(sum(bound(e, a) for bound in bounds))
