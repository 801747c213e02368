"""Which stored tensors make up one layer, as their names tell. No value is read."""

from __future__ import annotations

from collections.abc import Mapping

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.tensor import Tensor
from mltool.model.quantized_layers import QuantizedLayer

STATE = ".quant_state.bitsandbytes__"
# For codes that are not stored under their weight's name: their ending, and the weight's.
_PACKED_ENDINGS = {".qweight": ".weight", ".weight_packed": ".weight", "_blocks": ""}
# What follows the weight's name in the name of a part.
_AFTER_THE_WEIGHT = (
    *("_scale", "_scale_inv", "_scales", "_global_scale", "_zero_point", "_g_idx", "_shape"),
    *(".absmax", ".quant_map", ".nested_absmax", ".nested_quant_map", f"{STATE}nf4", f"{STATE}fp4"),
)
# What stands in place of the word `weight`.
_IN_THE_MODULE = ("scales", "qzeros", "g_idx", "SCB", "weight_format")
_OF_ACTIVATIONS = (
    *("input_scale", "input_zero_point", "input_global_scale"),
    *("output_scale", "output_zero_point", "activation_scale"),
)
_OF_THE_CACHE = tuple(f".{who}_{what}" for who in ("q", "k", "v", "kv") for what in ("scale", "zero_point"))


def find_layers(tensors: Mapping[str, Tensor], *, is_stated: bool, is_known: bool) -> dict[str, QuantizedLayer]:
    """By the name of the codes. `is_stated` if the config names a method, and `is_known` if mltool decodes that."""
    layers = {}
    for name, tensor in tensors.items():
        layer = _layer_of(name, tensors)
        if _has_codes(tensor, layer, is_stated, is_known):
            layers[name] = layer
    # Packed zero points look like codes.
    parts = {part for layer in layers.values() for part in layer.parts.values()}
    return {name: layer for name, layer in layers.items() if name not in parts}


def find_cache_scales(tensors: Mapping[str, Tensor]) -> frozenset[str]:
    """Those of a quantized cache of keys and values: one number, or one for each head."""
    named = (tensor for name, tensor in tensors.items() if name.endswith(_OF_THE_CACHE))
    return frozenset(tensor.name for tensor in named if _is_at_most_a_vector(tensor))


def _is_at_most_a_vector(tensor: Tensor) -> bool:
    return sum(size > 1 for size in tensor.shape) < 2


def _layer_of(codes: str, tensors: Mapping[str, Tensor]) -> QuantizedLayer:
    """What would belong to this tensor, if it held codes."""
    weight = codes
    for ending, replacement in _PACKED_ENDINGS.items():
        if codes.endswith(ending):
            weight = codes.removesuffix(ending) + replacement
    parts = {key: weight + key for key in _AFTER_THE_WEIGHT}
    activation_scales = []
    if weight.rpartition(".")[2] == "weight":
        module = weight.removesuffix("weight")
        parts |= {key: module + key for key in _IN_THE_MODULE}
        activation_scales = [module + key for key in _OF_ACTIVATIONS]
    return QuantizedLayer(
        weight,
        {key: name for key, name in parts.items() if name in tensors},
        tuple(name for name in activation_scales if name in tensors),
    )


def _has_codes(tensor: Tensor, layer: QuantizedLayer, is_stated: bool, is_known: bool) -> bool:
    if any(key.startswith(STATE) for key in layer.parts):
        return True  # bitsandbytes may store its bytes under any dtype.
    if tensor.dtype not in dtypes.BY_NAME:
        return bool(layer.parts)  # It is lost with its shard.
    if not _may_hold_codes(tensor.dtype) or len(tensor.shape) < 2:
        return False
    has_a_packed_ending = layer.weight != tensor.name
    is_named_a_weight = has_a_packed_ending or layer.weight.rpartition(".")[2] == "weight"
    if not is_stated:
        return is_named_a_weight and bool(layer.parts)
    if not is_known:
        return True
    # Codes that have lost all their scales are still codes.
    return is_named_a_weight or bool(layer.parts) or tensor.dtype.kind == "float"


def _may_hold_codes(dtype: DType) -> bool:
    if dtype.kind == "int":
        return dtype.bits <= 32
    return dtype.kind == "float" and dtype.bits <= 8
