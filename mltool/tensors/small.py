"""Reading many small tensors as the rows of one matrix. A call of numpy costs far more than a few numbers do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from mltool.arrays.dtypes import DType
from mltool.arrays.tensor import Tensor
from mltool.arrays.widening import widened
from mltool.errors import ModelError
from mltool.support.lazy import Array, np

Member = TypeVar("Member", bound=Tensor)

_MOST_ELEMENTS = 4096


def stacked(tensors: Iterable[Member]) -> Iterator[tuple[list[Member], Array]]:
    """Groups of small, plainly stored tensors of real numbers, each with a widened row. The others are left out."""
    groups: dict[tuple[DType, int], dict[Member, bytes]] = defaultdict(dict)
    for tensor in tensors:
        if data := _bytes_of(tensor):
            groups[tensor.dtype, tensor.elements][tensor] = data
    for (dtype, elements), members in groups.items():
        stored = np.frombuffer(b"".join(members.values()), dtype.held_as)
        yield list(members), widened(stored, dtype).reshape(-1, elements)


def _bytes_of(tensor: Tensor) -> bytes | None:
    if tensor.elements > _MOST_ELEMENTS or not tensor.dtype.is_real:
        return None
    try:
        data = tensor.storage.plain_bytes()
    except ModelError:
        return None  # Reading it alone reports that.
    if data is None or len(data) != tensor.elements * tensor.dtype.item_size:
        return None
    return data
