"""The rules `saturated` and `scale-mismatch`, for a bias that is added to the integers of a linear op."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from mltool.arrays.quantization import Quantization
from mltool.checks.elements import count_where, first_where
from mltool.checks.findings import Finding, about_constant
from mltool.model.graph import Constant, Node
from mltool.model.semantics import Linear
from mltool.support.lazy import Array, np
from mltool.support.wording import counted
from mltool.weights.inventory import Inventory
from mltool.weights.scales import activation_scale, has_product_scale


def bias_findings(bias: Constant, quantization: Quantization, inventory: Callable[[], Inventory]) -> Iterator[Finding]:
    """Narrower types are left out: their scale is chosen so that the largest value is at the end of the range."""
    dtype = quantization.codes.dtype
    if dtype.kind != "int" or dtype.bits < 32:
        return
    end = 2.0 ** (dtype.bits - 1) * (1 - 2.0**-23)  # A quantizer may clip in float32, which is a little short.

    def is_at_the_end(codes: Array) -> Array:
        found: Array = np.abs(codes.astype(np.float64)) >= end
        return found

    index = first_where(bias, is_at_the_end)
    if index is not None:
        cause = f"has {counted(count_where(bias, is_at_the_end), 'value')} at the end of {dtype}"
        yield about_constant(bias, "saturated", "warning", cause, index)
    weight = inventory().weight_of[bias]
    if any(_multiplies_integers(op, inventory()) for op in weight.bias_of) and not has_product_scale(weight):
        yield about_constant(bias, "scale-mismatch", "warning", "has a scale other than its input's times its kernel's")


def _multiplies_integers(op: Node, inventory: Inventory) -> bool:
    """With one scale for its input, and at most one for each channel. A recurrent layer has its own conventions."""
    linear = inventory.flow.behaviour(op)
    kernel = inventory.scale_at.get(op)
    if not isinstance(linear, Linear) or linear.kind == "recurrent" or kernel is None:
        return False
    data = op.input(linear.data)
    kernel_quantization = kernel.stored.quantization
    if data is None or kernel_quantization is None or kernel_quantization.block_size:
        return False
    scale = activation_scale(data, inventory.flow)
    return scale is not None and scale.elements == 1
