"""The dataset ops of tf.data, as the stages of input pipelines."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from mltool.formats.protobuf.schema import Message
from mltool.formats.tensorflow.tensors import type_symbol
from mltool.model.declarations import PipelineStage
from mltool.model.graph import Graph, Node
from mltool.model.passthrough import identity, origin_of

_DATASET = re.compile(r"(?!(Reduce|Register)Dataset|SaveDataset$).*Dataset(V\d+)?")


def dataset_readers(graph: Graph, message_of: Callable[[Node], Message]) -> Iterator[PipelineStage]:
    datasets = graph.nodes_with_op(op for op in set(graph.columns.ops) if op and _DATASET.fullmatch(op))
    known = set(datasets)
    for node in datasets:
        stored = message_of(node).attr
        types = stored.get("output_types") or stored.get("Toutput_types")
        shapes = stored.get("output_shapes")
        sources = (origin_of(value, identity).node for value in node.inputs if value)
        yield PipelineStage(
            node.name,
            node.op,
            tuple(dict.fromkeys(source.name for source in sources if source in known)),
            shapes and tuple(map(_sizes, shapes.list.shape)),
            types and tuple(str(type_symbol(code)) for code in types.list.type),
        )


def _sizes(shape: Message) -> tuple[int, ...] | None:
    if shape.unknown_rank:
        return None
    return tuple(dim.size for dim in shape.dim)
