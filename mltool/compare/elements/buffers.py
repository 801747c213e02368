"""The memory in which `sums` and `equality` work on large stored tensors.

Each thread has one piece of it, which it reuses, so that it stays in the cache. A thread takes a span of the tensors
at a time, and reads that to its memory part by part.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from mltool.arrays import dtypes, streaming
from mltool.arrays.boxes import Shape
from mltool.arrays.dtypes import DType
from mltool.arrays.streaming import ElementSpan
from mltool.arrays.tensor import Tensor
from mltool.arrays.widening import finish_float16, values_of_pairs
from mltool.support import progress
from mltool.support.lazy import Array, np

FEWEST = 1 << 12  # With fewer elements, little time is saved, and the rounding errors of sums do not even out.
ROW = 512  # A sum in float32 stays this short. Sums of rows are added in float64.
_SIDE_BYTES = 1 << 19  # Both sides just fit a core's cache. With less, threads would queue for Python.
_SIDE_BYTES_ALONE = 1 << 18  # A single thread is faster if the cache has room for Python too.
_CACHE_LINE = 64
_SPAN = 1 << 20  # The elements that one of several threads takes at a time.
_SPANS_ALONE = 8  # A single thread takes this many as one, since beginning a span costs as much as a part.

Result = TypeVar("Result")
_Call = Callable[[], object]  # With its arguments bound beforehand, since Python runs with a cold cache between calls.


def can_hold(expected: Tensor, actual: Tensor) -> bool:
    """Whether they are large, and of one type of numbers. A fill is left to the general path, which spares it."""
    dtype = expected.dtype
    if dtype != actual.dtype or dtype.kind not in ("int", "float") or expected.elements < FEWEST:
        return False
    return all(side.repeats_from() is None and side.most_at_once(0) >= streaming.CHUNK for side in (expected, actual))


def cuts(span: ElementSpan, step: int) -> Iterator[tuple[int, int]]:
    """The start and stop of each `step` elements. The last may have fewer."""
    return ((start, min(start + step, span.stop)) for start in range(span.start, span.stop, step))


class Run(NamedTuple):
    """`times` parts of `length` elements, one after the other from `start` on."""

    start: int
    length: int
    times: int


def runs(span: ElementSpan, length: int) -> list[Run]:
    """The whole parts, and then the rest."""
    times, rest = divmod(span.stop - span.start, length)
    both = Run(span.start, length, times), Run(span.stop - rest, rest, 1)
    return [run for run in both if run.length and run.times]


@contextmanager
def side_by_side(expected: Generator[None], actual: Generator[None]) -> Iterator[Iterator[object]]:
    """A step of EXPECTED's `fill_in_turn` and then one of ACTUAL's, again and again. Their files are closed after."""
    with closing(expected), closing(actual):
        # Strict, so that ACTUAL's steps run out too. Only then is its file tested for a change.
        yield zip(expected, actual, strict=True)


def shared_span(expected: Tensor, actual: Tensor) -> int:
    """The elements that one of several threads takes at a time."""
    if any(extent.source.is_compressed for side in (expected, actual) for extent in side.storage.extents()):
        return _SPAN // 4  # Threads that read far apart would each unpack what lies between.
    return _SPAN


def quickest_span(expected: Tensor, actual: Tensor) -> int:
    """A multiple of `shared_span`. No result may depend on which."""
    if streaming.thread_count() == 1:
        return _SPANS_ALONE * shared_span(expected, actual)
    return shared_span(expected, actual)


def for_each_span(
    expected: Tensor, actual: Tensor, work: Callable[[ElementSpan], Result], length: int
) -> dict[ElementSpan, Result]:
    """One pass over both in spans of `length` elements, on all cores. `work` does the reading."""
    for tensor in (expected, actual):
        tensor.require_expandable()
        tensor.begin_pass()
    spans = [ElementSpan(*cut) for cut in cuts(ElementSpan(0, expected.elements), length)]
    listener = progress.listener()

    def guarded(span: ElementSpan) -> Result:
        with np.errstate(all="ignore"):
            result = work(span)
        expected.report_progress(span, listener)  # Not for a span that ends the pass: another pass will count it.
        return result

    return dict(zip(spans, streaming.in_parallel(guarded, spans), strict=True))


@cache
def _wide_type(dtype: DType) -> np.dtype[np.floating]:
    """A square is exact in a type twice as wide."""
    if dtype.bits <= 16:
        return np.dtype(np.float32)
    return np.dtype(np.float64)


def side_bytes() -> int:
    """How much of each side to work on at a time. No result may depend on it."""
    if streaming.thread_count() == 1:
        return _SIDE_BYTES_ALONE
    return _SIDE_BYTES


def part_length(dtype: DType) -> int:
    """The elements of each side to widen at a time."""
    return side_bytes() // _wide_type(dtype).itemsize


class Side:
    """The memory for `count` elements of one tensor.

    After each step of `load_in_turn`, `wide` has their values, padded with zeros. Those of 16 bits are in two planes:
    all at even places, and then all at odd ones. A float16 that is not finite has become a number from 65536 up.
    """

    def __init__(self, wide: Array, spare: Array, dtype: DType, count: int) -> None:
        self.wide = wide
        if dtype.bits == 16:
            # They are read to the second half of `wide`, and widened where they are.
            bits = wide.view(dtype.held_as)[len(wide) :]
            self._widening = _widening_in_place(wide, dtype)
            if count < len(wide):
                self._widening.insert(0, partial(bits[count:].fill, 0))
        else:
            bits = spare.view(dtype.held_as)[: len(wide)]
            self._widening = [_widening_from(bits, wide, dtype)]
            if count < len(wide):
                self._widening.append(partial(wide[count:].fill, 0))
        self._stored = bits[:count]

    def load_in_turn(self, bits: Tensor, run: Run) -> Generator[None]:
        """Each step reads and widens the next part. It does both at once, since both sides may share `spare`."""
        with closing(bits.fill_in_turn(run.start, self._stored, run.times)) as fills:
            for _ in fills:
                for call in self._widening:
                    call()
                yield


def _widening_in_place(wide: Array, dtype: DType) -> list[_Call]:
    """Two elements fill a word. Each goes to the upper half of a word of its own: for a bfloat16, its float32."""
    first_half, second_half = wide.view(np.uint32).reshape(2, -1)
    calls: list[_Call] = [
        partial(np.left_shift, second_half, np.array(16, np.uint32), first_half),
        partial(np.bitwise_and, second_half, np.array(0xFFFF0000, np.uint32), second_half),
    ]
    if dtype is dtypes.FLOAT16:
        signed = wide.view(np.int32)
        calls.append(partial(np.right_shift, signed, 3, signed))  # The exponent of a float32 has this many more bits.
        calls.append(partial(finish_float16, signed))
    return calls


def _widening_from(bits: Array, wide: Array, dtype: DType) -> _Call:
    if dtype.bits == 32:
        return partial(np.copyto, wide, bits)
    return partial(values_of_pairs(dtype).take, bits.view(np.uint16), out=wide.view(np.uint64), mode="wrap")


class Buffers(NamedTuple):
    """Views of one thread's memory."""

    expected: Side
    actual: Side
    rows: Array  # The `wide` of both, by side, plane and row. A row has the same elements whatever the count.
    flags: Array  # One for each pair of elements. They lie over the `wide` of `expected`.


