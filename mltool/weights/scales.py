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
    data = activation_scale(op.input(behaviour.data if isinstance(behaviour, Linear) else 0), flow)
    kernel = bias.inventory.scale_at.get(op)
    quantization = kernel and kernel.stored.quantization
    if data is None or not quantization or data.elements != 1 or quantization.scale.elements not in (1, scale.elements):
        return False
    own, first, second = (each.numpy().reshape(-1).astype(np.float64) for each in (scale, data, quantization.scale))
    alpha = op.setting("alpha")
    return any(
        np.allclose(own, first * second * factor, 1e-3, 0) for factor in (1, alpha) if isinstance(factor, int | float)
    )


def activation_scale(value: Value | None, flow: Flow) -> Tensor | None:
    """The nearest that is stated, back past casts and reshapes."""
    found = (step.quantization() for step in flow.steps_back(value)) if value else ()
    return next((scales.scale for scales in found if scales), None)
