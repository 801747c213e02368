"""What only ACTUAL has. A converter adds shapes, scales, masks and tables, but no layer gains a weight."""

from __future__ import annotations

from mltool.compare.elements.ranges import every_value, range_of
from mltool.compare.leftovers.kinds import (
    MASK,
    ZEROS,
    Leftover,
    belongs_to_a_layer,
    changes_a_kernel,
    is_binary,
    is_named_a_state,
    known_kind,
)
from mltool.compare.leftovers.position_tables import StatedBase, encodes_positions
from mltool.formulas import moves
from mltool.model.graph import Node
from mltool.model.semantics import Arithmetic, Linear
from mltool.weights.flow import Flow
from mltool.weights.inventory import Weight
from mltool.weights.uses import WeightUse

_UNEXPLAINED = Leftover(True, "no variable, kernel or bias", "nothing in EXPECTED explains this new constant")
_MOST_STEPS = 3
_WINDOW_MASK = -100
_SLACK = 0.01  # A table of sines may have been quantized.


def extra(weight: Weight, stated: StatedBase | None) -> Leftover:
    if found := known_kind(weight):
        if found is ZEROS and _may_be_a_lost_table(weight):
            return _UNEXPLAINED
        return found
    if stated and weight.uses and not belongs_to_a_layer(weight) and encodes_positions(weight, stated):
        return Leftover(True, f"it encodes positions, with the base {stated.base:.10g}")
    if weight.is_variable:
        return Leftover(False, "a new variable")
    if weight.is_a_setting_of_a_layer:
        return _UNEXPLAINED  # A weights file would not have it.
    if any(_is_a_kernel(weight, use) for use in weight.kernel_uses):
        return Leftover(False, "a new kernel")
    if weight.long_axes > 1 and changes_a_kernel(weight) and not _is_the_input_of_layers(weight):
        return Leftover(False, "a kernel is computed from it")
    if belongs_to_a_layer(weight):
        return Leftover(False, f"a new {weight.stated_part or 'bias'}")
    unknown = [use.node.op for use in weight.uses if use.behaviour is None]
    if unknown and weight.long_axes > 1:
        return Leftover(False, f"a new matrix under {unknown[0]}, an op that mltool does not know")
    if _is_a_window_mask(weight):
        return MASK
    return _UNEXPLAINED


def _is_the_input_of_layers(weight: Weight) -> bool:
    """Linear ops take it as their data, as with relative positions. It has a batch axis, unlike a kernel."""
    is_data = all(isinstance(use.behaviour, Linear) and use.position == use.behaviour.data for use in weight.uses)
    return is_data and len(weight.shape) > 2 and weight.shape[0] == 1


def _may_be_a_lost_table(zeros: Weight) -> bool:
    """A matrix of zeros is known as a mask only where it is added to the scores of an attention."""
    flow = zeros.inventory.flow
    if zeros.long_axes < 2 or is_named_a_state(zeros):
        return False
    for use in zeros.uses:
        if use.linear:
            return True
        if isinstance(use.behaviour, Arithmetic) and not use.is_inner and not _leads_to_a_softmax(flow, use.node):
            return True
    return False


def _is_a_window_mask(weight: Weight) -> bool:
    """Swin masks with a mere -100. So small a number counts as a mask only where a softmax follows."""
    flow = weight.inventory.flow
    is_added = all(use.part == "bias" and _leads_to_a_softmax(flow, use.node) for use in weight.uses)
    return is_added and every_value(weight.stored, lambda values: (values == 0) | (values <= _WINDOW_MASK))


def _leads_to_a_softmax(flow: Flow, node: Node) -> bool:
    following = [node]
    for _ in range(_MOST_STEPS):
        following = [each.node for step in following[:_MOST_STEPS] for each in flow.readings.get(step, ())]
        if any("softmax" in each.op.lower() for each in following):
            return True
    return False


def _is_a_kernel(weight: Weight, use: WeightUse) -> bool:
    """A linear op may also take sines, masks or frequencies in a kernel's place. Those are not learned."""
    assert use.linear
    if use.linear.kind == "lookup":
        return not _is_a_table_of_sines(weight)
    if use.is_inner and use.position == use.linear.data:
        return False  # It is the constant input of a layer, such as a grid of positions.
    is_batched = use.linear.kind == "matrix" and len(weight.shape) > 3
    if (use.is_inner or is_batched) and is_binary(weight.stored):
        return False  # It picks elements of a table, or spreads a mask.
    if weight.long_axes > 1 or use.linear.kind != "matrix":
        return True
    # The frequencies are a vector that is multiplied by the positions, as the left operand or in an outer product.
    summed = [size for size, (letter, _) in zip(weight.shape, use.axes or (), strict=False) if letter == "I"]
    return use.position != 0 and summed != [1]


def _is_a_table_of_sines(table: Weight) -> bool:
    """At position 0, each sine is 0 and each cosine 1."""
    if not table.shape or not table.stored.dtype.is_real or range_of(table.stored).largest > 1 + _SLACK:
        return False
    first = moves.part(moves.reshape(table.stored, (-1, table.shape[-1])), 0, range(1))
    return every_value(first, lambda values: (abs(values) < _SLACK) | (abs(values - 1) < _SLACK))
