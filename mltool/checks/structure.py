"""Faults in the wiring of graphs."""

from __future__ import annotations

from collections.abc import Iterator

from mltool.checks.findings import Finding
from mltool.model.graph import Node
from mltool.model.model import Model

_RUN_IN_STORED_ORDER = ("onnx", "tflite")


def structural_findings(model: Model) -> Iterator[Finding]:
    yield from _dangling_inputs(model)
    for graph in model.graphs:
        for node, _ in graph.outputs:
            if node.kind == "undefined":
                message = f"is an output of {graph.name}, but nothing produces or declares it"
                yield Finding(model.path, "dangling-input", "error", node.name, message, message)
        for name in graph.duplicate_names():
            message = f"is defined more than once in the graph {graph.name}"
            yield Finding(model.path, "duplicate-name", "error", name, message, message)
    for node, producer in _nodes_out_of_order(model):
        message = f"{node.op} is stored before {producer.name}, whose result it reads"
        yield Finding(model.path, "node-order", "error", node.name, message)
    for node in _dead_nodes(model):
        cause = f"leads to no output of the graph {node.graph.name}"
        yield Finding(model.path, "dead-node", "warning", node.name, f"{node.op} {cause}", cause)


def _dangling_inputs(model: Model) -> Iterator[Finding]:
    for outermost in dict.fromkeys(graph.outermost for graph in model.graphs):
        for node, consumers in outermost.edges.consumers.items():
            if node.kind != "undefined":
                continue
            cause = f"reads {node.name}, which nothing produces or declares"
            for consumer in consumers:
                yield Finding(model.path, "dangling-input", "error", consumer.name, f"{consumer.op} {cause}", cause)


def _nodes_out_of_order(model: Model) -> Iterator[tuple[Node, Node]]:
    """Each with its producer. A cycle has such a pair too."""
    if model.format not in _RUN_IN_STORED_ORDER:
        return
    for node in model.nodes:
        for producer in dict.fromkeys(node.producers):
            # What a subgraph reads from outside must come before the node that holds the subgraph.
            consumer: Node | None = node
            while consumer and consumer.graph is not producer.graph:
                consumer = consumer.graph.holder
            if consumer and producer.stored and producer.row >= consumer.row:
                yield node, producer


def _dead_nodes(model: Model) -> list[Node]:
    needed: list[Node] = []
    for graph in model.graphs:
        outputs = [value.node for value in graph.outputs]
        if outputs:
            needed += [*outputs, *graph.effects()]
        else:
            needed += graph.nodes  # Where a graph declares no outputs, any node may be one.
    live = set(needed)
    for node in needed:  # It grows on the way.
        for producer in node.producers:
            if producer not in live:
                live.add(producer)
                needed.append(producer)
    return [node for node in model.nodes if node not in live and node.kind != "input"]
