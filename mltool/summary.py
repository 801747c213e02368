"""What a model is made of."""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mltool.arrays.tensor import Tensor
from mltool.model.declarations import without_names
from mltool.model.graph import Value
from mltool.model.model import Model

_LARGEST = 5


class Port(NamedTuple):
    """An input or output of the main graph."""

    name: str
    dtype: str | None
    shape: tuple[int | None, ...] | None


class Totals(NamedTuple):
    constants: int
    elements: int
    bytes: int


@dataclass(frozen=True)
class Summary:
    path: str
    format: str
    producer: str | None
    graphs: Mapping[str, int]  # The number of stored nodes in each.
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    ops: Mapping[str, int]  # The most frequent first.
    constants: int
    elements: int
    bytes: int
    dtypes: Mapping[str, Totals]
    largest: Sequence[Tensor] = field(compare=False)


def summarize(model: Model) -> Summary:
    sizes = [(tensor.dense_bytes, tensor) for tensor in model.constants]
    by_dtype: dict[str, list[int]] = {}
    for size, tensor in sizes:
        totals = by_dtype.setdefault(tensor.dtype, [0, 0, 0])
        totals[0] += 1
        totals[1] += tensor.elements
        totals[2] += size
    main = model.graphs[:1]
    return Summary(
        model.path,
        model.format,
        model.producer,
        {graph.name: len(graph.columns.ops) - graph.columns.ops.count(None) for graph in model.graphs},
        [_port(value) for graph in main for value in graph.inputs],
        [_port(value) for graph in main for value in graph.outputs],
        dict(sorted(model.op_counts().items(), key=lambda item: (-item[1], item[0]))),
        len(sizes),
        sum(tensor.elements for tensor in model.constants),
        sum(size for size, _ in sizes),
        {str(dtype): Totals(*totals) for dtype, totals in sorted(by_dtype.items(), key=lambda item: -item[1][2])},
        [tensor for _, tensor in heapq.nlargest(_LARGEST, sizes, key=lambda item: item[0])],
    )


def _port(value: Value) -> Port:
    name, dtype, shape, _ = value.declaration
    return Port(name, dtype and str(dtype), without_names(shape))
