"""All knowledge of file formats. A format is one module with a `read` function, and one row in `detection`."""
