"""A model, whatever format it came from.

A `Model` has `Graph`s and metadata. A graph has `Node`s, which read and give `Value`s; a value knows its `Use`s. A
node may hold a `Constant`, and its attributes may lead to other graphs. Each format subclasses `Graph` to say these
things, and may add `Semantics`: what its ops do with the weights that they read.
"""
