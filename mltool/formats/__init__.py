"""All knowledge of file formats. A format is a row in `detection`, and a reader from an `Origin` to a `Model`.

`loading` is the way in. It has `entry_points` choose the file to start from, which with its folder is the `Origin`.
`detection` tests a `Sample` of that file against the `signs` of each `Format`, and imports the reader of the first
that fits. If none does, `impostors` says what the file is instead. `saving` is the way out, for tensors alone.
"""
