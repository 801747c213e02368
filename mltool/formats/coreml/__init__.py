"""Core ML: ML programs (`program`), the older NeuralNetwork (`network`), and pipelines of them (`reader`).

Each of them fills a `Block`, which is a graph with one `Row` for each node, and they share the `Context` of their file.
A constant's row reads its `Weight` on demand: a program's through a `ConstantOp`, which uses `program_values` and
`compressed`, and a network's through `layer_weights`. A program keeps its larger tensors apart, in `BlobFiles`.
"""
