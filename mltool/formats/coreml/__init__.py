"""Core ML: ML programs (`program`), the older NeuralNetwork (`network`), and pipelines of them (`reader`).

All of them fill a `Block`. `values` and `compressed` give a program's tensors, and `layer_weights` a network's.
"""
