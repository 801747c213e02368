"""diff-const: which tensor of ACTUAL should hold what, and whether it does.

A `Form` is a formula over EXPECTED's weights that a converter may store; `rules` propose them. `placement` finds the
target of each, and the `Planner` accepts that as a `Claim` of the `Plan`. The `Verifier` lays a form out as its target
calls for (`arrangement`) and compares every element (`elements`). `audits` hold the claims against what the graphs and
names say. `verdicts` turns all that into lines, with `diagnoses` for those that fail and `leftovers` for the rest.
"""
