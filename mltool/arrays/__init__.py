"""Elements. A `Storage` reads a range of them from a source, and a `Tensor` gives it a name, a dtype and a shape."""
