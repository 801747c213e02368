"""A digest of a tensor's values that does not depend on how the file stores them."""

from __future__ import annotations

import hashlib

from mltool.arrays.tensor import Tensor
from mltool.model.graph import Constant
from mltool.support.lazy import Array, np


def digest(tensor: Tensor) -> str:
    """Of the values and, for a constant, their scales."""
    total = hashlib.sha256(values_digest(tensor))
    # The parts of a layer in a weights file have digests of their own, whether or not its config is at hand.
    quantization = None
    if isinstance(tensor, Constant) and not tensor.layer:
        quantization = tensor.find_quantization()
    if quantization:
        total.update(repr(quantization.blocks).encode())
        for part in quantization.parameters:
            total.update(values_digest(part))
    return total.hexdigest()[:16]


def values_digest(tensor: Tensor) -> bytes:
    """The run of equal values at the end counts as one, so a filled tensor is never expanded."""
    tensor = tensor.as_bits()
    if not tensor.elements:
        return as_bytes(tensor.read(0, 0))
    spans = tensor.spans()
    tensor.begin_pass()
    last = as_bytes(tensor.read(tensor.elements - 1, tensor.elements))
    running = hashlib.sha256(last)
    total = running.copy()  # As it was after the latest value that is not the last one.
    for values, span in tensor.read_spans(spans):
        stop = _start_of_final_run(values, last)
        if stop:
            running.update(as_bytes(values[:stop]))
            total = running.copy()
        if span.stop < tensor.elements:
            running.update(as_bytes(values[stop:]))
        tensor.report_progress(span)
    return total.digest()


def _start_of_final_run(values: Array, last: bytes) -> int:
    """The index from which all values equal `last`, bit for bit."""
    if as_bytes(values[-1:]) != last:
        return len(values)
    if values.dtype == object:
        differs = np.array([as_bytes(values[at : at + 1]) != last for at in range(len(values))])
    else:
        rows = np.frombuffer(as_bytes(values), np.uint8).reshape(len(values), -1)
        differs = (rows != np.frombuffer(last, np.uint8)).any(axis=1)
    if not differs.any():
        return 0
    return len(values) - int(differs[::-1].argmax())


def as_bytes(values: Array) -> bytes:
    if values.dtype == object:
        return b"".join(len(item).to_bytes(8, "little") + item for item in values)
    return values.tobytes()
