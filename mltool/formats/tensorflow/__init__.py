"""TensorFlow: graph messages, SavedModels and checkpoints.

`reader` makes a `MainGraph` of a GraphDef, and a `FunctionGraph` of each function in its library. They take roles and
defaults from the op's `Definition`. `checkpoint` reads an index, which is a LevelDB `table`, into a graph of weights.
A SavedModel is both, and `variables` says which stored tensor belongs to which node.
"""
