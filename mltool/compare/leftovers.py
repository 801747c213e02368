"""What no claim covers. It is harmless only when it is known for what it is."""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

from mltool.compare.coverage import covered_elements
from mltool.compare.elements.ranges import every_value, is_filled_with, is_uniform, range_of
from mltool.compare.elements.rounding import LEAST_MASK
from mltool.compare.placement.corners import ValueIndex, corners
from mltool.compare.planner import Planner
from mltool.formulas import moves
from mltool.formulas.expr import Expr
from mltool.model.semantics import Arithmetic, Linear, Part, Plain
from mltool.weights import names
from mltool.weights.inventory import Weight

_OPTIMIZER_WORDS = {"optimizer", "OPTIMIZER_SLOT", "Adam", "Adam_1", "Momentum", "RMSProp", "ExponentialMovingAverage"}
_INDEX_WORDS = re.compile(r"(^|[._/])(ids?|ind(ex|ices)|idxs?|seed\w*|rng\w*|shapes?|steps?)($|[._/:])", re.IGNORECASE)
_MASK_WORDS = re.compile(r"(?<!weight_)(?<!kernel_)(?<!bias_)mask(ed_bias)?$|(attn|attention)\.bias$", re.IGNORECASE)


class Leftover(NamedTuple):
    """Why it is harmless, or why not."""

    is_harmless: bool
    reason: str | None = None
    doubt: str | None = None


_NO_WEIGHT = Leftover(True, "no weight")
_ONES = Leftover(True, "a scale of ones")


def _holds_packed_weights(weight: Weight) -> bool:
    """Of integers with no known scales. Nobody packs into 64 bits, and a graph shows what it takes as an index."""
    dtype = weight.constant.dtype
    if dtype.kind != "int" or dtype.bits > 32 or weight.elements < 2 or weight.is_scale:
        return False
    if weight.uses:
        is_multiplied = any(use.linear and use.linear.kind != "lookup" for use in weight.uses)
        has_a_part = any(isinstance(use.behaviour, Linear | Plain) and use.part for use in weight.uses)
        return is_multiplied or has_a_part or (dtype.bits < 32 and not _is_binary(weight.stored))
    return weight.is_variable and not _INDEX_WORDS.search(weight.own_names[0]) and not _is_named_a_mask(weight)


def _is_binary(expr: Expr) -> bool:
    return every_value(expr, lambda values: (values == 0) | (values == 1))


def _is_additive_mask(expr: Expr) -> bool:
    return every_value(expr, lambda values: (values == 0) | (values <= -LEAST_MASK))


def _is_named_a_mask(weight: Weight) -> bool:
    return bool(_MASK_WORDS.search(weight.own_names[0])) and (
        _is_binary(weight.stored) or _is_additive_mask(weight.stored)
    )


def _without_effect(expr: Expr, part: Part | None, is_kernel: bool) -> Leftover | None:
    if is_kernel or not expr.elements:
        return None
    if part not in ("scale", "variance") and is_filled_with(expr, 0):
        return Leftover(True, "all zeros")
    if part in ("scale", "variance") and is_filled_with(expr, 1):
        return _ONES
    return None


def _known(weight: Weight) -> Leftover | None:
    """What holds on either side."""
    if weight.constant.storage.fault and weight.holds_reals:
        return Leftover(False)
    if not weight.holds_reals:
        return Leftover(False, "integers that may be packed weights") if _holds_packed_weights(weight) else _NO_WEIGHT
    if not weight.is_parameter:
        return _NO_WEIGHT
    if weight.is_read is False:
        return Leftover(True, "nothing reads it")
    if _OPTIMIZER_WORDS.intersection(word for name in weight.own_names for word in names.words_of(name)):
        return Leftover(True, "optimizer state")
    if not weight.stored.dtype.is_real:
        return None
    if weight.is_variable and not weight.uses:
        if _is_named_a_mask(weight):
            return Leftover(True, "a mask")
        # With no consumer to say what it is, zeros are known only as a bias, a mean or a state.
        is_state = weight.part is None and re.search("state|bias", names.last_word(weight.own_names[0]))
        return (
            _without_effect(weight.stored, weight.part, False) if is_state or _is_a_vector_with_a_part(weight) else None
        )
    if found := _without_effect(weight.stored, _part_of(weight), _is_multiplied_with_data(weight)):
        return found
    return Leftover(True, "a mask") if not weight.kernel_uses and _is_a_mask(weight) else None


