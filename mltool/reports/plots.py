"""Histograms and heat maps in block characters, which need no colour and suit any background."""

from __future__ import annotations

import math
from collections.abc import Iterator

from mltool.reports.blocks import Cell, Line, Span
from mltool.tensors.plots import HeatMap, Histogram

_BAR_WIDTH = 48
_EIGHTHS = " ▏▎▍▌▋▊▉"
_SHADES = "·░▒▓█"
_MOST_WIDE_CELLS = 32  # A heat map with no more columns gets two characters a cell, which look square.


def _edge_label(edge: float) -> str:
    if isinstance(edge, int):
        return str(edge)
    return f"{edge:.3g}"


def histogram_lines(histogram: Histogram, indent: int) -> Iterator[Line]:
    edges = (*histogram.edges, histogram.end)
    labels = [_edge_label(edge) for edge in edges]
    if len(set(labels)) < len(set(edges)):  # Three digits do not tell the bins apart.
        labels = [f"{edge:.9g}" for edge in edges]
    bins = list(zip(labels, histogram.counts, strict=False))
    if histogram.below:
        bins.insert(0, (f"< {labels[0]}", histogram.below))
    if histogram.above:
        bins.append((f"> {labels[-1]}", histogram.above))
    label_width = max(len(label) for label, _ in bins)
    most = max(count for _, count in bins)
    for label, count in bins:
        eighths = math.ceil(count / most * _BAR_WIDTH * 8)
        bar = "█" * (eighths // 8) + _EIGHTHS[eighths % 8].strip()
        cells: list[Cell] = [
            Span(label.rjust(label_width) + " ", "faint"),
            Span(bar, "accent"),
            f" {count:,}",
        ]
        yield Line(cells, indent, wraps=False)


def heat_map_lines(heat: HeatMap, what: str, indent: int) -> Iterator[Line]:
    cells: list[list[float]] = heat.cells.tolist()
    finite = [size for row in cells for size in row if 0 < size < math.inf]
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    if len(finite) == heat.cells.size > 1 and low > high * 0.9:
        yield Line([Span(f"the largest {what} is alike in all parts: {low:.3g} to {high:.3g}", "faint")], indent)
        return
    if not high / 4 < low < high / 1.5:
        low = 0.0  # Noise is stretched over the shades only where it has some spread.
    cell = f"{heat.rows_per_cell} x {heat.columns_per_cell}"
    yield Line([Span(f"largest {what} in each {cell} cell of {heat.rows} x {heat.columns}", "faint")], indent)
    width = len(str(heat.rows - 1))
    repeat = 2 if len(cells[0]) <= _MOST_WIDE_CELLS else 1
    darkest = len(_SHADES) - 1

    def shade(size: float) -> Span:
        if math.isinf(size):
            return Span("!" * repeat, "bad")
        if not size:
            return Span(_SHADES[0] * repeat, "faint")
        level = max(1, math.ceil((size - low) / (high - low) * darkest))
        return Span(_SHADES[level] * repeat, "accent")

    for index, row in enumerate(cells):
        yield Line([Span(f"{index * heat.rows_per_cell:>{width}} ", "faint"), *map(shade, row)], indent, wraps=False)
    legend = [f"{_SHADES[0]} 0"]
    if high:
        legend += [f"{_SHADES[level]} to {low + (high - low) * level / darkest:.3g}" for level in range(1, darkest + 1)]
    if any(math.inf in row for row in cells):
        legend.append("! not finite")
    yield Line([Span("  ".join(legend), "faint")], indent + width + 1, wraps=False)
