"""The tensors of a file as a graph of weights. A tie is listed once, with its other names as aliases."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping

from mltool.arrays.quantization import Quantization, Scales, can_be_quantized, quantization
from mltool.arrays.tensor import Tensor
from mltool.formats.origin import Origin
from mltool.formats.pytorch.naming import Contents
from mltool.model.graph import Constant
from mltool.model.weights_graph import Weights

# A quantized Linear saves its weight and its bias as a tuple.
_PACKED_LINEAR = re.compile(r"(.*\.)?_packed_params\._packed_params\.([01])", re.DOTALL)
_PACKED_WORDS = {"0": "weight", "1": "bias"}


class _TorchWeights(Weights):
    """Weights of which only those in `scales` are quantized, by torch itself."""

    def __init__(
        self, tensors: Mapping[str, Tensor], aliases: Mapping[str, tuple[str, ...]], scales: Mapping[str, Scales]
    ) -> None:
        super().__init__(tensors, list(tensors.values()).__getitem__, aliases)
        self._scales = scales

    def quantization_of(self, constant: Constant) -> Quantization | None:
        scales = self._scales.get(constant.name)
        if scales is None:
            return None
        return quantization(constant, scales.scale, scales.zero_point, scales.axis or 0)


def graph_of(origin: Origin, contents: Contents) -> Weights:
    tensors: dict[str, Tensor] = {}
    scales: dict[str, Scales] = {}
    others: dict[str, list[str]] = {}  # The other names of a tensor, by its first.
    first_names: dict[Hashable, str] = {}
    for name, rebuilt in contents.tensors.items():
        tensor = rebuilt.tensor
        # Empty tensors may share a storage by chance, and what belongs to the training never names a weight.
        first = name
        if tensor.elements and name not in contents.training_state:
            first = first_names.setdefault(rebuilt.identity, name)
        if first == name:
            tensors[name] = Tensor(name, tensor.dtype, tensor.shape, tensor.storage)
            if rebuilt.scales:
                scales[name] = rebuilt.scales
        else:
            others.setdefault(first, []).append(name)
        other = _other_name(name, contents)
        if other and other not in contents.tensors:
            others.setdefault(first, []).append(other)
    aliases = {name: tuple(names) for name, names in others.items()}
    graph = _weights(origin, tensors, aliases, scales)
    graph.names_are_familiar = True
    return graph


def _weights(
    origin: Origin, tensors: dict[str, Tensor], aliases: dict[str, tuple[str, ...]], scales: dict[str, Scales]
) -> Weights:
    may_hold_codes = any(can_be_quantized(each.dtype) and each.dtype.bits < 64 for each in tensors.values())
    if scales or not may_hold_codes:
        return _TorchWeights(tensors, aliases, scales)
    # GPTQ and its like store a layer as several plain tensors, here as in safetensors.
    from mltool.formats.quantized.graph import QuantizedWeights
    from mltool.formats.quantized.settings import read_settings

    return QuantizedWeights(tensors, aliases, read_settings(origin))


def _other_name(name: str, contents: Contents) -> str | None:
    if packed := _PACKED_LINEAR.fullmatch(name):
        return (packed[1] or "") + _PACKED_WORDS[packed[2]]
    return contents.program_names.get(name)
