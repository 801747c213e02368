"""Histograms and heat maps in block characters, which need no colour and suit any background."""

from __future__ import annotations

import math
from collections.abc import Iterator

from mltool.reports.blocks import Cell, Line, Span
from mltool.tensors.plots import HeatMap, Histogram

_BAR_WIDTH = 48
_EIGHTHS = " ▏▎▍▌▋▊▉"
_SHADES = "·░▒▓█"


def histogram_lines(histogram: Histogram, indent: int) -> Iterator[Line]:
    edges = (*histogram.edges, histogram.end)
    labels = [str(edge) if isinstance(edge, int) else f"{edge:.3g}" for edge in edges]
    if len(set(labels)) < len(set(edges)):
        labels = [f"{edge:.9g}" for edge in edges]
    bins = list(zip(labels, histogram.counts, strict=False))
    bins = [(f"< {labels[0]}", histogram.below)] * bool(histogram.below) + bins
    bins += [(f"> {labels[-1]}", histogram.above)] * bool(histogram.above)
    label_width, most = max(len(label) for label, _ in bins), max(count for _, count in bins)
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
    low = low if low > high / 4 and low < high / 1.5 else 0.0  # Noise is stretched only where it has some spread.
    cell, matrix = f"{heat.rows_per_cell} x {heat.columns_per_cell}", f"{heat.rows} x {heat.columns}"
    yield Line([Span(f"largest {what} in each {cell} cell of {matrix}", "faint")], indent)
    width, repeat = len(str(heat.rows - 1)), 2 if len(cells[0]) <= 32 else 1

    def shade(size: float) -> Span:
        if math.isinf(size):
            return Span("!" * repeat, "bad")
        level = 0 if not size else max(1, math.ceil((size - low) / (high - low) * (len(_SHADES) - 1)))
        return Span(_SHADES[level] * repeat, "accent" if level else "faint")

    for index, row in enumerate(cells):
        yield Line([Span(f"{index * heat.rows_per_cell:>{width}} ", "faint"), *map(shade, row)], indent, wraps=False)
    keys = [f"{mark} to {low + (high - low) * level / 4:.3g}" for level, mark in enumerate(_SHADES) if level and high]
    keys += ["! not finite"] if any(math.inf in row for row in cells) else []
    yield Line([Span("  ".join(["· 0", *keys]), "faint")], indent + width + 1, wraps=False)
