"""The order in which a graph's values flow, and the nodes around some others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from mltool.model.graph import Graph, Node

_ANY_DISTANCE = -1  # As a number of edges, it never counts down to 0.


def in_flow_order(graph: Graph) -> list[Node]:
    """Inputs first, producers before consumers, and a constant just before its first use. Else the stored order.

    In a cycle, the node at which it was entered comes last.
    """
    ordered: list[Node] = []
    seen: set[Node] = set()
    ranks = {"input": 0, "op": 1}
    for root in sorted(graph.nodes, key=lambda node: ranks.get(node.kind, 2)):
        ordered += post_order(root, _needs, seen)
    return ordered


def post_order(start: Node, neighbours: Callable[[Node], Iterable[Node]], seen: set[Node]) -> Iterator[Node]:
    """The nodes reached from `start`, each after its neighbours. Those in `seen` are skipped; the rest join it."""
    if start in seen:
        return
    seen.add(start)
    path = [(start, iter(neighbours(start)))]
    while path:
        following = next((node for node in path[-1][1] if node not in seen), None)
        if following is None:
            yield path.pop()[0]
        else:
            seen.add(following)
            path.append((following, iter(neighbours(following))))


def _needs(node: Node) -> list[Node]:
    """Its producers in its own graph, and those of the values that its subgraphs take from there."""
    producers = node.producers
    if node.graph.inner:
        held = (graph for graphs in node.subgraphs.values() for graph in graphs if graph.holder is node)
        for graph in (inner for each in held for inner in each.with_inner_graphs()):
            producers += [producer for inner_node in graph.nodes for producer in inner_node.producers]
            producers += [value.node for value in graph.outputs]
    own = (each for each in producers if each.graph is node.graph and each.kind != "undefined")
    return sorted(own, key=lambda each: each.kind == "constant")


def neighbourhood(nodes: Sequence[Node], up: int, down: int) -> set[Node]:
    """These, and those within so many edges before and after them. No path turns round, so siblings are left out."""
    before = _within(nodes, up, lambda node: node.producers)
    after = _within(nodes, down, lambda node: node.consumers)
    return {node for node in before | after if node.kind != "undefined"}


def _within(nodes: Sequence[Node], edges: int, step: Callable[[Node], Iterable[Node]]) -> set[Node]:
    reached = set(nodes)
    frontier = set(nodes)
    while edges and frontier:
        frontier = {neighbour for node in frontier for neighbour in step(node)} - reached
        reached |= frontier
        edges -= 1
    return reached


def reachable_graphs(starts: Iterable[Node]) -> tuple[set[Node], list[Graph]]:
    """The nodes that these depend on, and the graphs that any of those holds or calls, however deeply."""
    needed = _within(list(starts), _ANY_DISTANCE, _needs)
    graphs = dict.fromkeys(_held_by(needed))
    pending = list(graphs)
    for graph in pending:
        new = [inner for inner in dict.fromkeys(_held_by(graph.nodes)) if inner not in graphs]
        graphs.update(dict.fromkeys(new))
        pending += new
    return needed, list(graphs)


def _held_by(nodes: Iterable[Node]) -> Iterable[Graph]:
    return (graph for node in nodes for graphs in node.subgraphs.values() for graph in graphs)
