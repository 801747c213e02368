"""Keras files.

`forms` finds the parts of a saved model: a config, which `config` turns into `Layer`s, and HDF5 files, which `hdf5`
lists. `groups` (the newer forms) or `legacy` makes a `Variable` of each dataset, with its Keras path and its layer.
`graphs` then joins layers and variables. Nothing that a config names is ever imported or run.
"""
