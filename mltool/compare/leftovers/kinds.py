"""The constants that a converter may drop or add."""

from __future__ import annotations

import re
from typing import NamedTuple

from mltool.compare.elements.ranges import every_value, is_filled_with, is_uniform
from mltool.compare.elements.rounding import LEAST_MASK
from mltool.formulas.expr import Expr
from mltool.model.semantics import Arithmetic, BatchNorm, Linear, Part, Plain
from mltool.support.lazy import np
from mltool.weights import names
from mltool.weights.inventory import Weight
from mltool.weights.uses import WeightUse

_OPTIMIZER_WORDS = {"optimizer", "OPTIMIZER_SLOT", "Adam", "Adam_1", "Momentum", "RMSProp", "ExponentialMovingAverage"}
_OF_ACTIVATIONS = re.compile(r"\.(input|input_global|output|activation|k|v)_scale\Z")
_INDEX_WORDS = re.compile(r"(^|[._/])(ids?|ind(ex|ices)|idxs?|seed\w*|rng\w*|shapes?|steps?)($|[._/:])", re.IGNORECASE)
# GPT-2 calls its causal mask `attn.bias`. A `weight_mask` prunes, and is no such mask.
_MASK_WORDS = re.compile(r"(?<!weight_)(?<!kernel_)(?<!bias_)mask(ed_bias)?$|(attn|attention)\.bias$", re.IGNORECASE)


class Leftover(NamedTuple):
    """The verdict on a constant that only one side has. `reason` says why it is harmless, or why not."""

    is_harmless: bool
    reason: str | None = None
    doubt: str | None = None


ZEROS = Leftover(True, "all zeros")
ONES = Leftover(True, "a scale of ones")
_NO_WEIGHT = Leftover(True, "no weight")
MASK = Leftover(True, "a mask")


def known_kind(weight: Weight) -> Leftover | None:
    """The verdicts that do not depend on which side has the constant. None if none of them applies."""
    if kind := weight.inventory.model.training_state.get(weight.name):
        return Leftover(True, kind)
    if weight.own_names[0].startswith("training_metrics/"):
        return Leftover(True, "the state of a metric")
    if _is_a_broken_scale(weight):
        return Leftover(False, "a scale of activations that is 0 or not finite")
    if weight.fault and weight.constant.layer:
        raise weight.fault  # Nothing can be said about codes that cannot be decoded.
    if not weight.holds_reals:
        if _holds_packed_weights(weight):
            return Leftover(False, "integers that may be packed weights")
        return _NO_WEIGHT
    if weight.constant.storage.fault:
        return Leftover(False)
    if not weight.is_parameter:
        return _NO_WEIGHT
    if weight.is_read is False:
        return Leftover(True, "nothing reads it")
    if _OPTIMIZER_WORDS.intersection(word for name in weight.own_names for word in names.words_of(name)):
        return Leftover(True, "optimizer state")
    if not weight.stored.dtype.is_real:
        return None
    if weight.is_variable and not weight.uses:
        return _by_its_name(weight)
    return _by_its_uses(weight)


def _is_a_broken_scale(weight: Weight) -> bool:
    """A weight's bad scale shows in its values. That of an activation shows nowhere, so it is checked here."""
    if not weight.is_variable or not _OF_ACTIVATIONS.search(weight.name) or not weight.is_scale:
        return False
    return not every_value(weight.stored, lambda values: np.isfinite(values) & (values != 0))


def without_effect(expr: Expr, part: Part | None) -> Leftover | None:
    if part in ("scale", "variance"):
        if is_filled_with(expr, 1):
            return ONES
    elif is_filled_with(expr, 0):
        return ZEROS
    return None