def _is_multiplied_with_data(weight: Weight) -> bool:
    return any(not use.is_inner for use in weight.kernel_uses)


def _part_of(weight: Weight) -> Part | None:
    """A state of zeros may be read in several ways."""
    parts = {use.part for use in weight.uses} - {None}
    return "scale" if "scale" in parts else next(iter(parts), None)


def _is_a_vector_with_a_part(weight: Weight) -> bool:
    return weight.part == "bias" or (weight.part is not None and len(weight.shape) < 2)


def _is_a_mask(weight: Weight) -> bool:
    has_a_layer = any(use.is_in_a_norm for use in weight.uses) or _is_bias(weight) or _changes_a_kernel(weight)
    return not has_a_layer and (
        _is_additive_mask(weight.stored) or (weight.long_axes > 1 and _is_binary(weight.stored))
    )


def _changes_a_kernel(weight: Weight) -> bool:
    """As a pruning mask does: the graph computes a kernel from it."""
    flow = weight.inventory.flow
    readings = (each for use in weight.uses if use.is_inner for each in flow.readings.get(use.node, ()))
    return any(isinstance(op := flow.behaviour(node), Linear) and at and at in op.kernels for node, at, _ in readings)


def _is_bias(weight: Weight) -> bool:
    """Of a product with a weight. What is added to a product of two activations is a mask or the like."""
    is_stated = any(isinstance(use.behaviour, Linear) and use.part == "bias" for use in weight.uses)
    flow = weight.inventory.flow
    subtractions = (
        use.node for use in weight.uses if use.behaviour == Arithmetic("-") and use.position and weight.long_axes < 2
    )
    ops = (*weight.bias_of, *(flow.linear_behind(node.input(0)) for node in subtractions))
    return is_stated or any(op in weight.inventory.kernels for op in ops)


def extra(weight: Weight) -> Leftover:
    """A converter adds shapes, scales, masks and tables, but no layer gains a weight."""
    if found := _known(weight):
        return found
    if weight.is_variable:
        return Leftover(False, "a new variable")
    if any(use.linear and _is_a_kernel(weight, use.linear, use.position) for use in weight.uses):
        return Leftover(False, "a new kernel")
    if weight.long_axes > 1 and _changes_a_kernel(weight):
        return Leftover(False, "a kernel is computed from it")
    if _is_bias(weight) or any(use.is_in_a_norm for use in weight.uses):
        return Leftover(False, f"a new {weight.stated_part or 'bias'}")
    unknown = [use.node.op for use in weight.uses if use.behaviour is None]
    if unknown and weight.long_axes > 1:
        return Leftover(False, f"a new matrix under {unknown[0]}, an op that mltool does not know")
    return Leftover(True, "no variable, kernel or bias", "nothing in EXPECTED explains this new constant")


def _is_a_kernel(weight: Weight, op: Linear, position: int) -> bool:
    """Rotary frequencies are multiplied by the positions, and a table of sines is looked up."""
    if op.kind == "lookup":
        is_bounded = weight.shape and weight.stored.dtype.is_real and range_of(weight.stored).largest <= 1.01
        return not (is_bounded and _starts_as_sines_do(weight))
    is_outer_product = op.kind == "matrix" and all(
        size == 1 for size, (letter, _) in zip(weight.shape, weight.axes or (), strict=False) if letter == "I"
    )
    return weight.long_axes > 1 or (
        not (is_outer_product and weight.axes) and not (position == 0 and weight.long_axes < 2)
    )


def _starts_as_sines_do(table: Weight) -> bool:
    """At position 0, each sine is 0 and each cosine 1."""
    first = moves.part(moves.reshape(table.stored, (-1, table.shape[-1])), 0, range(1))
    return every_value(first, lambda values: (abs(values) < 0.01) | (abs(values - 1) < 0.01))


