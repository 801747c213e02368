"""W + s * (B @ A): the weights of EXPECTED with a PEFT adapter merged in, as they are read.

`merging` puts a `Merged` in the place of each weight that the adapter changes, which `names` finds. Every rule then
sees the merged weight, so a merge may also have been converted or quantized.
"""
