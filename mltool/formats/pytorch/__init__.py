"""PyTorch's files, and other pickles of arrays such as Paddle's .pdparams. Nothing that they name is imported.

`unpickling` turns opcodes into the values of `inert`. `containers` finds the pickles and the storages of a file.
`naming` walks the values, and has `tensors` and `numpy_arrays` recognise the calls that would rebuild an array.
`reader` makes a model of what was found.
"""
