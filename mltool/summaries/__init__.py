"""What a model is made of: at a glance (`Summary`), by module (`Breakdown`), and in full (`Contents`).

`lookup` finds the `Selection` that `show` prints, and `reader_chains` the input pipelines. Each is worked out from a
`Model`, and laid out by `mltool.reports`.
"""
