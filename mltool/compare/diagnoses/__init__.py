"""Why a claim fails. A diagnosis is a claim too: it is stated only if every element bears it out.

The `Diagnostician` in `order` hands a `Case` to each diagnosis in turn, until one returns a `Fault`. Those in `values`
look for changed numbers, and those in `places` for moved ones. `shapes` explains tensors that cannot be compared.
"""
