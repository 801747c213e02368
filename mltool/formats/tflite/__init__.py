"""TFLite (LiteRT).

A `FlatBuffer` gives the file's `Table`s, whose fields are named in `slots`. `reader` makes a `Subgraph` of each
subgraph table. It takes attributes from `operators`, and its tensors from the model's `Buffers`.
"""
