"""All knowledge of file formats. A format is a row in `detection`, and a reader from an `Origin` to a `Model`."""
