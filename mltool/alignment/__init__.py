"""Which node of one model is which node of another, whatever their names and stored order.

A `Skeleton` is a model as numbered vertices. `align` fills a `Pairing` of two: first by `hashes` of all that lies
before or after a vertex, then by `growth` along the edges, and last by `repair`. All of it is a heuristic. The changes
are read off the pairing exactly, so a poor one gives a longer answer, and never a false "same".
"""
