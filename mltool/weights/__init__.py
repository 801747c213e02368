"""What a model's graphs and names say about its constants.

A `Flow` is the part of the graphs that runs, with calls and variables looked through. An `Inventory` has a `Weight`
for each constant, which knows its `WeightUse`s, its labels and its part in its layer.
"""
