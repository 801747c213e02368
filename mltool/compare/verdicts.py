"""From pairs and leftovers to their status."""

from __future__ import annotations

from mltool.arrays.boxes import coordinates_of
from mltool.compare.comparison import Comparison, are_comparable
from mltool.compare.inventory import Entry
from mltool.compare.measures import Measures
from mltool.compare.orientation import Choice
from mltool.compare.pairing.ledger import Ledger, Link
from mltool.compare.reasons import Explainer, is_all_zero
from mltool.compare.results import FirstMismatch, Pair, Status
from mltool.compare.rounding import cast_types
from mltool.wording import shape_text


class Judge:
    def __init__(self, ledger: Ledger, *, allow_converted: bool, common: bool) -> None:
        self._ledger, self._allow_converted, self._common = ledger, allow_converted, common
        self._orienter = ledger.orienter()
        self._explainer = Explainer(ledger)
        self.placed_by_value: set[Entry] = set()
        self.with_nan: list[str] = []

    def pair(self, link: Link) -> Pair:
        expected, actual, fold = link.expected, link.actual, link.fold
        choice = self._orienter.choose(fold.like if fold else expected, actual)
        operand = fold.operand if fold else expected.operand
        comparison = self._ledger.best(operand, actual.operand, choice.layouts, keep=bool(fold))
        renamed = ("renamed",) if expected.name != actual.name and not self._ledger.is_one_to_one else ()
        if comparison is None:
            return _incomparable(link, renamed, choice)
        measures, transforms = comparison.measures, renamed + _transforms(comparison)
        status = _status(measures, transforms)
        if comparison.passes and (link.placed_by_value or len(choice.layouts) > 1) and expected.is_weight:
            self.placed_by_value.add(expected)
        if measures.both_nan and self._ledger.tolerance.nan_equal:
            self.with_nan.append(expected.name)
        has_numbers = bool(expected.tensor.dtype.bits)
        return Pair(
            expected.name,
            actual.name,
            status,
            ok=status in ("equal", "close") or (status == "converted" and self._allow_converted),
            elements=comparison.expected.tensor.elements,
            reason=self._reason(link, comparison, choice, transforms),
            transforms=transforms,
            paired_by=link.paired_by,
            mismatches=measures.mismatches,
            first=_first_mismatch(comparison),
            max_abs=measures.max_abs if has_numbers else None,
            rel_l2=measures.rel_l2 if has_numbers else None,
            cosine=max(-1.0, min(1.0, measures.cosine)) if has_numbers else None,
            _tensors=(expected.tensor, actual.tensor),
            _comparison=comparison if measures.unequal else None,
        )

    def _reason(self, link: Link, comparison: Comparison, choice: Choice, transforms: tuple[str, ...]) -> str | None:
        if comparison.passes:
            reason = _what_was_done(comparison, transforms)
        else:
            reason = self._explainer.why_different(link, comparison, choice)
        if link.fold is None:
            return reason
        verb = "folded with" if comparison.passes else "not the fold with"
        return "; ".join(filter(None, (f"{verb} {link.fold.norm} (epsilon {link.fold.epsilon:.6g})", reason)))

    def missing(self, entry: Entry) -> Pair:
        ok = self._common or (self._allow_converted and not entry.is_weight)
        reason = self._explainer.why_missing(entry)
        return Pair(entry.name, None, "missing", ok, entry.coded.elements, reason, _tensors=(entry.tensor, None))

    def extra(self, entry: Entry) -> Pair:
        """A converter adds shapes, scales and masks, but no layer gains a weight."""
        reason = None
        if not entry.is_weight:
            reason = "no weight"
        elif not entry.has_layer_role:
            reason = "no variable, kernel or bias"
        elif self._allow_converted and not self._common and is_all_zero(entry):
            reason = "all zeros"
        ok = self._common or (self._allow_converted and reason is not None)
        return Pair(None, entry.name, "extra", ok, entry.coded.elements, reason, _tensors=(None, entry.tensor))


def _status(measures: Measures, transforms: tuple[str, ...]) -> Status:
    if measures.mismatches:
        return "different"
    return "converted" if transforms else "close" if measures.unequal else "equal"


def _first_mismatch(comparison: Comparison) -> FirstMismatch | None:
    first, tensor = comparison.measures.first, comparison.expected.tensor
    if first is None or tensor.dtype.kind == "opaque":
        return None
    return FirstMismatch(coordinates_of(first.position, tensor.shape), first.expected, first.actual)


def _incomparable(link: Link, transforms: tuple[str, ...], choice: Choice) -> Pair:
    expected, actual = link.expected, link.actual
    tensors = expected.tensor, actual.tensor
    for tensor in tensors:
        if not tensor.storage.encoded:
            tensor.read(0, 0)  # One that cannot be read has no shape to go by.
    if are_comparable(expected.tensor.dtype, actual.tensor.dtype):
        reason = f"the shape {shape_text(expected.shape)} became {shape_text(actual.shape)}"
        reason += f", but {choice.why} another layout" if choice.why else ""
    else:
        reason = f"the dtype {expected.tensor.dtype} became {actual.tensor.dtype}"
    elements = expected.coded.elements
    return Pair(
        expected.name, actual.name, "different", False, elements, reason, transforms, link.paired_by, _tensors=tensors
    )


def _transforms(comparison: Comparison) -> tuple[str, ...]:
    expected, actual, layout = comparison.expected, comparison.actual, comparison.layout
    retyped = expected.dtype != actual.dtype
    in_blocks = retyped and "block" in (expected.dtype.kind, actual.dtype.kind)
    dequantized = bool(expected.quantization or actual.quantization or in_blocks) and not comparison.same_scales
    applied = {
        "transposed": layout.is_transposed,
        "reshaped": layout.is_reshaped,
        "cast": retyped and not dequantized,
        "dequantized": dequantized,
        "folded": expected.is_folded,
    }
    return tuple(name for name, holds in applied.items() if holds)


def _what_was_done(comparison: Comparison, transforms: tuple[str, ...]) -> str | None:
    expected, actual = comparison.expected, comparison.actual
    if not comparison.measures.unequal:
        return "the same values" if transforms and "folded" not in transforms else None
    tolerated = "" if comparison.tolerance.is_exact else " or the tolerance"
    if (expected.quantization or actual.quantization) and not comparison.same_scales:
        return f"within half a step{tolerated}"
    if cast_types(expected, actual):
        return f"within one {cast_types(expected, actual)[-1]} step{tolerated}"
    return None if expected.is_folded else "within the tolerance"
