"""The rules `zero-weight` and `empty-weight`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from mltool.arrays.dequantization import dequantized
from mltool.arrays.quantization import Quantization
from mltool.checks.elements import is_all_zero
from mltool.checks.findings import Finding, about_constant
from mltool.model.graph import Constant
from mltool.support.wording import shape_text
from mltool.weights import names
from mltool.weights.inventory import Inventory
from mltool.weights.uses import WeightUse

# Tensors with these words in their names are often all zero, at least before training.
_NO_KERNEL = re.compile(
    r"bias|mask|cache|state|buffer|pos|token(?!_emb)|scale|zero|mean|var|gate\b|queue|exp_avg|momentum", re.IGNORECASE
)


def blank_findings(
    tensor: Constant, quantization: Quantization | None, inventory: Callable[[], Inventory]
) -> Iterator[Finding]:
    """The inventory is only made for a tensor that is blank, since few are."""
    holds_reals = tensor.dtype.is_inexact or quantization or tensor.layer
    if not holds_reals:
        return
    if not tensor.elements:
        if _is_a_kernel(tensor, inventory()):
            yield about_constant(tensor, "empty-weight", "warning", f"has no elements: {shape_text(tensor.shape)}")
        return
    is_matrix = tensor.layer or sum(size > 1 for size in tensor.shape) > 1
    if is_matrix and _is_blank(tensor, quantization) and _is_a_kernel(tensor, inventory()):
        yield about_constant(tensor, "zero-weight", "warning", "is all zero")


def _is_blank(tensor: Constant, quantization: Quantization | None) -> bool:
    """Zeroed bytes are as bad as zero values, whatever the zero point makes of them."""
    if is_all_zero(tensor):
        return True
    if quantization is None or is_all_zero(quantization.scale):
        return False  # Lost scales have a rule of their own.
    return is_all_zero(dequantized(tensor, quantization))


def _is_a_kernel(tensor: Constant, inventory: Inventory) -> bool:
    """Graphs have sound zeros too: first states, paddings, masks."""
    weight = inventory.weight_of[tensor]
    if tensor.name in inventory.model.training_state or weight.is_scale:
        return False
    if weight.uses:
        return any(not _is_a_first_state(use, inventory) for use in weight.kernel_uses)
    if not weight.is_variable or "optimizer" in tensor.name.lower():
        return False
    name = weight.own_names[0]
    if names.part_in_name(name) == "scale" and len(tensor.shape) > 1:
        return True
    if len(tensor.shape) < 2:
        return names.last_word(name) in ("weight", "kernel")  # A stub has lost its shape too.
    return not _NO_KERNEL.search(names.last_word(name))


def _is_a_first_state(use: WeightUse, inventory: Inventory) -> bool:
    """A linear op takes it where it takes its data, and multiplies it with a weight."""
    if use.linear is None or use.position != use.linear.data:
        return False
    return len(inventory.operands[use.node]) > 1
