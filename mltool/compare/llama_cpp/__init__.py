"""Hugging Face to GGUF, as llama.cpp's converter does it.

`converter.toml` has each architecture's steps, which `steps` reads and `settings` fills in. `assembly` works out what
each GGUF tensor is made of, and `placement` turns that into claims, in either direction.
"""
