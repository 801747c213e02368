"""The memory in which `sums` works. Each thread has one block of it, which it reuses, so that it stays in the cache."""

from __future__ import annotations

import threading
from functools import cache

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.widening import FLOAT16_BITS, FLOAT16_REBIAS, values_of_pairs
from mltool.support.lazy import Array, np

ROW = 512  # A sum in float32 stays this short. Sums of rows are added in float64.
_SIDE_BYTES = 1 << 19  # Both sides fit a core's cache. With less, the threads would queue for Python.
_CACHE_LINE = 64
_MOST_KEPT = 16

_of_this_thread = threading.local()


@cache
def wide_type(dtype: DType) -> np.dtype[np.floating]:
    """A square is exact in a type twice as wide."""
    if dtype.bits <= 16:
        return np.dtype(np.float32)
    return np.dtype(np.float64)


def capacity(dtype: DType) -> int:
    """The most elements that the buffers hold of each side."""
    return _SIDE_BYTES // wide_type(dtype).itemsize


class Buffers:
    """Views of one thread's memory, for `count` elements of each of two sides.

    Fill both of `stored`, and call `widen`. `wide` then has their values, followed by zeros up to a whole `ROW`.
    The order of the values may have changed, but in the same way on both sides.
    """

    def __init__(self, memory: Array, dtype: DType, count: int) -> None:
        self._dtype = dtype
        padded = -(-count // ROW) * ROW
        size = 2 * padded * wide_type(dtype).itemsize
        self.wide = memory[:size].view(wide_type(dtype)).reshape(2, padded)
        self.rows = self.wide.reshape(2, -1, ROW)
        self.expected, self.actual = self.wide
        self.flags = memory[size : size + padded].view(bool)  # One for each pair of elements, for the caller's use.
        if dtype.bits == 16:
            # Two of these fill a word. They are read to the second half of `wide`, and widened where they are.
            self._words = self.wide.view(np.uint32)
            halves = self._words.reshape(2, 2, -1)
            self._halves = [tuple(side) for side in halves]
            self._bits = halves[:, 1].view(dtype.held_as)
            self._shift, self._mask = np.array(16, np.uint32), np.array(0xFFFF0000, np.uint32)
        else:
            self._bits = memory[size:].view(dtype.held_as)[: 2 * padded].reshape(2, padded)
        self.stored = tuple(self._bits[:, :count])
        self._count = count

    def widen(self) -> None:
        """A float16 that is not finite becomes a number from 65536 up, which no finite one reaches."""
        if self._dtype.bits == 16:
            self._clear_padding(self._bits)
            self._widen_words()
            return
        if self._dtype.bits == 32:
            self.wide[...] = self._bits
        else:
            values_of_pairs(self._dtype).take(self._bits.view(np.uint16), out=self.wide.view(np.uint64), mode="wrap")
        self._clear_padding(self.wide)

    def _clear_padding(self, sides: Array) -> None:
        if self._count % ROW:
            sides[:, self._count :] = 0

    def _widen_words(self) -> None:
        """Each element goes to the upper half of a word. For a bfloat16, that is its float32."""
        for first, second in self._halves:
            np.left_shift(second, self._shift, first)
            np.bitwise_and(second, self._mask, second)
        if self._dtype is dtypes.FLOAT16:
            signed = self._words.view(np.int32)
            signed >>= 3  # The exponent of a float32 has this many more bits.
            self._words &= FLOAT16_BITS
            self.wide *= FLOAT16_REBIAS


def buffers_for(dtype: DType, count: int) -> Buffers:
    """They share their memory with all others of this thread."""
    own = vars(_of_this_thread)
    if not own:
        own.update(memory=_aligned(3 * _SIDE_BYTES), kept={})
    kept: dict[tuple[DType, int], Buffers] = own["kept"]
    if (dtype, count) not in kept:
        if len(kept) == _MOST_KEPT:
            kept.clear()
        kept[dtype, count] = Buffers(own["memory"], dtype, count)
    return kept[dtype, count]


def _aligned(size: int) -> Array:
    """numpy's own arrays start anywhere in a cache line, and its loops are then up to twice as slow."""
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size]
