"""Bytes. A `Source` is read at any offset, and a `Folder` gives the sources of one model by their names.

`local` has those of this machine, and `remote` those behind a URL. Readers cannot tell them apart.
"""
