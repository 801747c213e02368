"""A quick test that one node cannot be upstream of another, which lets a walk stop early."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from mltool.model.graph import Graph, Node
from mltool.model.ordering import post_order

_Neighbours = Callable[[Node], Iterable[Node]]


class Levels:
    """For each node, the longest way to it from a source, and from it to a sink. A cycle counts as one node."""

    def __init__(self, outermost: Graph) -> None:
        readers = outermost.edges.readers

        def users(node: Node) -> Iterator[Node]:
            return (use.node for use in readers.get(node, ()))

        components = _components(list(readers), users)
        self._depths = _longest_ways(components, _producers)
        self._heights = _longest_ways(components[::-1], users)

    def may_reach(self, source: Node, node: Node) -> bool:
        """False only if `source` is neither the node nor one of its ancestors."""
        if source not in self._depths or node not in self._depths:
            return source is node
        return self._depths[source] <= self._depths[node] and self._heights[source] >= self._heights[node]


def _producers(node: Node) -> Iterator[Node]:
    return (value.node for value in node.inputs if value)


def _components(starts: Sequence[Node], users: _Neighbours) -> list[list[Node]]:
    """The strongly connected components, producers first, by Kosaraju's two passes."""
    seen: set[Node] = set()
    finished = [node for start in starts for node in post_order(start, users, seen)]
    seen.clear()
    return [list(post_order(node, _producers, seen)) for node in reversed(finished) if node not in seen]


def _longest_ways(components: Sequence[Sequence[Node]], before: _Neighbours) -> dict[Node, int]:
    lengths: dict[Node, int] = {}
    for component in components:
        longest = max((lengths.get(other, 0) for node in component for other in before(node)), default=0)
        lengths.update(dict.fromkeys(component, longest + 1))
    return lengths
