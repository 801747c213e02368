"""From claims and leftovers to the lines of the answer."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from mltool.arrays.boxes import coordinates_of
from mltool.compare.arrangement.transposes import Orienter
from mltool.compare.audits.objections import Fault, Findings
from mltool.compare.claims import Claim
from mltool.compare.elements.block_errors import blocked
from mltool.compare.elements.comparison import Comparison
from mltool.compare.elements.ranges import is_uniform
from mltool.compare.options import Options
from mltool.compare.planner import Planner
from mltool.compare.results import ORIENTED_BY_VALUE, FirstMismatch, Pair, Status
from mltool.compare.verifier import Arranged, Verified
from mltool.formulas.expr import dtype_of
from mltool.formulas.moves import Reshaped, Transposed
from mltool.model.quantized_layers import Objection
from mltool.support import progress
from mltool.weights.inventory import Weight

if TYPE_CHECKING:
    from mltool.compare.diagnoses.order import Diagnostician
    from mltool.compare.leftovers.kinds import Leftover

_PAIRED_BY = {"map": "name", "name": "name", "value": "value", "copy": "value"}  # All else is context.
_DISPUTED = "the weights of its kind contradict each other about their layout"
_BACKWARDS = "it is only within the rounding of EXPECTED, which is the quantized one"


class Verdict(NamedTuple):
    """A pair, and what a report needs beyond it."""

    pair: Pair
    expected: Weight | None
    actual: Weight | None
    claim: Claim | None = None
    comparison: Comparison | None = None
    is_harmless: bool = False  # A leftover that is known for what it is.
    fails_by_doubt: bool = False  # It would pass without --strict.


def error_of(line: Verdict) -> float:
    """Infinite where the two could not be compared."""
    if line.pair.rel_l2 is None or math.isnan(line.pair.rel_l2):
        return math.inf
    return line.pair.rel_l2


def _alias(weight: Weight) -> str | None:
    familiar = weight.own_names[0]
    if familiar == weight.name:
        return None
    return familiar


class Judge:
    """Gives each claim and leftover its status. It verifies a claim only when it is asked for its lines."""

    def __init__(self, planner: Planner, findings: Findings, options: Options) -> None:
        self._planner, self._findings, self._options = planner, findings, options
        self.orienter = Orienter(planner.plan.claims)

    @cached_property
    def _diagnostician(self) -> Diagnostician:
        from mltool.compare.diagnoses.order import Diagnostician

        return Diagnostician(self._planner)

    def lines(self, claim: Claim) -> list[Verdict]:
        """One for each weight of EXPECTED that went into it."""
        verified = self._planner.verifier.verify(claim, self.orienter)
        shared = self._pair(claim, verified)
        comparison = verified.comparison
        if comparison and not (comparison.measures.differs or comparison.measures.both_nan):
            comparison = None  # A report has nothing to show of it.
        lines = []
        for weight in claim.form.weights:
            pair = shared
            if weight is not claim.form.lead:
                others = tuple(each for each in shared.transforms if each != "renamed")
                transforms = self._renamed(weight, claim.target) + others
                pair = replace(shared, expected=weight.name, alias=_alias(weight), transforms=transforms)
            fails_by_doubt = not pair.ok and self._is_allowed(pair.status)
            lines.append(Verdict(pair, weight, claim.target, claim, comparison, fails_by_doubt=fails_by_doubt))
        return lines

    def _is_allowed(self, status: Status) -> bool:
        return status in ("equal", "close") or (status == "converted" and self._options.allow_converted)

    def _renamed(self, weight: Weight, target: Weight) -> tuple[str, ...]:
        if weight.name == target.name or self._planner.plan.is_one_to_one:
            return ()
        return ("renamed",)

    def _pair(self, claim: Claim, verified: Verified) -> Pair:
        form, target = claim.form, claim.target
        comparison, arranged = verified.comparison, verified.arranged
        transforms = self._renamed(form.lead, target)
        if comparison and arranged:
            transforms += _transforms(arranged, comparison)
        else:
            _require_readable(claim)
        fault = self._findings.faults.get(claim)
        if not verified.passes:
            with progress.unreported():
                fault = self._diagnostician.why_different(claim, verified) or Fault(None, "")
        objection = _objection(claim)
        if objection and objection.is_certain and not fault:
            fault = Fault("config", objection.reason)
        status = _status(fault, transforms, comparison)
        if fault:
            doubt = None
        elif objection:
            doubt = objection.reason
        else:
            doubt = self._doubt(claim, verified)
        expr = arranged.expr if arranged else form.expr
        formula = None
        if expr is not form.lead.stored:
            formula = expr.formula()
        measures = None
        if comparison and dtype_of(form.expr).bits:  # Strings have no distances.
            measures = comparison.measures
        elements = form.expr.elements if comparison else form.lead.elements
        return Pair(
            form.lead.name,
            target.name,
            status,
            ok=self._is_allowed(status) and not (doubt and self._options.strict),
            elements=elements,
            reason=_reason(claim, verified, fault, transforms),
            transforms=transforms,
            paired_by=_PAIRED_BY.get(claim.placed_by, "context"),
            mismatches=comparison and comparison.measures.mismatches,
            first=comparison and _first_mismatch(comparison),
            max_abs=measures and measures.max_abs,
            rel_l2=measures and measures.rel_l2,
            cosine=measures and max(-1.0, min(1.0, measures.cosine)),
            formula=formula,
            doubt=doubt,
            cause=fault and fault.cause,
            alias=_alias(form.lead),
        )

    def _doubt(self, claim: Claim, verified: Verified) -> str | None:
        """Why a pair whose values agree might still be wrong. A map settles place and layout, but not rounding."""
        audited = self._findings.doubts.get(claim)
        if audited and claim.placed_by != "map":
            return audited
        if claim.form.doubt:
            return claim.form.doubt
        if verified.comparison and verified.comparison.rounding.backwards:
            return _BACKWARDS
        if claim.placed_by == "map":
            return None
        is_ambiguous = verified.choice.is_ambiguous and claim.form.lead.is_parameter and not is_uniform(claim.form.expr)
        if (is_ambiguous or claim.placed_by == "value") and self.orienter.is_disputed(claim.form, claim.target):
            return _DISPUTED
        if is_ambiguous:
            return ORIENTED_BY_VALUE
        return None

    def leftover(self, weight: Weight, found: Leftover) -> Verdict:
        options = self._options
        doubt = None
        if options.allow_converted and not options.common:
            doubt = found.doubt
        ok = options.common or (options.allow_converted and found.is_harmless and not (doubt and options.strict))
        fails_by_doubt = bool(doubt) and not ok
        if weight.inventory is self._planner.plan.expected:
            pair = Pair(
                weight.name, None, "missing", ok, weight.elements, found.reason, doubt=doubt, alias=_alias(weight)
            )
            return Verdict(pair, weight, None, is_harmless=found.is_harmless, fails_by_doubt=fails_by_doubt)
        pair = Pair(None, weight.name, "extra", ok, weight.elements, found.reason, doubt=doubt)
        return Verdict(pair, None, weight, is_harmless=found.is_harmless, fails_by_doubt=fails_by_doubt)


def _objection(claim: Claim) -> Objection | None:
    """How the weight of ACTUAL contradicts its quantization config. If EXPECTED's does too, that is no difference."""
    before, after = claim.form.lead.constant, claim.target.constant
    found = after.node.graph.objection_to(after)
    if found and found != before.node.graph.objection_to(before):
        return found
    return None


