"""Models, graphs, nodes and tensors, whatever format they came from."""
