"""What counts in a TFLite model, when two are compared."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from mltool.arrays.quantization import Scales
from mltool.arrays.tensor import Tensor
from mltool.formats.tflite.subgraphs import Subgraph
from mltool.model.attributes import Attribute
from mltool.model.graph import Node
from mltool.model.identity import Identity

_MOST_ENDS = 64  # They are searched once for each value.


class TfliteIdentity(Identity):
    """The type and the scales of a tensor are recorded with it, and choose what an op does."""

    def unlisted(self, node: Node) -> Mapping[str, Attribute]:
        graph = node.graph
        assert isinstance(graph, Subgraph)
        found = graph.unlisted(node)
        for value in node.outputs:
            place = f"output {value.slot} " if value.slot else ""
            ends = graph.inputs if node.kind == "input" else graph.outputs
            is_in_the_signature = graph.name == "main" and value in ends[:_MOST_ENDS]
            if node.kind in ("op", "input") and not is_in_the_signature:
                found[f"{place}dtype"] = value.dtype
            found |= _of_scales(place, value.quantization())
        for index, scales in enumerate(graph.intermediate_scales(node)):
            found |= _of_scales(f"intermediate {index} ", scales)
        return found

    def is_incidental_key(self, key: str, ops: Collection[str]) -> bool:
        return key in ("description", "CONVERSION_METADATA", "min_runtime_version")


def _of_scales(place: str, scales: Scales | None) -> dict[str, Attribute]:
    if scales is None:
        return {}
    found: dict[str, Attribute] = {f"{place}scale": _flat(scales.scale)}
    if scales.zero_point:
        found[f"{place}zero_point"] = _flat(scales.zero_point)
    else:
        found[f"{place}zero_point"] = (0,) * scales.scale.elements
    if scales.axis is not None:
        found[f"{place}quantized axis"] = scales.axis
    if scales.block_size:
        found[f"{place}block size"] = scales.block_size
    return found


def _flat(numbers: Tensor) -> Attribute:
    return tuple(numbers.numpy().reshape(-1).tolist())
