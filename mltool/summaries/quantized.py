"""The quantized layers of a weights file, counted as the weights that they stand for."""

from __future__ import annotations

from typing import NamedTuple

from mltool.errors import ModelError
from mltool.model.model import Model


class Layout(NamedTuple):
    """The totals of the layers that are quantized in one way."""

    name: str
    dtype: str  # Of one code.
    layers: int
    parameters: int


class Quantized(NamedTuple):
    """Where there are `faults`, the number of parameters is not known."""

    layouts: list[Layout]
    faults: list[ModelError]


def quantized_layouts(model: Model) -> Quantized:
    sizes: dict[tuple[str, str], list[int]] = {}
    faults = []
    for name in (name for graph in model.graphs for name in graph.quantized_layers):
        try:
            found = model.constant(name).require_quantization()
        except ModelError as error:
            faults.append(error)
            continue
        if found and found.layout:
            sizes.setdefault((found.layout, str(found.codes.dtype)), []).append(found.codes.elements)
    return Quantized([Layout(*key, len(counts), sum(counts)) for key, counts in sizes.items()], faults)