def _by_its_name(weight: Weight) -> Leftover | None:
    """With no consumer to say what it is, zeros or ones are known only as a bias, a state or a norm's vector."""
    if _is_named_a_mask(weight):
        return MASK
    word = names.last_word(weight.own_names[0])
    is_a_vector_with_a_part = weight.part and len(weight.shape) < 2
    if is_a_vector_with_a_part or weight.part == "bias" or re.search("state|bias", word):
        return without_effect(weight.stored, weight.part)
    if weight.long_axes < 2 and re.search("scal[ea]|gamma|lambda", word):
        return without_effect(weight.stored, "scale")
    return None


def is_named_a_state(weight: Weight) -> bool:
    """The initial state of a recurrent layer. The layer multiplies by it, but it is neither a scale nor a kernel."""
    return not weight.is_variable and bool(re.search("zeros|state", names.last_word(weight.own_names[0])))


def _by_its_uses(weight: Weight) -> Leftover | None:
    is_a_state = is_named_a_state(weight)
    if any(not use.is_inner for use in weight.kernel_uses) and not is_a_state:
        return None
    part: Part | None = None
    if not is_a_state and any(_part_in(use) in ("scale", "variance") for use in weight.uses):
        part = "scale"
    if found := without_effect(weight.stored, part):
        return found
    if weight.kernel_uses or belongs_to_a_layer(weight) or changes_a_kernel(weight):
        return None
    if part is None and _is_additive_mask(weight.stored):
        return MASK
    if weight.long_axes > 1 and is_binary(weight.stored) and not (part and is_uniform(weight.stored)):
        return MASK
    return None


def _part_in(use: WeightUse) -> Part | None:
    """Like `use.part`, but also in a batch norm that works on a constant, as one that standardizes a kernel does."""
    if isinstance(use.behaviour, BatchNorm):
        return use.behaviour.parts.get(use.position)
    return use.part


def _holds_packed_weights(weight: Weight) -> bool:
    """Whether integers with no known scales may be weights. Those of 64 bits, indices and masks are not."""
    dtype = weight.constant.dtype
    if dtype.kind != "int" or dtype.bits > 32 or weight.elements < 2 or weight.is_scale:
        return False
    if weight.uses:
        has_a_part = any(isinstance(use.behaviour, Linear | Plain) and use.part for use in weight.uses)
        is_multiplied = any(use.linear and use.linear.kind != "lookup" for use in weight.uses)
        return has_a_part or is_multiplied or (dtype.bits < 32 and not is_binary(weight.stored))
    return weight.is_variable and not _INDEX_WORDS.search(weight.own_names[0]) and not _is_named_a_mask(weight)


def is_binary(expr: Expr) -> bool:
    return every_value(expr, lambda values: (values == 0) | (values == 1))


def _is_additive_mask(expr: Expr) -> bool:
    return every_value(expr, lambda values: (values == 0) | (values <= -LEAST_MASK))


def _is_named_a_mask(weight: Weight) -> bool:
    if not _MASK_WORDS.search(weight.own_names[0]):
        return False
    return is_binary(weight.stored) or _is_additive_mask(weight.stored)


def changes_a_kernel(weight: Weight) -> bool:
    """As a pruning mask does: the graph computes a kernel from it."""
    flow = weight.inventory.flow
    readings = (each for use in weight.uses if use.is_inner for each in flow.readings.get(use.node, ()))
    for node, position, _ in readings:
        op = flow.behaviour(node)
        if isinstance(op, Linear) and position != 0 and position in op.kernels:
            return True
    return False


def belongs_to_a_layer(weight: Weight) -> bool:
    """As a norm's vector, or the bias of a kernel. What is added to a product of two activations is no bias."""
    flow = weight.inventory.flow
    ops = list(weight.bias_of)
    for use in weight.uses:
        if use.is_in_a_norm or (isinstance(use.behaviour, Linear) and use.part == "bias"):
            return True
        if use.behaviour == Arithmetic("-") and use.position == 1 and weight.long_axes < 2:
            ops += filter(None, [flow.linear_behind(use.node.input(0))])
    return any(op in weight.inventory.kernels for op in ops)
