"""The stored floats may be right, and ACTUAL's graph may still ruin them by quantizing them before it uses them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import suppress

from mltool.arrays import dtypes
from mltool.arrays.dtypes import integer_range
from mltool.arrays.quantization import Scales
from mltool.arrays.tensor import Tensor
from mltool.compare.audits.objections import Findings
from mltool.compare.claims import Claim
from mltool.compare.elements.ranges import every_value, is_filled_with, range_of
from mltool.compare.elements.rounding import MASKING, Rounding
from mltool.formulas.arithmetic import along, combine
from mltool.formulas.expr import Expr, FormulaError, Stored, axis_in
from mltool.model.graph import Node, Value
from mltool.model.semantics import Passthrough
from mltool.support.lazy import np
from mltool.tensors.statistics import extremes
from mltool.weights.inventory import Inventory, Weight

_RANGES = ("input_low", "input_high", "output_low", "output_high")
_MOST_SPARE_RANGE = 8  # Times the largest magnitude. It is what `Rounding.coarsest_half_step` allows to stored codes.


def _quantizers(weight: Weight) -> list[tuple[Node, Node | None]]:
    """The nodes that quantize it on the way to a use, each with the node that follows."""
    flow = weight.inventory.flow
    passed = dict.fromkeys(pair for use in weight.uses for pair in itertools.pairwise((*use.via, None)))
    return [(node, after) for node, after in passed if node and flow.behaviour(node) == Passthrough(quantizes=True)]


def audit_quantizers(claim: Claim, findings: Findings) -> None:
    if _quantizers(claim.form.lead):
        return  # EXPECTED does so too, and the scales are compared as constants.
    for node, after in _quantizers(claim.target):
        scales = Value(node, 0).quantization()
        given = claim.target.inventory.evaluator.at(node, 0)
        if given and set(_RANGES) <= set(node.roles):
            _audit_ranges(claim, node, given.expr, findings)
        elif after and _settings_differ(claim.target.inventory, node, after):
            findings.fault(claim, "scales", f"{after.name} dequantizes it with other scales than {node.name} had")
        elif scales and given and range_of(given.expr).largest < MASKING:
            _audit_scales(claim, node, scales, given.expr, findings)


def _settings_differ(inventory: Inventory, quantizer: Node, dequantizer: Node) -> bool:
    if not any(role and role.endswith("scale") for role in dequantizer.roles):
        return False
    for position in range(1, len(dequantizer.inputs)):
        before, after = (inventory.evaluator.at(node, position) for node in (quantizer, dequantizer))
        if before and after and not np.array_equal(before.expr.array().reshape(-1), after.expr.array().reshape(-1)):
            return True
    return False


def _audit_ranges(claim: Claim, node: Node, values: Expr, findings: Findings) -> None:
    """For an op like FakeQuantize, which has no scale, but rounds a range of inputs to `levels` points of another."""
    found = [claim.target.inventory.evaluator.at(node, node.roles.index(role)) for role in _RANGES]
    ends = [each.expr for each in found if each]
    levels = node.setting("levels")
    if len(ends) == len(_RANGES) and isinstance(levels, int) and levels > 1:
        with suppress(FormulaError):
            if harm := _harm_of_ranges(values, ends, levels):
                cause, deed = harm
                findings.fault(claim, cause, f"{node.name} {deed}")
            return
    findings.doubt(claim, f"{node.name} quantizes it with ranges that mltool cannot work out")


def _harm_of_ranges(values: Expr, ends: Sequence[Expr], levels: int) -> tuple[str, str] | None:
    """The cause, and what the op does to the values."""
    low, high, output_low, output_high = ends
    if not all(is_filled_with(combine("-", *pair), 0) for pair in ((low, output_low), (high, output_high))):
        return "scales", "maps it onto another range"
    largest = range_of(values).largest
    if largest >= MASKING:
        return None
    step = combine("/", combine("-", high, low), levels - 1)
    widest = range_of(step).largest
    if widest > _MOST_SPARE_RANGE * largest / levels > 0:
        return "coarse", f"quantizes it with a step of {widest:.3g}, far coarser than it needs"
    overshoots = combine("-", low, values), combine("-", values, high)
    if not all(every_value(combine("-", each, step), lambda beyond: beyond <= 0) for each in overshoots):
        return "clipped", "clips it at the ends of its range"
    return None


def _audit_scales(claim: Claim, node: Node, scales: Scales, values: Expr, findings: Findings) -> None:
    dtype = scales.zero_point.dtype if scales.zero_point else dtypes.UINT8
    if dtype.kind != "int":
        return
    step = extremes(scales.scale).absmax or 0.0
    if step / 2 > Rounding(values, values).coarsest_half_step(dtype) > 0:
        findings.fault(
            claim, "coarse", f"{node.name} quantizes it with a step of {step:.3g}, far coarser than it needs"
        )
    elif scales.block_size is None:
        with suppress(FormulaError):
            codes = combine("/", values, _spread(scales.scale, values, scales))
            if scales.zero_point:
                codes = combine("+", codes, _spread(scales.zero_point, values, scales))
            low, high = range_of(codes)
            lowest, highest = integer_range(dtype)
            if low < lowest - 1 or high > highest + 1:
                findings.fault(claim, "clipped", f"{node.name} clips it at the ends of {dtype}")


def _spread(numbers: Tensor, values: Expr, scales: Scales) -> Expr:
    """A scale or a zero point, shaped to broadcast over the values."""
    axes = []
    if numbers.elements > 1:
        axes.append(axis_in(values.shape, scales.axis or 0))
    return along(Stored(numbers), values.shape, axes)
