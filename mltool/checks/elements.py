"""Finding the elements of a tensor that fail a test."""

from __future__ import annotations

from collections.abc import Callable

from mltool.arrays.boxes import coordinates_of
from mltool.arrays.streaming import Span
from mltool.arrays.tensor import Tensor
from mltool.support import progress
from mltool.support.lazy import Array, np

Test = Callable[[Array], Array]

_GLANCE = 1024


def first_where(tensor: Tensor, test: Test) -> tuple[int, ...] | None:
    """The index of the first element for which the test holds. That of a scalar is (), so compare with None."""

    def position_in(chunk: Array, span: Span) -> int | None:
        hits = np.flatnonzero(test(chunk))
        return span.start + int(hits[0]) if len(hits) else None

    glance = Span(0, min(_GLANCE, tensor.elements))
    with progress.unreported(), np.errstate(all="ignore"):
        position = position_in(tensor.read_widened(glance.start, glance.stop), glance)
        if position is None and tensor.elements > _GLANCE:
            position = next((each for each in tensor.scan(position_in) if each is not None), None)
    return None if position is None else coordinates_of(position, tensor.shape)


def count_where(tensor: Tensor, test: Test) -> int:
    def count_in(chunk: Array, span: Span) -> int:
        return int(np.count_nonzero(test(chunk))) * span.repeat

    with progress.unreported():
        return sum(tensor.scan(count_in))


def is_all_zero(tensor: Tensor) -> bool:
    return first_where(tensor, lambda values: values != 0) is None
