"""What a model is made of."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mltool.arrays.tensor import Tensor, detached
from mltool.model.declarations import Declaration, PartialShape, without_names
from mltool.model.graph import Value
from mltool.model.metadata import MetadataValue
from mltool.model.model import Model
from mltool.model.ordering import neighbourhood, reachable_graphs
from mltool.summaries.modules import Module, count_parameters
from mltool.summaries.quantized import Quantized, quantized_layouts

_LARGEST = 5


class Port(NamedTuple):
    """An input or output of the main graph."""

    name: str
    dtype: str | None
    shape: tuple[int | None, ...] | None


class Totals(NamedTuple):
    """Of the constants of one dtype."""

    constants: int
    elements: int
    bytes: int


class NamedPort(NamedTuple):
    """An input or output as a caller knows it, with the names of its free sizes."""

    name: str
    value: str  # The name of the graph's value.
    dtype: str | None
    shape: PartialShape | None


class Interface(NamedTuple):
    """A signature that the file states or, if it states none, the ends of the main graph."""

    inputs: Sequence[NamedPort]
    outputs: Sequence[NamedPort]


@dataclass(frozen=True)
class Summary:
    """Its attributes are the JSON keys of the command."""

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
    settings: Mapping[str, MetadataValue] = field(default_factory=dict)
    signatures: Mapping[str, Interface] = field(default_factory=dict)
    modules: Sequence[Module] | None = None
    # Only for a weights file with quantized layers, whose stored elements are not its parameters.
    quantized: Quantized | None = None
    parameters: int | None = None  # None also if a layer cannot be decoded.

    def __getstate__(self) -> dict[str, object]:
        """A pickle has no open file, and so no values of the largest tensors."""
        return {**vars(self), "largest": [detached(tensor) for tensor in self.largest]}


def summarize(model: Model, modules: Sequence[Module] | None = None) -> Summary:
    sizes = [(tensor.dense_bytes, tensor) for tensor in model.constants]
    by_dtype: dict[str, list[int]] = {}  # The fields of `Totals`, in a list that can be added to.
    for size, tensor in sizes:
        totals = by_dtype.setdefault(tensor.dtype, [0, 0, 0])
        totals[0] += 1
        totals[1] += tensor.elements
        totals[2] += size
    inputs, outputs = _ends(model)
    quantized = None
    if any(graph.quantized_layers for graph in model.graphs):
        quantized = quantized_layouts(model)
    parameters = None
    if quantized and not quantized.faults:
        parameters = count_parameters(model)
    dtypes = {str(dtype): Totals(*totals) for dtype, totals in by_dtype.items()}
    return Summary(
        path=model.path,
        format=model.format,
        producer=model.producer,
        graphs={graph.name: len(graph.columns.ops) - graph.columns.ops.count(None) for graph in model.graphs},
        inputs=[_port(value) for value in inputs],
        outputs=[_port(value) for value in outputs],
        ops=_most_first(model.op_counts()),
        constants=len(sizes),
        elements=sum(tensor.elements for tensor in model.constants),
        bytes=sum(size for size, _ in sizes),
        dtypes=dict(sorted(dtypes.items(), key=lambda item: -item[1].bytes)),
        largest=[tensor for _, tensor in heapq.nlargest(_LARGEST, sizes, key=lambda item: item[0])],
        settings={key: model.metadata[key] for key in model.stated.main_keys},
        signatures=_signatures(model, inputs, outputs),
        modules=modules,
        quantized=quantized,
        parameters=parameters,
    )


def ops_in_use(model: Model) -> dict[str, int]:
    """The ops that the signatures run. A SavedModel has as many again, which save and restore it."""
    values = (
        signature.graph.value_named(output.name)
        for signature in model.signatures
        for output in signature.outputs.values()
    )
    ends = [value.node for value in values if value]
    needed, graphs = reachable_graphs(ends)
    nodes = needed.union(*(graph.nodes for graph in graphs))
    return _most_first(Counter(node.op for node in nodes if node.stored))


def _most_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def _ends(model: Model) -> tuple[Sequence[Value], Sequence[Value]]:
    """Of the main graph. Where it has signatures, an input that none of them feeds or needs is the framework's own."""
    if not model.graphs:
        return (), ()
    main = model.graphs[0]
    signatures = [signature for signature in model.signatures if signature.graph is main]
    if not signatures:
        return main.inputs, main.outputs
    fed = {main.value_named(each.name) for signature in signatures for each in signature.inputs.values()}
    needed = neighbourhood(list(main.output_slots), up=len(main.columns.names), down=0)
    return [value for value in main.inputs if value in fed or value.node in needed], main.outputs


def _port(value: Value) -> Port:
    name, dtype, shape, _ = value.declaration
    return Port(name, _plain_name(dtype), without_names(shape))


def _plain_name(dtype: str | None) -> str | None:
    """A `DType` is a `str` with more to it, and a summary holds plain data."""
    if dtype is None:
        return None
    return str(dtype)


def _signatures(model: Model, inputs: Sequence[Value], outputs: Sequence[Value]) -> dict[str, Interface]:
    if model.signatures:
        return {
            each.name: Interface(_named(each.inputs.items()), _named(each.outputs.items())) for each in model.signatures
        }
    if not inputs and not outputs:
        return {}
    sides = (_named((value.name, value.declaration) for value in side) for side in (inputs, outputs))
    return {"main": Interface(*sides)}


def _named(declarations: Iterable[tuple[str, Declaration]]) -> list[NamedPort]:
    return [NamedPort(key, each.name, _plain_name(each.dtype), each.shape) for key, each in declarations]
