"""Views that take codes out of the words in which they are packed."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mltool.arrays import dtypes
from mltool.arrays.boxes import Box, Shape
from mltool.arrays.dtypes import DType
from mltool.arrays.tensor import Tensor
from mltool.arrays.views import BoxView, box_of
from mltool.support.lazy import Array, np

UNSIGNED = {2: dtypes.UINT2, 4: dtypes.UINT4, 8: dtypes.UINT8}


def unpacked(words: Tensor, bits: int, length: int, order: Sequence[int] | None = None) -> Tensor:
    """The first `length` codes along the last axis. They fill each word from its lowest bits.

    With an `order`, the i-th code of a word is in its field `order[i]`.
    """
    shape = (*words.shape[:-1], length)
    return words.derived(UNSIGNED[bits], shape, _Unpacked(words, shape, bits, order))


def swapped(tensor: Tensor) -> Tensor:
    """With the last two axes exchanged."""
    shape = (*tensor.shape[:-2], tensor.shape[-1], tensor.shape[-2])
    return tensor.derived(tensor.dtype, shape, _Swapped(tensor, shape))


def mapped(tensor: Tensor, dtype: DType, convert: Callable[[Array], Array]) -> Tensor:
    """Each element converted by itself, in a type that numpy computes with."""

    def converted(values: Array) -> Array:
        with np.errstate(all="ignore"):
            return convert(values.astype(tensor.dtype.widened)).astype(dtype.numpy)

    return tensor.derived(dtype, tensor.shape, _Converted(tensor, converted))


def reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    return tensor.derived(tensor.dtype, shape, tensor.storage)


def words_for(codes: int, bits: int) -> int:
    """The int32 words that so many codes take."""
    return -(-codes * bits // 32)


class _Unpacked(BoxView):
    """Reads the words that cover a box, and drops the codes that lie outside it."""

    def __init__(self, words: Tensor, shape: Shape, bits: int, order: Sequence[int] | None) -> None:
        super().__init__(shape, words.storage)
        self._words = words
        self._bits = bits
        self._order = order
        self._per_word = int(words.dtype.bits) // bits

    def box(self, box: Box) -> Array:
        wanted = box[-1]
        per_word = self._per_word
        covering = range(wanted.start // per_word, -(-wanted.stop // per_word))
        words = box_of(self._words, self._words.shape, (*box[:-1], covering))
        data = np.ascontiguousarray(words).view(np.uint8)
        fields = [(data >> shift) & ((1 << self._bits) - 1) for shift in range(0, 8, self._bits)]
        codes = np.stack(fields, axis=-1).reshape(*words.shape, per_word)
        if self._order:
            codes = codes.take(self._order, axis=-1)
        skipped = wanted.start % per_word
        codes = codes.reshape(*words.shape[:-1], -1)[..., skipped : skipped + len(wanted)]
        return codes.view(UNSIGNED[self._bits].numpy)

    def nothing(self) -> Array:
        return super().nothing().astype(UNSIGNED[self._bits].numpy)


class _Converted(BoxView):
    """Hands each box on whole, since the inner tensor may be a view that is slow to read by rows."""

    def __init__(self, inner: Tensor, convert: Callable[[Array], Array]) -> None:
        super().__init__(inner.shape, inner.storage)
        self._inner = inner
        self._convert = convert

    def box(self, box: Box) -> Array:
        return self._convert(box_of(self._inner, self._shape, box))

    def nothing(self) -> Array:
        return self._convert(super().nothing())


class _Swapped(BoxView):
    """Reads a box of the other tensor at once, where a strided view would read it row by row."""

    def __init__(self, inner: Tensor, shape: Shape) -> None:
        super().__init__(shape, inner.storage)
        self._inner = inner

    def box(self, box: Box) -> Array:
        values = box_of(self._inner, self._inner.shape, (*box[:-2], box[-1], box[-2]))
        return np.ascontiguousarray(values.swapaxes(-1, -2))
