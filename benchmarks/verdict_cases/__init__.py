"""The cases of verdicts.py.

An `Architecture` is a row of `batches`. `building` hands it to `torch_pipeline`, `keras_pipeline` or
`gguf_pipeline`, which make the model and convert it. A `Recorder` runs each result, plants `faults` in its `ModelFile`,
and writes a `Case` for each pair of files. `judging` gives each case mltool's `Verdict`, and `report` counts them.
"""
