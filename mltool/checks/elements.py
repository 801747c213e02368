"""Finding the elements of a tensor that fail a test."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from mltool.arrays.boxes import coordinates_of
from mltool.arrays.streaming import ElementSpan
from mltool.arrays.tensor import Tensor
from mltool.support import progress
from mltool.support.lazy import Array, np

Test = Callable[[Array], Array]

_GLANCE = 1024  # So many elements are tried first, which often saves a pass over them all.


def first_where(tensor: Tensor, test: Test) -> tuple[int, ...] | None:
    """The index of the first element for which the test holds. That of a scalar is (), so compare with None."""

    def position_in(chunk: Array, span: ElementSpan) -> int | None:
        hits = np.flatnonzero(test(chunk))
        if not len(hits):
            return None
        return span.start + int(hits[0])

    glance = ElementSpan(0, min(_GLANCE, tensor.elements))
    with progress.unreported(), np.errstate(all="ignore"):
        position = position_in(tensor.read_widened(glance.start, glance.stop), glance)
        if position is None and tensor.elements > _GLANCE:
            position = next((each for each in tensor.scan(position_in) if each is not None), None)
    if position is None:
        return None
    return coordinates_of(position, tensor.shape)


def first_of_each(tensor: Tensor, tests: Mapping[str, Test]) -> dict[str, tuple[int, ...]]:
    """`first_where` for several tests, in one pass. A test that holds for no element is left out."""

    def positions_in(chunk: Array, span: ElementSpan) -> dict[str, int]:
        hits = {name: np.flatnonzero(test(chunk)) for name, test in tests.items()}
        return {name: span.start + int(found[0]) for name, found in hits.items() if len(found)}

    firsts: dict[str, int] = {}
    with progress.unreported(), np.errstate(all="ignore"):
        if tensor.elements <= _GLANCE:
            firsts = positions_in(tensor.read_widened(0, tensor.elements), ElementSpan(0, tensor.elements))
        else:
            for positions in tensor.scan(positions_in):
                firsts = positions | firsts  # Those of earlier chunks stay.
    return {name: coordinates_of(position, tensor.shape) for name, position in firsts.items()}


def count_where(tensor: Tensor, test: Test) -> int:
    def count_in(chunk: Array, span: ElementSpan) -> int:
        return int(np.count_nonzero(test(chunk))) * span.repeat

    with progress.unreported():
        return sum(tensor.scan(count_in))


def is_all_zero(tensor: Tensor) -> bool:
    return first_where(tensor, lambda values: values != 0) is None
