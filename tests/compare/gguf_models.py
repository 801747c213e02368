"""GGUF files as the gguf package writes them, beside the Hugging Face folders that they stand for."""

import gguf
import numpy as np


def gguf_model(path, architecture, tensors, types=None, **settings):
    """`types` has the block type of some tensors. A setting's dots are written as two underscores."""
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in settings.items():
        writer.add_key_value(key.replace("__", "."), value, gguf.GGUFValueType.get_type(value))
    for name, values in tensors.items():
        kind = gguf.GGMLQuantizationType[types[name]] if name in (types or {}) else None
        stored = np.ascontiguousarray(values)
        writer.add_tensor(name, gguf.quantize(stored, kind) if kind else stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def permuted(rows, heads):
    """In each head of D rows, row 2i is the old row i, and row 2i + 1 the old row D/2 + i."""
    size = len(rows) // heads
    return rows[[head * size + at // 2 + at % 2 * size // 2 for head in range(heads) for at in range(size)]]
