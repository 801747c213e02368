"""Questions about one tensor: its `Statistics`, its `digest`, its `Histogram` and its `HeatMap`, each in flat memory.

`selection` and `slicing` choose what to look at. An `Inspector` holds the options of inspect-tensor, and gathers the
answers about one constant in an `Inspection`.
"""
