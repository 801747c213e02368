"""What inspect-tensor says about a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mltool.arrays.dequantization import dequantized
from mltool.arrays.printing import debug_string, python_values
from mltool.arrays.quantization import Quantization, can_be_quantized
from mltool.arrays.tensor import Tensor
from mltool.arrays.undecoded import lacks_a_decoder
from mltool.errors import ModelError
from mltool.model.graph import Constant
from mltool.support import progress
from mltool.tensors.plots import HeatMap, Histogram, heat_map, histogram
from mltool.tensors.slicing import Index, sliced
from mltool.tensors.small import stacked
from mltool.tensors.statistics import Statistics, statistics, statistics_of_rows


class Inspection(NamedTuple):
    """What was found of one constant. What was not asked for is None."""

    constant: Constant
    shown: Tensor  # The constant, dequantized and sliced as asked.
    values: list[Any] | None
    quantization: Quantization | None = None
    statistics: Statistics | None = None
    histogram: Histogram | None = None
    heat_map: HeatMap | None = None
    warning: str | None = None
    is_decoded: bool = True

    @property
    def debug_string(self) -> str:
        if not self.is_decoded:
            return "<not decoded>"
        return debug_string(self.values, self.shown.dtype, self.shown.shape)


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
        if self.with_plots:
            return 3  # For the statistics, the histogram and the heat map.
        if self.with_statistics:
            return 1
        return 0

    def view(self, constant: Constant) -> Tensor:
        shown: Tensor = constant
        if self.dequantize:
            shown = dequantized(constant, constant.require_quantization())
            if constant.layer and constant.layer.weight in constant.aliases:
                shown.name = constant.layer.weight  # It is saved under the name that a float model has for it.
        if self.index is not None:
            shown = sliced(shown, self.index)
        return shown

    def inspect_together(self, constants: Sequence[Constant]) -> dict[Tensor, Inspection]:
        """As `inspect` would, those of these that are small and plain enough to be worked on together."""
        reads_nothing = self.max_values == 0 and not self.with_statistics
        if self.index is not None or self.dequantize or self.with_plots or reads_nothing:
            return {}
        plain = (each for each in constants if not (self.with_quantization and can_be_quantized(each.dtype)))
        found: dict[Tensor, Inspection] = {}
        for members, rows in stacked(each for each in plain if not each.layer):
            firsts = rows[:, : self.max_values].tolist()
            measured: list[Statistics | None] = [None] * len(members)
            if self.with_statistics:
                measured = statistics_of_rows(rows)
            for member, values, measures in zip(members, firsts, measured, strict=True):
                if measures or not self.with_statistics:
                    found[member] = Inspection(member, member, values, statistics=measures)
        progress.listener().advance(self.passes * sum(each.storage.stored_bytes for each in found))
        return found

    def inspect(self, constant: Constant) -> Inspection:
        if self.only_lists and lacks_a_decoder(constant):
            note = f"some values are not shown: {constant.storage.fault}"
            return Inspection(constant, constant, None, warning=note, is_decoded=False)
        shown = self.view(constant)
        first = shown.first_values(self.max_values)
        values = quantization = warning = measures = bars = cells = None
        if first is not None:
            values = python_values(first, shown.dtype)
        if self.with_quantization:
            quantization, warning = _readable_quantization(constant)
        if self.with_statistics:
            measures = statistics(shown)
        if self.with_plots and shown.dtype.is_real and shown.elements > 0:
            bars = histogram(shown, measures)
            if sum(size > 1 for size in shown.shape) > 1:
                cells = heat_map(shown)
        return Inspection(constant, shown, values, quantization, measures, bars, cells, warning)


def _readable_quantization(constant: Constant) -> tuple[Quantization | None, str | None]:
    """The stored values are worth showing even if their scales cannot be read."""
    try:
        quantization = constant.require_quantization()
        if quantization:
            for part in quantization.parameters:
                part.require_readable()
    except ModelError as error:
        return None, f"the quantization is not shown: {error.cause}"
    return quantization, None
