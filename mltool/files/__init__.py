"""Bytes. A `Source` is read at any offset, and a `Folder` gives the sources of one model by their names."""
