"""What counts in an ONNX model, when two are compared."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from mltool.formats.onnx.graphs import OnnxGraph
from mltool.model.attributes import Attribute
from mltool.model.graph import Graph, Node
from mltool.model.identity import Identity

_PROVENANCE = ("ir_version", "producer_name", "producer_version", "doc_string", "onnx.infer", "onnx.quant.pre_process")


class OnnxIdentity(Identity):
    """An op may do something else for another number of outputs, as Split does."""

    def unlisted(self, node: Node) -> Mapping[str, Attribute]:
        if not node.stored:
            return {}
        slots = tuple(node.graph.slots_of(node))
        if node.op == "Split":
            # An output without a name still takes its share.
            assert isinstance(node.graph, OnnxGraph)
            parts = len(node.graph.message_of(node).output)
            if parts != len(slots):
                return {"outputs": slots, "parts": parts}
        if slots == (0,):
            return {}
        return {"outputs": slots}

    def unlisted_of_graph(self, graph: Graph) -> Mapping[str, Attribute]:
        assert isinstance(graph, OnnxGraph)
        return graph.unlisted()

    def is_incidental_key(self, key: str, ops: Collection[str]) -> bool:
        if key.startswith("opset.") and key != "opset.ai.onnx":
            domain = key.removeprefix("opset.")
            return not any(op.rpartition(".")[0] == domain for op in ops)
        return key in _PROVENANCE or key.startswith(("pkg.torch.", "pkg.onnxscript."))
