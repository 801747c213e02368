"""Comparing two formulas of one shape, element by element, in flat memory.

`comparison.compare` visits both sides in `Piece`s. An element may be off by what the conversion explains (`Rounding`,
or `Blocked` for GGUF's block types), or by what the user allows (`Tolerance`). The `Gaps` of each piece are reduced
to `Measures`, which add up to those of the `Comparison`. `equality` first rules out that there is nothing
to measure.

Four fast paths lead to the same measures, and decline what they are not sure of: `small_floats` and `sums` within
one float type, `casts` to a narrower one, `block_passes` to a block type. `sums` and `equality` work in `buffers`.
"""
