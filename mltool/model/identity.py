"""What makes a model the one that it is, beyond its ops, edges and attributes, and what has no say in that."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration
from mltool.model.graph import Graph, Node, Value

# Of `unlisted`, the names that end so hold the quantization of a value.
SCALES = ("scale", "zero_point")

_OF_WEIGHTS_FILES = ("format", "total_size", "total_parameters")


class Identity:
    """What a format adds for `mltool diff`. This base counts everything that the model lists."""

    has_ordered_ends = True  # A caller may give the inputs, and take the outputs, by position.

    def inputs(self, main: Graph) -> Iterable[Node]:
        return (value.node for value in main.inputs)

    def input_declaration(self, node: Node, position: int) -> Declaration:
        """How a caller knows one of the `inputs`."""
        return Value(node, 0).declaration

    def outputs(self, main: Graph) -> Iterable[tuple[Declaration, Value]]:
        return ((value.declaration, value) for value in main.outputs)

    def only_fetches(self, node: Node) -> bool:
        """It does nothing but declare one of the `outputs`."""
        return False

    def op_without_names(self, node: Node) -> str:
        return node.op

    def incidental_attributes(self, node: Node) -> Collection[str]:
        """Those that hold inner names, recorded shapes or call stacks, or that repeat the signature."""
        return ()

    def unlisted(self, node: Node) -> Mapping[str, Attribute]:
        """What else the file says of a node that may change what it does."""
        return {}

    def unlisted_of_graph(self, graph: Graph) -> Mapping[str, Attribute]:
        return {}

    def is_incidental_key(self, key: str, ops: Collection[str]) -> bool:
        """Whether this metadata only says who wrote the file, or concerns none of these ops."""
        return key in _OF_WEIGHTS_FILES

    def settings(self, node: Node) -> dict[str, Attribute]:
        """All that decides what a node does, but its op, its edges and its tensor. What is no attribute is in <>."""
        settings: dict[str, Attribute] = {}
        if node.kind != "constant" and node.stored:
            settings = {**node.graph.defaults_of(node), **node.attributes}
            for name in self.incidental_attributes(node):
                settings.pop(name, None)
        return settings | self.beyond_attributes(node)

    def beyond_attributes(self, node: Node) -> dict[str, Attribute]:
        if node.kind == "undefined":
            return {}
        found = dict(self.unlisted(node))
        if device := node.device:
            found["device"] = device
        return {f"<{name}>": value for name, value in found.items()}
