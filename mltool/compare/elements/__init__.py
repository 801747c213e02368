"""Comparing two formulas of one shape, element by element, in flat memory.

`comparison.compare` visits both sides in `Piece`s. An element may be off by what the conversion explains (`Rounding`,
or `Blocked` for GGUF's block types), or by what the user allows (`Tolerance`). The `Gaps` of each piece are reduced
to `Measures`, which add up to those of the `Comparison`. `equality` first rules out that there is nothing
to measure, and `sums` is a fast path to the same measures. Both work in `buffers`.
"""
