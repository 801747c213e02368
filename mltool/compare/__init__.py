"""diff-const: which tensor of ACTUAL should hold what, and whether it does. Start reading at `diff.diff_constants`.

A `Form` is a formula over EXPECTED's weights that a converter may store, such as a kernel with its batch norm folded
in; `rules` propose them. `placement` finds the target of each, which is a tensor of ACTUAL, and the `Planner` accepts
that as a `Claim` of the `Plan`. The `Verifier` lays a form out as its target calls for (`arrangement`) and compares
every element (`elements`). `audits` hold the claims against what the graphs and names say. `verdicts` turns all that
into lines, with `diagnoses` for those that fail and `leftovers` for the weights that no claim accounts for.
"""
