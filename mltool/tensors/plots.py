"""The numbers behind histograms and heat maps, gathered in flat memory."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

from mltool.arrays.boxes import Shape
from mltool.arrays.streaming import ElementSpan
from mltool.arrays.tensor import Tensor
from mltool.support.lazy import Array, np
from mltool.tensors.statistics import Statistics, statistics

_BINS = 12
_DEVIATIONS = 4  # Values further from the mean than this many standard deviations are outliers.
_MOST_ROWS = 12
_MOST_COLUMNS = 64


@dataclass(frozen=True)
class Histogram:
    """The counts of a tensor's finite values in bins of one width. For integers, that is a whole number."""

    edges: tuple[float, ...]  # Where each bin starts.
    counts: tuple[int, ...]
    below: int  # Outliers are counted apart, or one of them would press all other values into one bin.
    above: int
    end: float


def histogram(tensor: Tensor, known: Statistics | None = None) -> Histogram | None:
    """Of the finite values, if there are any. `known` saves a pass over the tensor."""
    found = known or statistics(tensor)
    if found is None or found.min is None or found.max is None or found.mean is None or found.std is None:
        return None
    reach = _DEVIATIONS * found.std or math.inf
    low = max(found.min, found.mean - reach)
    high = min(found.max, found.mean + reach)
    bins = _BINS
    width = high / bins - low / bins  # Here and below, dividing first keeps the difference finite.
    if tensor.dtype.kind == "int":
        low, high = math.floor(low), math.ceil(high)
        width = _divided_up(high - low + 1, bins)
        bins = (high - low) // width + 1
        high = low + bins * width - 1
    elif not width:
        width, bins = 1, 1

    def count(chunk: Array, span: ElementSpan) -> Array:
        values = chunk.astype(np.float64)
        values = values[np.isfinite(values)]
        # The bins are the places from 1 on. The first and the last place are for the outliers.
        places = ((values / 2 - low / 2) / width * 2).clip(0, bins - 1).astype(np.int64) + 1
        places += (values > float(high)).astype(np.int64) - (values < float(low))
        counts: Array = np.bincount(places, minlength=bins + 2) * span.repeat
        return counts

    below, *counts, above = functools.reduce(np.add, tensor.in_stored_order().scan(count)).tolist()
    return Histogram(tuple(low + width * index for index in range(bins)), tuple(counts), below, above, high)


class HeatMap:
    """A tensor seen as a matrix, in cells that each keep their largest magnitude, so that one bad row stands out."""

    def __init__(self, shape: Shape) -> None:
        sizes = [size for size in shape if size != 1] or [1]
        # Channels are on the first or the last axis, whichever is longer.
        if len(sizes) == 1:
            self.rows = 1
        elif sizes[0] >= sizes[-1]:
            self.rows = sizes[0]
        else:
            self.rows = math.prod(sizes[:-1])
        self.columns = math.prod(sizes) // self.rows
        self.rows_per_cell = _divided_up(self.rows, _MOST_ROWS)
        self.columns_per_cell = _divided_up(self.columns, _MOST_COLUMNS)
        grid = (_divided_up(self.rows, self.rows_per_cell), _divided_up(self.columns, self.columns_per_cell))
        self.cells = np.zeros(grid)

    def cells_of(self, positions: Array, magnitudes: Array, repeat: int = 1) -> Array:
        """The cells as these elements alone would fill them. NaN counts as infinite."""
        cells = np.zeros(self.cells.shape)
        magnitudes = np.where(np.isnan(magnitudes), np.inf, magnitudes)
        rows, columns = np.divmod(positions, self.columns)
        np.maximum.at(
            cells.reshape(-1),
            rows // self.rows_per_cell * cells.shape[1] + columns // self.columns_per_cell,
            magnitudes,
        )
        if repeat > 1:  # The one element stands for all from there on.
            row, column = int(rows[0]), int(columns[0])
            cells[row // self.rows_per_cell, column // self.columns_per_cell :] = magnitudes[0]
            if row + 1 < self.rows:
                cells[(row + 1) // self.rows_per_cell :] = magnitudes[0]
        return cells

    def add(self, cells: Array) -> None:
        np.maximum(self.cells, cells, out=self.cells)


def _divided_up(count: int, divisor: int) -> int:
    return -(-count // divisor)


def heat_map(tensor: Tensor) -> HeatMap:
    result = HeatMap(tensor.shape)

    def cells(chunk: Array, span: ElementSpan) -> Array:
        magnitudes = np.abs(chunk.astype(np.float64))
        return result.cells_of(np.arange(span.start, span.stop), magnitudes, span.repeat)

    for part in tensor.scan(cells):
        result.add(part)
    return result
