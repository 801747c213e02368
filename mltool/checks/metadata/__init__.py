"""The rule `metadata`: settings that the tensors contradict.

`Settings` has what a GGUF file or a config.json states, under one set of names. `layer_count`, `vocabulary` and `heads`
each hold some of that against the tensors and give `Contradiction`s. Where an architecture that is not known could
explain a mismatch, they say nothing.
"""
