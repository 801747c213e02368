"""A weights file in which some tensors are the codes of quantized layers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

from mltool.arrays.quantization import Quantization
from mltool.arrays.tensor import Tensor
from mltool.arrays.unused_range import unused_range
from mltool.errors import ModelError
from mltool.formats.quantized import awq, bitsandbytes, compressed_tensors, fp8, gptq, mxfp4
from mltool.formats.quantized.layer_tensors import find_cache_scales, find_layers
from mltool.formats.quantized.objections import Objections
from mltool.formats.quantized.parts import Parts
from mltool.formats.quantized.settings import Settings, UnknownLayout, quoted
from mltool.model.graph import Constant
from mltool.model.quantized_layers import Objection
from mltool.model.weights_graph import Weights
from mltool.support.wording import shape_text

_Decoder = Callable[[Parts, Settings], Quantization]

# By quant_method.
_DECODERS: Mapping[str, _Decoder] = {
    "awq": awq.decode,
    "bitsandbytes": bitsandbytes.decode,
    "compressed-tensors": compressed_tensors.decode,
    "fp8": fp8.decode,
    "gptq": gptq.decode,
    "mxfp4": mxfp4.decode,
}
# Whether the tensors alone leave no doubt. GPTQ's never do: its two versions differ only in the config.
_WITHOUT_A_CONFIG = (
    (bitsandbytes.needs_no_config, bitsandbytes.decode),
    (mxfp4.needs_no_config, mxfp4.decode),
    (fp8.needs_no_config, fp8.decode),
)


class QuantizedWeights(Weights):
    """Every tensor is listed as it is stored. Codes also answer to their weight's name, and are decoded on demand."""

    def __init__(self, tensors: Mapping[str, Tensor], ties: Mapping[str, tuple[str, ...]], settings: Settings) -> None:
        method = settings.method
        self.quantized_layers = find_layers(tensors, is_stated=method is not None, is_known=method in _DECODERS)
        self.states_its_quantization = method is not None
        if settings.values.get("kv_cache_scheme"):
            self.cache_scales = find_cache_scales(tensors)
        aliases = dict(ties)
        for name, layer in self.quantized_layers.items():
            if layer.weight not in tensors:
                aliases[name] = (layer.weight, *aliases.get(name, ()))
        super().__init__(tensors, list(tensors.values()).__getitem__, aliases)
        self._settings = settings
        self._rows = {name: row for row, name in enumerate(tensors)}
        self._outcomes: dict[Constant, Quantization | ModelError] = {}

    def quantization_of(self, constant: Constant) -> Quantization | None:
        outcome = self._outcome(constant)
        if isinstance(outcome, UnknownLayout):
            return None
        if isinstance(outcome, ModelError):
            raise outcome
        return outcome

    def unknown_layout_of(self, constant: Constant) -> str | None:
        outcome = self._outcome(constant)
        if isinstance(outcome, UnknownLayout):
            return outcome.cause
        return None

    def objection_to(self, constant: Constant) -> Objection | None:
        outcome = self._outcome(constant)
        try:
            if isinstance(outcome, Quantization):
                return self._objections.to_codes(self._modules[constant.name], self._parts(constant))
            if outcome is None and len(constant.shape) == 2 and constant.name.endswith(".weight"):
                return self._objections.to_floats(constant.name.removesuffix(".weight"))
        except ModelError:
            pass  # The config cannot be read, which is said of the quantized layers.
        return None

    @cached_property
    def _modules(self) -> dict[str, str]:
        return {name: layer.weight.removesuffix(".weight") for name, layer in self.quantized_layers.items()}

    @cached_property
    def _objections(self) -> Objections:
        return Objections(self._settings, self._modules.values())

    def _parts(self, codes: Constant) -> Parts:
        layer = self.quantized_layers[codes.name]
        return Parts(codes, layer, {key: self._constant(name) for key, name in layer.parts.items()})

    def _outcome(self, constant: Constant) -> Quantization | ModelError | None:
        """Of decoding it, which is tried once. None for a tensor that holds no codes."""
        if constant.name not in self.quantized_layers:
            return None
        if constant not in self._outcomes:
            try:
                self._outcomes[constant] = self._decode(constant)
            except ModelError as error:
                self._outcomes[constant] = error
        return self._outcomes[constant]

    def _decode(self, codes: Constant) -> Quantization:
        if codes.storage.fault:
            raise ModelError(codes.storage.fault)
        parts = self._parts(codes)
        decode = self._decoder(parts)
        if not codes.elements:
            raise ModelError(f"its codes have the empty shape {shape_text(codes.shape)}")
        if len(codes.shape) < 2 and decode is not bitsandbytes.decode:
            raise ModelError(f"its codes should be a matrix, but have the shape {shape_text(codes.shape)}")
        found = decode(parts, self._settings)
        parts.require_all_taken()
        if found.unused_range is None and found.has_short_groups:
            return replace(found, unused_range=unused_range(found))
        return found

    def _decoder(self, parts: Parts) -> _Decoder:
        method = self._settings.method
        if method is None:
            for is_certain, decode in _WITHOUT_A_CONFIG:
                if is_certain(parts):
                    return decode
            raise UnknownLayout(f"the layout of its quantized weights is not known, since {self._settings.why_absent}")
        if method not in _DECODERS:
            stated = quoted(self._settings.values.get("quant_method"))
            raise UnknownLayout(f"mltool cannot decode weights whose quant_method is {stated}")
        return _DECODERS[method]

    def _constant(self, name: str) -> Constant:
        constant = self.node(self._rows[name]).constant
        assert constant is not None
        return constant