def _require_readable(claim: Claim) -> None:
    """For a pair whose shapes allow no comparison. An unreadable tensor is an error, and its shape means nothing."""
    for weight in (*claim.form.weights, claim.target):
        if not weight.constant.storage.encoded:
            weight.constant.require_readable()


def _status(fault: Fault | None, transforms: tuple[str, ...], comparison: Comparison | None) -> Status:
    if fault or comparison is None:
        return "different"
    if transforms:
        return "converted"
    if comparison.measures.differs:
        return "close"
    return "equal"


def _first_mismatch(comparison: Comparison) -> FirstMismatch | None:
    first, expr = comparison.measures.first, comparison.expected
    if first is None or dtype_of(expr).kind == "opaque":
        return None
    index = coordinates_of(first.position, expr.shape)
    located = expr.locate(index)
    if located:
        _, index = located  # From the formula's coordinates to those of the stored tensor.
    return FirstMismatch(index, first.expected, first.actual)


def _transforms(arranged: Arranged, comparison: Comparison) -> tuple[str, ...]:
    form, layout = arranged
    before, after = dtype_of(comparison.expected), dtype_of(comparison.actual)
    in_blocks = before != after and "block" in (before.kind, after.kind)
    dequantized = (comparison.rounding.is_quantized or in_blocks) and not comparison.same_scales
    inner = form.expr
    moved = set()
    while isinstance(inner, Transposed | Reshaped):
        moved.add(type(inner))
        inner = inner.inner
    applied = {
        "transposed": layout.is_transposed or Transposed in moved,
        "reshaped": layout.is_reshaped or Reshaped in moved,
        "rearranged": bool(form.reordering) or (bool(inner.operands) and not inner.is_computed),
        "cast": before != after and not dequantized,
        "dequantized": dequantized,
        "folded": form.expr.is_computed,
    }
    return tuple(name for name, holds in applied.items() if holds)


def _reason(claim: Claim, verified: Verified, fault: Fault | None, transforms: tuple[str, ...]) -> str | None:
    note = claim.form.note
    if not note and verified.arranged:
        note = verified.arranged.form.reordering
    if claim.form.lead.stored.is_computed:
        note = ", ".join(filter(None, ("merged with the adapter", note)))
    clauses: list[str | None]
    if fault:
        clauses = [fault.reason]
        if note and not verified.passes:
            clauses.append(f"expected: {note}")
    else:
        clauses = [note]
        if verified.comparison:
            clauses.append(_how_close(verified.comparison, transforms))
    return "; ".join(filter(None, clauses)) or None


def _how_close(comparison: Comparison, transforms: tuple[str, ...]) -> str | None:
    if not comparison.measures.differs:
        if transforms and "folded" not in transforms:
            return "the same values"
        return None
    tolerance, rounding = comparison.tolerance, comparison.rounding
    tolerated = ""
    if not tolerance.is_exact or tolerance.rel_l2:
        tolerated = " or the tolerance"
    if blocks := blocked(rounding):
        return f"within the error of {blocks.dtype}{tolerated}"
    if rounding.is_quantized and not comparison.same_scales:
        return f"within half a step{tolerated}"
    if rounding.cast_type:
        return f"within one {rounding.cast_type} step{tolerated}"
    if comparison.expected.is_computed:
        return None
    return "within the tolerance"
