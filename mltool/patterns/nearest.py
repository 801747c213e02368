"""The nearest ancestors that pass a test, for all nodes of a graph in one sweep."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from mltool.model.graph import Graph, Node, Value

MOST = 4  # A node with this many may have more.


def nearest_ancestors(outermost: Graph, passes: Callable[[Value], bool]) -> Mapping[Node, Sequence[Value]]:
    """In the order in which a breadth-first walk from the node meets them: by distance, and then by input."""
    edges = outermost.edges
    found: dict[Node, list[Value]] = defaultdict(list)
    # What reaches each node at the present distance, by the position of the input through which it does.
    arrivals: dict[Node, dict[int, list[Value]]] = defaultdict(dict)
    for producer in edges.readers:
        for slot, uses in edges.uses(producer).items():
            value = Value(producer, slot)
            if passes(value):
                for user, position in uses:
                    arrivals[user][position] = [value]
    while arrivals:
        present, arrivals = arrivals, defaultdict(dict)
        for node, by_position in present.items():
            known = found[node]
            arrived = dict.fromkeys(value for position in sorted(by_position) for value in by_position[position])
            new = [value for value in arrived if value not in known][: MOST - len(known)]
            if not new:
                continue
            known += new
            for user, position in edges.readers.get(node, ()):
                arrivals[user][position] = new
    return found
