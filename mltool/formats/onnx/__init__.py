"""ONNX: models and lone tensors.

`reader` makes an `OnnxGraph` of the main graph, and of each subgraph and function. A graph keeps its protobuf messages,
and decodes them on demand: a `TensorReader` makes the tensors, and the op's `Schema` gives roles and defaults.
`OnnxSemantics` says what ops do with weights, and `OnnxIdentity` what counts when two models are compared.
"""
