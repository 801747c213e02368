"""GGUF, the format of llama.cpp.

A `GgufFile` walks its `Header` for the metadata and a `Listing` of each tensor. The values of a quantized tensor are
`Blocks` of one `BlockType`. `splits` finds all files of a model, and `reader` makes one model of them.
"""
