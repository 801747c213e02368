"""A change, with what a report needs beyond it while the models are open."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mltool.alignment.skeleton import Vertex
from mltool.arrays.printing import python_values
from mltool.arrays.tensor import Tensor
from mltool.changes.results import Change
from mltool.model.attributes import TypeCode, Unrecorded

_MOST_VALUES = 1024  # Of a tensor in an attribute.


@dataclass(frozen=True)
class Found:
    """`values` are `before` and `after` as the files have them: whole, and with their types."""

    change: Change
    expected: Sequence[Vertex] = ()  # In the order of the flow.
    actual: Sequence[Vertex] = ()
    values: tuple[object, object] = (None, None)


def names_of(vertices: Sequence[Vertex]) -> tuple[str, ...]:
    return tuple(sorted(vertex.name for vertex in vertices))


def plain(value: object) -> object:
    """As lists, dicts, numbers and text. An enum is its name, unless the file has a plain integer for it."""
    if isinstance(value, Tensor):
        first = value.first_values(_MOST_VALUES)
        values = None
        if first is not None:
            values = python_values(first, value.dtype)
        return {"dtype": str(value.dtype), "shape": list(value.shape), "values": values}
    if isinstance(value, TypeCode):
        return value.spellings[-1]
    if isinstance(value, Unrecorded | str):
        return str(value)
    if isinstance(value, Sequence):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(value)  # It may be of a subclass, such as `Float32`.
    return value
