"""A model: graphs, constants, and the files that they are read from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

from mltool.errors import ModelError
from mltool.model.graph import Graph, Node
from mltool.model.sources import Files
from mltool.model.tensor import Tensor
from mltool.wording import did_you_mean


class Model:
    def __init__(self, path: str) -> None:
        self.path = path
        self.format = ""
        self.producer: str | None = None
        self.warnings: list[str] = []
        self.lost_weights: ModelError | None = None
        self.has_damaged_weights = False  # And not merely absent ones, as when only a graph was shipped.
        self.graphs: list[Graph] = []
        self.files = Files()
        self._graph_names: set[str] = set()

    def __repr__(self) -> str:
        return f"<Model {self.path!r} {self.format}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.files.close()

    def lose_weights(self, cause: str, *, damaged: bool = False) -> None:
        """Note that the graph can be read, but the weights that belong to it cannot."""
        self.lost_weights = ModelError(f"its weights cannot be read: {cause}", self.path)
        self.has_damaged_weights = damaged
        self.warnings.append(f"its weights are not listed: {cause}")

    def add_graph(self, graph: Graph, name: str) -> str:
        """Register a graph, and give it a name that no other has."""
        while not name or name in self._graph_names:
            name = f"{name}#{len(self.graphs)}"
        self._graph_names.add(name)
        self.graphs.append(graph)
        return name

    @cached_property
    def nodes(self) -> Sequence[Node]:
        """The nodes of all graphs, the main graph's first."""
        return [node for graph in self.graphs for node in graph.nodes]

    @cached_property
    def constants(self) -> Sequence[Tensor]:
        return [tensor for graph in self.graphs for tensor in graph.constants()]

    @cached_property
    def consumers(self) -> dict[Node, list[Node]]:
        consumers: dict[Node, list[Node]] = {}
        for node in self.nodes:
            if node.stored:
                for producer in (*(value.node for value in node.inputs if value), *node.control_inputs):
                    users = consumers.setdefault(producer, [])
                    if not users or users[-1] is not node:
                        users.append(node)
        for graph in self.graphs:
            for producer, _ in graph.outputs() if graph.holder else ():
                if (
                    graph.holder
                    and producer.graph is not graph
                    and graph.holder not in consumers.setdefault(producer, [])
                ):
                    consumers[producer].append(graph.holder)
        return consumers

    @cached_property
    def output_nodes(self) -> frozenset[Node]:
        return frozenset(node for graph in self.graphs for node, _ in graph.outputs() if node.graph is graph)

    def op_counts(self) -> Counter[str]:
        """Over all graphs; stored ops only, so no initializers and no declared inputs."""
        return Counter([node.op for node in self.nodes if node.stored])

    def node(self, name: str) -> Node:
        """The node of this name; the first, if several graphs have one."""
        return self.nodes_named(name)[0]

    def constant(self, name: str) -> Tensor:
        """The constant of this name or alias; the first, if several graphs have one."""
        if found := self.constants_named(name):
            return found[0]
        raise self.no_such_constant(name)

    def nodes_named(self, name: str) -> Sequence[Node]:
        if name not in self._nodes_by_name:
            producers = self._producers_of(name)
            hint = f"; it is an output of {producers[0].name}" if producers else did_you_mean(name, self._nodes_by_name)
            raise ModelError(f"no node is named {name}{hint}", self.path)
        return self._nodes_by_name[name]

    def constants_named(self, name: str) -> Sequence[Tensor]:
        return self._constants_by_name.get(name) or self._constants_by_alias.get(name, ())

    def no_such_constant(self, name: str) -> ModelError:
        for node in self._nodes_by_name.get(name) or self._producers_of(name):
            if node.role == "input":
                return ModelError(f"{name} is a graph input ({node.op}), so the file has no values for it", self.path)
            if node.constant is None:
                return ModelError(
                    f"{name} is computed by the op {node.op}, so the file has no values for it", self.path
                )
            if fault := node.constant.storage.fault:
                return ModelError(f"{name}: {fault}", self.path)
            if node.constant.name != name:
                return ModelError(f"{name} is a node; its constant is named {node.constant.name}", self.path)
        known = [*self._constants_by_name, *self._constants_by_alias]
        hint = did_you_mean(name, known) if known else "; the model has no constants"
        return ModelError(f"no constant is named {name}{hint}", self.path)

    def _producers_of(self, name: str) -> list[Node]:
        return [node for graph in self.graphs if (node := graph.producer_of(name))]

    @cached_property
    def _nodes_by_name(self) -> dict[str, list[Node]]:
        nodes: dict[str, list[Node]] = {}
        for node in self.nodes:
            nodes.setdefault(node.name, []).append(node)
        return nodes

    @cached_property
    def _constants_by_name(self) -> dict[str, list[Tensor]]:
        return _grouped((tensor.name, tensor) for tensor in self.constants)

    @cached_property
    def _constants_by_alias(self) -> dict[str, list[Tensor]]:
        return _grouped((alias, tensor) for tensor in self.constants for alias in tensor.aliases)


def _grouped(named: Iterable[tuple[str, Tensor]]) -> dict[str, list[Tensor]]:
    groups: dict[str, list[Tensor]] = {}
    for name, tensor in named:
        groups.setdefault(name, []).append(tensor)
    return groups
