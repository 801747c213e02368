"""Quantized safetensors, as the layers that their tensors stand for.

`layer_tensors` tells from the names which tensors belong together, and `settings` reads what config.json says about
them. `QuantizedWeights` gives one layer's `Parts` to the `decode` of its family, which returns a `Quantization` of
views. `objections` finds where the config contradicts the tensors. A family is one file here, and one row in
`graph._DECODERS`.
"""
