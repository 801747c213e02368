"""A `Storage` reads a range of elements from a source, and a `Tensor` gives it a name, a `DType` and a shape.

Nothing is read until it is asked for. `streaming` goes through a tensor in chunks, and `boxes` reads its rectangular
parts. `views` are storages that show others in another arrangement. A `Quantization` says which real numbers a tensor
of codes stands for, and `dequantization` works them out.
"""
