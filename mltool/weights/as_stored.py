"""The layers of two models that can only be compared as they are stored."""

from __future__ import annotations

from collections.abc import Iterator

from mltool.errors import ModelError
from mltool.model.graph import Constant
from mltool.model.model import Model


def layers_as_stored(expected: Model, actual: Model) -> frozenset[str]:
    """The names of codes that cannot be decoded, but that both models store in the same tensors.

    So a model of any layout can be held against a copy of itself, also one that has no config.json beside it.
    """
    names = set()
    for graph in expected.graphs:
        for name, layer in graph.quantized_layers.items():
            has_same_parts = any(other.quantized_layers.get(name) == layer for other in actual.graphs)
            if has_same_parts and _are_stored_alike(expected.constant(name), actual.constant(name)):
                names.add(name)
    return frozenset([*names, *_lost_codes(expected, actual), *_lost_codes(actual, expected)])


def _lost_codes(model: Model, other: Model) -> Iterator[str]:
    """The other model has kept some parts of the layer, but no weight. That differs, whatever the codes are worth."""
    for graph in model.graphs:
        for name, layer in graph.quantized_layers.items():
            if other.constants_named(name) or other.constants_named(layer.weight):
                continue
            if any(map(other.constants_named, layer.parts.values())) and not _can_be_decoded(model.constant(name)):
                yield name


def _are_stored_alike(one: Constant, other: Constant) -> bool:
    undecoded = [codes for codes in (one, other) if not _can_be_decoded(codes)]
    if one.dtype != other.dtype or not undecoded:
        return False
    # If only one of them can be decoded and both have a config, those disagree: equal codes are not equal weights.
    return len(undecoded) == 2 or not undecoded[0].node.graph.states_its_quantization


def _can_be_decoded(codes: Constant) -> bool:
    try:
        return codes.find_quantization() is not None
    except ModelError:
        return False
