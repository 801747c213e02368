"""Sparse tensors with a bit for each element, which says whether it has a value."""

from __future__ import annotations

import itertools
from functools import cached_property

from mltool.arrays.storage import Storage
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.support.lazy import Array, np

_BLOCK = 1 << 16


class Scattered(Storage):
    """Zeros, but for one of `values` at each set element of `mask`."""

    def __init__(self, values: Tensor, mask: Tensor) -> None:
        self._values = values
        self._mask = mask
        self.stored_bytes = values.storage.stored_bytes + mask.storage.stored_bytes
        self.fault = values.storage.fault or mask.storage.fault
        self.parts = (values.storage, mask.storage)

    @cached_property
    def _set_before(self) -> list[int]:
        """For each block of the mask, the set elements before it. With this, any range can be read."""
        mask = self._mask.storage
        elements = self._mask.elements
        blocks = (mask.read(start, min(start + _BLOCK, elements)) for start in range(0, elements, _BLOCK))
        counts = list(itertools.accumulate((int(np.count_nonzero(block)) for block in blocks), initial=0))
        if counts[-1] != self._values.elements:
            raise ModelError(f"its mask has {counts[-1]} bits set, but {self._values.elements} values are stored")
        return counts

    def read(self, start: int, stop: int) -> Array:
        if self.fault:
            raise ModelError(self.fault)
        block, skipped = divmod(start, _BLOCK)
        is_set = self._mask.storage.read(start - skipped, stop).astype(bool)
        first = self._set_before[block] + int(np.count_nonzero(is_set[:skipped]))
        is_set = is_set[skipped:]
        dense = np.zeros(stop - start, self._values.dtype.numpy)
        dense[is_set] = self._values.storage.read(first, first + int(np.count_nonzero(is_set)))
        return dense


class Masked(Storage):
    """Another storage's elements where `mask` is set, and zeros elsewhere."""

    def __init__(self, inner: Storage, mask: Storage) -> None:
        self._inner = inner
        self._mask = mask
        self.stored_bytes = inner.stored_bytes
        self.fault = inner.fault or mask.fault
        self.parts = (inner, mask)

    def read(self, start: int, stop: int) -> Array:
        values = self._inner.read(start, stop)
        return np.where(self._mask.read(start, stop).astype(bool), values, np.zeros((), values.dtype))
