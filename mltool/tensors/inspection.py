"""What inspect-tensor says about a tensor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mltool.arrays.dequantization import dequantized
from mltool.arrays.printing import debug_string, python_values
from mltool.arrays.quantization import Quantization
from mltool.arrays.tensor import Tensor
from mltool.arrays.undecoded import lacks_a_decoder
from mltool.errors import ModelError
from mltool.model.graph import Constant
from mltool.tensors.plots import HeatMap, Histogram, heat_map, histogram
from mltool.tensors.slicing import Index, sliced
from mltool.tensors.statistics import Statistics, statistics


@dataclass(frozen=True, slots=True)
class Inspection:
    """What was found of one constant. What was not asked for is None."""

    constant: Constant
    shown: Tensor  # The constant, dequantized and sliced as asked.
    values: list[Any] | None
    debug_string: str
    quantization: Quantization | None
    statistics: Statistics | None
    histogram: Histogram | None
    heat_map: HeatMap | None
    warning: str | None


@dataclass(frozen=True)
class Inspector:
    """The options of one run."""

    max_values: int | None
    index: Index | None
    dequantize: bool
    with_statistics: bool
    with_quantization: bool
    with_plots: bool
    only_lists: bool = False  # No values were asked for by name, so a tensor in an unknown type is no error.

    @property
    def passes(self) -> int:
        """How often it reads all of a tensor."""
        return 3 if self.with_plots else int(self.with_statistics)

    def view(self, constant: Constant) -> Tensor:
        shown: Tensor = constant
        if self.dequantize:
            shown = dequantized(constant, constant.require_quantization())
            if constant.layer and constant.layer.weight in constant.aliases:
                shown.name = constant.layer.weight  # It is saved under the name that a float model has for it.
        return shown if self.index is None else sliced(shown, self.index)

    def inspect(self, constant: Constant) -> Inspection:
        if self.only_lists and lacks_a_decoder(constant):
            note = f"some values are not shown: {constant.storage.fault}"
            return Inspection(constant, constant, None, "<not decoded>", None, None, None, None, note)
        shown = self.view(constant)
        first = shown.first_values(self.max_values)
        quantization, warning = _readable_quantization(constant) if self.with_quantization else (None, None)
        plots = self.with_plots and shown.dtype.is_real and shown.elements > 0
        found = statistics(shown) if self.with_statistics else None
        return Inspection(
            constant,
            shown,
            None if first is None else python_values(first, shown.dtype),
            debug_string(first, shown.dtype, shown.shape),
            quantization,
            found,
            histogram(shown, found) if plots else None,
            heat_map(shown) if plots and sum(size > 1 for size in shown.shape) > 1 else None,
            warning,
        )


def _readable_quantization(constant: Constant) -> tuple[Quantization | None, str | None]:
    """The stored values are worth showing even if their scales cannot be read."""
    try:
        quantization = constant.require_quantization()
        for part in quantization.parameters if quantization else ():
            part.require_readable()
    except ModelError as error:
        return None, f"the quantization is not shown: {error.cause}"
    return quantization, None
