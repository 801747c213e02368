"""Hugging Face to GGUF, as llama.cpp's converter does it.

`converter.toml` has each architecture's steps, which `architectures` reads and `settings` fills in. `assembly` works
out what each GGUF tensor is made of, and `placement` turns that into claims, in either direction. `rope` judges the
tensors that the converter computes from config.json alone.
"""
