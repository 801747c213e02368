"""A digest of a tensor's values that does not depend on how the file stores them."""

from __future__ import annotations

import hashlib

from mltool.arrays.streaming import Span
from mltool.arrays.tensor import Tensor
from mltool.lazy import Array, np
from mltool.model.graph import Constant

_GROUP = 1 << 16


def digest(tensor: Tensor) -> str:
    """Of the values and, for a constant, their scales."""
    total = hashlib.sha256(values_digest(tensor))
    # The parts of a layer in a weights file have digests of their own, whether or not its config is at hand.
    if isinstance(tensor, Constant) and not tensor.layer and (quantization := tensor.find_quantization()):
        total.update(repr(quantization.blocks).encode())
        for part in quantization.parameters:
            total.update(values_digest(part))
    return total.hexdigest()[:16]


def values_digest(tensor: Tensor) -> bytes:
    """The run of equal values at the end counts as one, so a filled tensor is never expanded."""
    if not tensor.elements:
        return as_bytes(tensor.read(0, 0))
    last = as_bytes(tensor.read(tensor.elements - 1, tensor.elements))
    stop = _start_of_final_run(tensor, last)
    total = hashlib.sha256(last)
    tensor.require_expandable(stop)
    tensor.verify()
    for start in range(0, stop, _GROUP):
        total.update(as_bytes(tensor.read(start, min(stop, start + _GROUP))))
    tensor.report_progress(Span(0, tensor.elements))
    return total.digest()


def _start_of_final_run(tensor: Tensor, last: bytes) -> int:
    repeats = tensor.repeats_from()
    stop = tensor.elements if repeats is None else min(repeats, tensor.elements)
    tensor.require_expandable(stop)
    while stop:
        start = max(0, stop - _GROUP)
        values = tensor.read(start, stop)
        if values.dtype == object:
            differs = np.array([as_bytes(values[at : at + 1]) != last for at in range(len(values))])
        else:
            rows = np.frombuffer(as_bytes(values), np.uint8).reshape(len(values), -1)
            differs = (rows != np.frombuffer(last, np.uint8)).any(axis=1)
        if differs.any():
            return start + int(np.flatnonzero(differs)[-1]) + 1
        stop = start
    return 0


def as_bytes(values: Array) -> bytes:
    if values.dtype == object:
        return b"".join(len(item).to_bytes(8, "little") + item for item in values)
    return values.tobytes()
