"""Saying why a pair differs, or why a constant has no partner. Each cause is one small rule."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from mltool.compare.comparison import Comparison, are_identical
from mltool.compare.inventory import Entry, words_of
from mltool.compare.layouts import distinct, possible_layouts, unmoved
from mltool.compare.measures import Element
from mltool.compare.orientation import Choice
from mltool.compare.pairing.by_value import ValueIndex, corners, is_distinctive
from mltool.compare.pairing.ledger import Ledger, Link
from mltool.compare.rounding import coarsest_half_step
from mltool.tensors.statistics import extremes, holds_only_zeros

_OPTIMIZER_WORDS = {"optimizer", "OPTIMIZER_SLOT", "Adam", "Adam_1", "Momentum", "RMSProp", "ExponentialMovingAverage"}
_UNRELATED = 0.9  # Below this cosine, a tensor is not its partner gone slightly wrong.
_MOST_LOOKALIKES = 8


class Explainer:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    @cached_property
    def expected_values(self) -> ValueIndex:
        return ValueIndex(self.ledger, list(filter(is_distinctive, self.ledger.expected.entries)), lambda _: True)

    @cached_property
    def _extra_by_count(self) -> dict[int, Entry]:
        return {
            entry.coded.elements: entry
            for entry in self.ledger.unpaired_actual()
            if entry.has_layer_role and entry.is_weight
        }

    def why_different(self, link: Link, comparison: Comparison, choice: Choice) -> str | None:
        first = comparison.measures.first
        if first is None or not comparison.expected.dtype.is_real or not comparison.actual.dtype.is_real:
            return None
        case = _Case(self, link, comparison, choice, first)
        return next(filter(None, (rule(case) for rule in _RULES)), None)

    def why_missing(self, entry: Entry) -> str | None:
        if not entry.is_weight:
            return "no weight"
        if entry in self.ledger.notes:
            return self.ledger.notes[entry]
        if _OPTIMIZER_WORDS.intersection(word for name in entry.own_names for word in words_of(name)):
            return "optimizer state, which converters drop"
        if entry.part == "addend" and is_all_zero(entry):
            return "a bias of zeros, which converters may drop"
        count = entry.coded.elements
        for parts in (2, 3, 4) if len(entry.shape) > 1 else ():
            if whole := self._extra_by_count.get(count * parts):
                return f"perhaps fused with others into {whole.name}, which is not recognised"
            if count % parts == 0 and (part := self._extra_by_count.get(count // parts)):
                return f"perhaps split into {part.name} and others, which is not recognised"
        return None


def is_all_zero(entry: Entry) -> bool:
    return holds_only_zeros(entry.operand.reals)


@dataclass(frozen=True)
class _Case:
    explainer: Explainer
    link: Link
    comparison: Comparison
    choice: Choice
    first: Element

    @property
    def is_unrelated(self) -> bool:
        return self.comparison.measures.cosine < _UNRELATED and not self.link.fold


def _holds_nan(case: _Case) -> str | None:
    expected, actual = (math.isnan(value) for value in case.first[1:])
    if expected and actual:
        return "both hold NaN, which is not counted as equal"
    return "it holds NaN" if actual else "the expected tensor holds NaN" if expected else None


def _overflowed(case: _Case) -> str | None:
    return (
        "a value overflowed to infinity"
        if math.isinf(case.first.actual) and math.isfinite(case.first.expected)
        else None
    )


def _is_all_zero(case: _Case) -> str | None:
    measures = case.comparison.measures
    return "it is all zeros" if measures.expected_norm and not measures.actual_norm else None


def _lost_its_scales(case: _Case) -> str | None:
    expected, actual = case.comparison.expected, case.comparison.actual
    if expected.dtype != actual.dtype or not (expected.quantization or actual.quantization) or case.link.fold:
        return None
    if not are_identical(expected.tensor, actual.tensor, case.comparison.layout, nan_equal=True):
        return None
    both = expected.quantization and actual.quantization
    cause = "the scales or zero points are not" if both else "only one side has scales"
    return f"the stored integers are the same, but {cause}"


def _was_clamped(case: _Case) -> str | None:
    expected, actual = case.first[1:]
    dtype = case.comparison.actual.dtype
    if dtype.kind == "float" and abs(actual) == float(dtype.float_info.max) < abs(expected):
        return f"it was clamped to the largest {dtype}"
    few = 1 < case.comparison.measures.mismatches < case.link.expected.coded.elements / 2
    if few and abs(expected) > abs(actual) > 0 and expected * actual > 0:
        ends = case.comparison.actual.extremes
        if any(end is not None and math.isclose(actual, end, rel_tol=1e-6) for end in (ends.min, ends.max)):
            return f"it was clamped at {actual:.6g}"
    return None


def _is_off_by_a_factor(case: _Case) -> str | None:
    measures = case.comparison.measures
    if not measures.expected_norm or case.link.expected.coded.elements < 2 or not math.isfinite(measures.max_abs):
        return None
    factor = measures.cosine * measures.actual_norm / measures.expected_norm
    unexplained = math.sqrt(max(1 - measures.cosine**2, 1e-14)) * measures.actual_norm
    return f"it is off by a factor of {factor:.5g}" if unexplained < measures.error_norm / 8 else None


def _has_another_layout(case: _Case) -> str | None:
    expected, actual, used = case.link.expected, case.link.actual, case.comparison.layout
    if not case.is_unrelated:
        return None
    layouts = distinct([*possible_layouts(expected.shape, actual.shape), unmoved(expected.shape, actual.shape)])
    # Scales follow their axes, which a reshape that mixes axes does not keep.
    plain = not (expected.operand.quantization or actual.operand.quantization)
    others = [
        each
        for each in layouts
        if each.moves != used.moves and (plain or each in possible_layouts(expected.shape, actual.shape))
    ]
    found = case.explainer.ledger.best(expected.operand, actual.operand, others)
    if not found or not found.passes:
        return None
    if found.layout.is_reshaped and found.layout.keeps_order and not used.is_reshaped:
        return "it was reshaped where it should have been transposed"
    done = "was not transposed" if found.layout.keeps_order else f"was transposed by {list(found.layout.order)}"
    wanted = "no transpose" if used.keeps_order else f"the transpose {list(used.order)}"
    return f"it {done}, but {case.choice.why or 'its shape calls for'} {wanted}"


def _equals_another(case: _Case) -> str | None:
    actual, ledger = case.link.actual, case.explainer.ledger
    small = actual.coded.elements < 1024  # Short vectors of like numbers have a high cosine anyway.
    if not (case.is_unrelated or small) or case.link.fold or not is_distinctive(actual):
        return None
    others = case.explainer.expected_values.near(corners(actual.operand), actual.coded.elements, actual.operand)
    for other, _ in zip(others, range(_MOST_LOOKALIKES), strict=False):
        if other is not case.link.expected and ledger.agree(other, actual):
            return f"it holds the values of {other.own_names[0]}"
    return None


def _is_too_coarse(case: _Case) -> str | None:
    actual = case.comparison.actual
    if actual.quantization is None or actual.dtype.kind != "int" or case.comparison.same_scales:
        return None
    half_step = (extremes(actual.quantization.scale).absmax or 0.0) / 2
    within = case.comparison.measures.max_abs <= half_step * 1.001
    if within and half_step > coarsest_half_step(actual, case.comparison.expected):
        return f"its step of {2 * half_step:.3g} is far coarser than its values need"
    return "it is more than half a step off"


_RULES: tuple[Callable[[_Case], str | None], ...] = (
    _holds_nan,
    _overflowed,
    _is_all_zero,
    _lost_its_scales,
    _was_clamped,
    _is_off_by_a_factor,
    _has_another_layout,
    _equals_another,
    _is_too_coarse,
)