def _buffers_in(memory: Array, dtype: DType, count: int) -> Buffers:
    planes = 2 if dtype.bits == 16 else 1
    padded = -(-count // (planes * ROW)) * planes * ROW
    size = 2 * padded * _wide_type(dtype).itemsize
    wide = memory[:size].view(_wide_type(dtype)).reshape(2, padded)
    expected, actual = (Side(values, memory[size:], dtype, count) for values in wide)
    return Buffers(expected, actual, wide.reshape(2, planes, -1, ROW), memory[:padded].view(bool))


class _Memory(threading.local):
    """Each thread sees its own."""

    def __init__(self) -> None:
        self.bytes = _aligned(3 * _SIDE_BYTES)
        # Making the views takes a tenth as long as filling them.
        self.buffers_for = lru_cache(maxsize=16)(partial(_buffers_in, self.bytes))


_memory = cache(_Memory)  # Not before numpy is needed.


def buffers_for(dtype: DType, count: int) -> Buffers:
    """They share their memory with all else that this module gives to this thread."""
    return _memory().buffers_for(dtype, count)


def scratch(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """An array in this thread's memory. It is good until the thread asks this module for another."""
    return np.ndarray(shape, dtype, _memory().bytes)


def _aligned(size: int) -> Array:
    """numpy's own arrays start anywhere in a cache line, and its loops are then up to twice as slow."""
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size]
