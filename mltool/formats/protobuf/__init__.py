"""Reading protobuf files without loading the tensors in them.

`skim` walks the wire format and cuts out the large payloads, and protobuf parses the rest into the classes of `schema`.
The result is a `Document`: the root message, and the places in the file of what was cut. `parse_text` reads the text
format, and a `Probe` looks at the first fields of a file whose format is not known yet.
"""
