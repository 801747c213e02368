"""Where the scale of a quantized weight comes from."""

from __future__ import annotations

from mltool.arrays.tensor import Tensor
from mltool.model.graph import Node, Value
from mltool.model.semantics import Linear
from mltool.support.lazy import np
from mltool.weights.flow import Flow
from mltool.weights.inventory import Weight

_MOST_CHANNELS = 1 << 22


def has_product_scale(bias: Weight) -> bool:
    """Whether this is a bias whose scale is its input's times its kernel's, as integer arithmetic needs it."""
    quantization = bias.stored.quantization
    if quantization is None or quantization.scale.elements > _MOST_CHANNELS:
        return False
    ops = bias.bias_of or [use.node for use in bias.uses if use.part == "bias"]
    return any(_is_product(quantization.scale, op, bias) for op in ops)


def _is_product(scale: Tensor, op: Node, bias: Weight) -> bool:
    flow = bias.inventory.flow
    behaviour = flow.behaviour(op)
    data_position = 0
    if isinstance(behaviour, Linear):
        data_position = behaviour.data
    data = activation_scale(op.input(data_position), flow)
    kernel = bias.inventory.scale_at.get(op)
    if data is None or kernel is None:
        return False
    quantization = kernel.stored.quantization
    if not quantization or data.elements != 1 or quantization.scale.elements not in (1, scale.elements):
        return False
    own, of_data, of_kernel = (
        each.numpy().reshape(-1).astype(np.float64) for each in (scale, data, quantization.scale)
    )
    factors = [factor for factor in (1, op.setting("alpha")) if isinstance(factor, int | float)]
    return any(np.allclose(own, of_data * of_kernel * factor, rtol=1e-3, atol=0) for factor in factors)


def activation_scale(value: Value | None, flow: Flow) -> Tensor | None:
    """The nearest scale that is stated for a value, looking back past casts and reshapes."""
    if not value:
        return None
    for step in flow.steps_back(value):
        if scales := step.quantization():
            return scales.scale
    return None