def _pattern_of(weight: Weight) -> str:
    """What the same weight of every layer is called."""
    return re.sub(r"(?<=[./])[0-9]+(?=[./])", "", weight.own_names[0])


class Losses:
    """What EXPECTED computes with and ACTUAL lacks."""

    def __init__(self, planner: Planner) -> None:
        self._planner, self._plan = planner, planner.plan

    def missing(self, weight: Weight) -> Leftover:
        """Of a weight with no claim."""
        if found := _known(weight):
            is_odd = found is _ONES and _pattern_of(weight) in self._patterns_with_ones
            return Leftover(False, "a scale of ones, but ACTUAL has kept the others of its kind") if is_odd else found
        if original := self._tied_to(weight):
            return Leftover(True, f"a copy of {original.own_names[0]}")
        results = self._planner.computed_from(weight)
        if results and all(use.is_inner for use in weight.uses):
            harmless = [_without_effect(form.expr, form.part, bool(form.kernel_uses)) for form in results]
            if all(harmless):
                return Leftover(True, "what is computed from it has no effect")
        if not results and weight.uses and all(use.is_inner for use in weight.uses):
            return Leftover(False, "it may have been computed ahead, by ops that mltool cannot work out")
        return Leftover(False)

    def partly_missing(self, weight: Weight) -> Leftover | None:
        """Of a weight with claims, which may leave out some of its uses or some of its elements."""
        plan, claims = self._plan, self._plan.claims_on(weight)
        if plan.is_kept(weight):
            if any(claim.form.may_drop for claim in claims) or (weight.is_table and claims[0].placed_by == "map"):
                return None
            lost = weight.elements - covered_elements(weight, claims)
            return Leftover(False, f"{lost:,} of its {weight.elements:,} elements are nowhere") if lost else None
        needed = [form for form in self._planner.computed_from(weight) if plan.is_open(form)]
        needed = [form for form in needed if not _without_effect(form.expr, form.part, bool(form.kernel_uses))]
        nodes = [node for form in needed for use in form.uses for node in plan.left_out_at(use)]
        nodes += [node for node in plan.unserved(weight) if node not in plan.expected.flow.constant_valued]
        if not nodes or (not needed and _known(weight)):
            return None
        return Leftover(False, f"nothing stands for its use in {nodes[0].name}")

    @cached_property
    def _patterns_with_ones(self) -> set[str]:
        """A converter that drops a scale of ones drops them all. If it does not, a lost one is a lost norm."""
        kept = (each for each in self._plan.claims if each.form.is_plain and each.form.lead.is_parameter)
        in_norms = (each.form.lead for each in kept if any(use.is_in_a_norm for use in each.target.uses))
        return {_pattern_of(weight) for weight in in_norms if is_filled_with(weight.stored, 1)}

    @cached_property
    def _claimed(self) -> ValueIndex:
        plan = self._plan
        weights = (weight for weight in plan.expected.weights if plan.claims_on(weight) and weight.is_distinctive)
        return ValueIndex(plan, self._planner.verifier.tolerance, weights, lambda weight: weight.elements, bool)

    def _tied_to(self, weight: Weight) -> Weight | None:
        """Checkpoints repeat a tied embedding, and the bias of its output layer. Exports repeat it transposed."""
        needs_a_consumer = weight.uses and self._plan.actual.model.op_counts()
        if needs_a_consumer or weight.elements < 2 or weight.elements not in self._claimed:
            return None
        for other in self._claimed.near(weight.elements, corners(weight.stored), weight.stored):
            shorter, longer = sorted((weight.scope, other.scope), key=len)
            is_a_bias = weight.part == other.part == "bias" and longer[: len(shorter)] == shorter
            may_be_tied = weight.is_table or other.is_table or is_a_bias
            if (
                may_be_tied
                and self._planner.verifier.holds(self._planner.plain(other), weight)
                and not is_uniform(weight.stored)
            ):
                return other
        return None
