"""What counts in a Paddle program, when two are compared."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration
from mltool.model.graph import Graph, Node, Value
from mltool.model.identity import Identity

_FETCHES = ("fetch", "pd_op.fetch")
_INCIDENTAL = ("op_callstack", "op_namescope", "op_role_var", "op_device", "struct_name", "parameter_name")


def _column(node: Node) -> int:
    """The position of a feed or a fetch in the signature."""
    column = node.attributes.get("col")
    if isinstance(column, int):
        return column
    return 0


def _output_positions(holder: Node) -> dict[str, int]:
    if not holder.graph.roles_of(holder).outputs:
        return {}  # PIR, whose outputs have no names.
    return {value.name: at for at, value in enumerate(holder.outputs)}


class PaddleIdentity(Identity):
    """The ops that feed and fetch are the signature."""

    def inputs(self, main: Graph) -> Iterable[Node]:
        feeds = (value.node for value in main.inputs if value.node.op in ("feed", "pd_op.feed", "pd_op.data"))
        return sorted(feeds, key=_column)

    def outputs(self, main: Graph) -> Iterable[tuple[Declaration, Value]]:
        for fetch in sorted(filter(self.only_fetches, main.nodes), key=_column):
            if value := fetch.input(0):
                yield value.declaration._replace(name=str(fetch.attributes.get("name", value.name))), value

    def only_fetches(self, node: Node) -> bool:
        return node.op in _FETCHES and node.graph.outermost is node.graph and len(node.inputs) == 1

    def incidental_attributes(self, node: Node) -> Collection[str]:
        if node.kind == "input":
            return (*_INCIDENTAL, "name", "col", "shape", "dtype")
        return _INCIDENTAL

    def unlisted(self, node: Node) -> Mapping[str, Attribute]:
        if node.kind != "op":
            return {}
        roles = node.graph.roles_of(node)
        found: dict[str, Attribute] = {"inputs": tuple(sorted(roles.inputs)), "outputs": tuple(roles.outputs)}
        # A block hands its results on by writing variables that its op names too.
        results = self._results_of(node.graph)
        if results and node.outputs:
            found["writes"] = tuple(results.get(value.name, -1) for value in node.outputs)
        return found

    @cached_property
    def _results(self) -> dict[Graph, dict[str, int]]:
        return {}

    def _results_of(self, block: Graph) -> dict[str, int]:
        """The names of the outputs of the op that holds it, with their positions."""
        if block is not block.outermost and block not in self._results:
            for graph in block.outermost.with_inner_graphs():
                for holder in graph.nodes:
                    for held in holder.subgraphs.values():
                        self._results.update(dict.fromkeys(held, _output_positions(holder)))
            self._results.setdefault(block, {})
        return self._results.get(block, {})

    def is_incidental_key(self, key: str, ops: Collection[str]) -> bool:
        is_of_another_op = key.startswith("op_version_map.") and key.partition(".")[2] not in ops
        return is_of_another_op or key in ("version", "base_code.version")
