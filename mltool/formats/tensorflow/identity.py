"""What counts in a TensorFlow model, when two are compared."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from mltool.formats.tensorflow.graphs import FunctionGraph
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration
from mltool.model.graph import Graph, Node, Value
from mltool.model.identity import Identity

_INCIDENTAL = ("_output_shapes", "_input_shapes", "_class", "_user_specified_name", "_gradient_op_type", "debug_name")
_PROVENANCE = ("tensorflow_version", "versions.producer", "versions.min_consumer")


class TensorFlowIdentity(Identity):
    """A caller feeds and fetches by name. Only signatures declare outputs."""

    has_ordered_ends = False

    def outputs(self, main: Graph) -> Iterable[tuple[Declaration, Value]]:
        return ()

    def op_without_names(self, node: Node) -> str:
        if "op" in node.subgraphs:  # Its op is the name of a function.
            return "<call>"
        return node.op

    def incidental_attributes(self, node: Node) -> Collection[str]:
        if node.kind == "input" and not isinstance(node.graph, FunctionGraph):
            return (*_INCIDENTAL, "dtype", "shape")  # Those are compared as the input's declaration.
        return _INCIDENTAL

    def unlisted(self, node: Node) -> Mapping[str, Attribute]:
        if not isinstance(node.graph, FunctionGraph):
            return {}
        if not node.stored:
            return {"dtype": Value(node, 0).dtype}
        if node.name in node.graph.control_results:
            return {"always runs": True}
        return {}

    def unlisted_of_graph(self, graph: Graph) -> Mapping[str, Attribute]:
        if not isinstance(graph, FunctionGraph):
            return {}
        settings = graph.own_attributes()
        return {name: value for name, value in settings.items() if name not in (*_INCIDENTAL, "_original_func_name")}

    def is_incidental_key(self, key: str, ops: Collection[str]) -> bool:
        return key.endswith(_PROVENANCE)
