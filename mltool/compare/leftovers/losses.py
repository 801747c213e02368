"""What EXPECTED computes with and ACTUAL lacks."""

from __future__ import annotations

from functools import cached_property

from mltool.compare.claims import Form
from mltool.compare.coverage import covered_elements
from mltool.compare.elements.ranges import is_filled_with, is_uniform
from mltool.compare.leftovers.checkpoints import CheckpointLosses
from mltool.compare.leftovers.kinds import ONES, Leftover, known_kind, without_effect
from mltool.compare.leftovers.position_tables import encodes_positions, stated_base
from mltool.compare.placement.corners import ValueIndex, corners
from mltool.compare.planner import Planner
from mltool.weights import names
from mltool.weights.inventory import Weight

_NOT_HELD_AGAINST_TABLES = "exporters turn it into tables, which were not held against it"
_BY_NAME_ALONE = "it is taken for optimizer state by its name alone"


def _has_an_effect(form: Form) -> bool:
    return bool(form.kernel_uses) or not without_effect(form.expr, form.part)


def _may_be_tied(one: Weight, other: Weight) -> bool:
    """Checkpoints repeat a tied embedding, and the bias of its output layer. Exports repeat it transposed."""
    shorter, longer = sorted((one.scope, other.scope), key=len)
    are_biases_of_one_module = one.part == other.part == "bias" and longer[: len(shorter)] == shorter
    # Keras's legacy form stores a shared layer again with each nested model that has it.
    share_a_name = not set(one.own_names).isdisjoint(other.own_names)
    return one.is_table or other.is_table or are_biases_of_one_module or share_a_name


class Losses:
    """Judges the weights of EXPECTED that ACTUAL lacks, wholly or in part. The plan must be complete."""

    def __init__(self, planner: Planner) -> None:
        self._planner, self._plan = planner, planner.plan
        self._of_checkpoints = CheckpointLosses(planner)
        self.rotary_base = stated_base(planner.plan.expected)

    def missing(self, weight: Weight) -> Leftover:
        """For a weight with no claim."""
        if found := self._of_checkpoints.missing(weight):
            return found
        found = known_kind(weight)
        if found and found.reason == "optimizer state" and self._plan.expected.model.pickled_names:
            return found._replace(doubt=_BY_NAME_ALONE)  # A pickle shows a real optimizer by its structure.
        if found is ONES and names.without_numbers(weight.own_names[0]) in self._kept_with_ones:
            return Leftover(False, "a scale of ones, but ACTUAL has kept the others of its kind")
        if found:
            return found
        if weight.is_a_setting_of_a_layer and not self._plan.actual.has_a_graph and self._has_folded_nothing:
            return Leftover(True, "a layer's setting, which no weights file holds")
        computes_positions = self._plan.actual.has_a_graph or self._plan.actual.model.format == "gguf"
        if names.last_word(weight.own_names[0]) == "inv_freq" and len(weight.shape) == 1 and computes_positions:
            if encodes_positions(weight, self.rotary_base):
                return Leftover(True, "rotary frequencies")
            return Leftover(True, "rotary frequencies", _NOT_HELD_AGAINST_TABLES)
        if original := self._tied_to(weight):
            return Leftover(True, f"a copy of {original.own_names[0]}")
        if weight.uses and all(use.is_inner for use in weight.uses):
            results = self._planner.computed_from(weight)
            if not results:
                return Leftover(False, "it may have been computed ahead, by ops that mltool cannot work out")
            if not any(map(_has_an_effect, results)):
                return Leftover(True, "what is computed from it has no effect")
        return Leftover(False)

    def partly_missing(self, weight: Weight) -> Leftover | None:
        """For a weight with claims, which may leave out some of its elements or some of its uses."""
        if self._plan.is_fully_claimed(weight):
            return self._lost_elements(weight)
        return self._lost_uses(weight)

    def _lost_elements(self, weight: Weight) -> Leftover | None:
        claims = self._plan.claims_on(weight)
        may_drop = any(claim.form.may_drop and claim.form.lead is weight for claim in claims)
        if may_drop or (weight.is_table and claims[0].placed_by == "map"):
            return None
        lost = weight.elements - covered_elements(weight, claims)
        if not lost:
            return None
        return Leftover(False, f"{lost:,} of its {weight.elements:,} elements are nowhere")

    def _lost_uses(self, weight: Weight) -> Leftover | None:
        plan = self._plan
        needed = [form for form in self._planner.computed_from(weight) if plan.is_open(form) and _has_an_effect(form)]
        nodes = [node for form in needed for use in form.uses for node in plan.left_out_at(use)]
        nodes += [node for node in plan.unserved(weight) if node not in plan.expected.flow.constant_valued]
        if not nodes or (not needed and known_kind(weight)):
            return None
        return Leftover(False, f"nothing stands for its use in {nodes[0].name}")

    @cached_property
    def _has_folded_nothing(self) -> bool:
        return all(claim.form.is_plain for claim in self._plan.claims)

    @cached_property
    def _kept_with_ones(self) -> set[str]:
        """The names, without layer numbers, of the norm scales that ACTUAL has kept although they are all ones.

        A converter that drops such scales drops them all. So if it kept one layer's, a missing one is a lost norm.
        """
        kept = (each for each in self._plan.claims if each.form.is_plain and each.form.lead.is_parameter)
        in_norms = (each.form.lead for each in kept if any(use.is_in_a_norm for use in each.target.uses))
        return {names.without_numbers(weight.own_names[0]) for weight in in_norms if is_filled_with(weight.stored, 1)}

    @cached_property
    def _claimed(self) -> ValueIndex:
        plan = self._plan
        weights = (weight for weight in plan.expected.weights if plan.claims_on(weight) and weight.is_distinctive)
        return ValueIndex(plan, self._planner.verifier.tolerance, weights, lambda weight: weight.elements, bool)

    def _tied_to(self, weight: Weight) -> Weight | None:
        needs_a_consumer = weight.uses and self._plan.actual.has_a_graph
        if needs_a_consumer or weight.elements < 2 or weight.elements not in self._claimed or is_uniform(weight.stored):
            return None
        near = self._claimed.near(weight.elements, corners(weight.stored), weight.stored)
        tied = (self._planner.plain(other) for other in near if _may_be_tied(weight, other))
        return next((form.lead for form in tied if self._planner.verifier.holds(form, weight)), None)
