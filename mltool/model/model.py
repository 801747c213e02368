"""A model: graphs, constants, metadata, and the folder that they are read from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

from mltool.errors import ModelError
from mltool.files.folders import Folder
from mltool.model.graph import Constant, Graph, Node
from mltool.model.metadata import Metadata, MetadataValue, Signature
from mltool.model.semantics import Semantics
from mltool.support.wording import did_you_mean, name_hint, shell_word

_Rows: TypeAlias = dict[str, list[tuple[Graph, int]]]


class LostWeights(NamedTuple):
    """Why the weights that belong to a graph cannot be read."""

    cause: str
    damaged: bool = False  # And not merely absent, as when only a graph was shipped.


class PickledName(NamedTuple):
    """A class or a function that a framework would import to load the model. mltool never does."""

    name: str
    shard: str | None = None  # The file that names it, if the model has several.


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What a reader returns. It never changes; its nodes and constants are made when they are first touched."""

    path: str  # What the user called it.
    folder: Folder
    format: str
    graphs: Sequence[Graph]  # The main graph first.
    _: KW_ONLY
    producer: str | None = None
    stated: Metadata = field(default_factory=Metadata)
    signatures: Sequence[Signature] = ()
    semantics: Semantics = field(default_factory=Semantics)
    notes: Sequence[str] = ()  # What the reader skipped, or found odd.
    lost: LostWeights | None = None
    # Asks onnx what it has against the types, at the cost of one more inference. Only set if shapes were inferred.
    find_type_fault: Callable[[], str | None] | None = None
    pickled_names: Sequence[PickledName] = ()
    # The constants of a checkpoint that are no part of its model, each with what it is, such as "optimizer state".
    training_state: Mapping[str, str] = field(default_factory=dict)
    unsaved_buffers: Collection[str] = ()  # The constants of a pickled module that its state dict leaves out.

    def __post_init__(self) -> None:
        taken = set()
        for index, graph in enumerate(self.graphs):
            while not graph.name or graph.name in taken:
                graph.name = f"{graph.name}#{index}"
            taken.add(graph.name)
            graph.path = self.path

    def __repr__(self) -> str:
        return f"<Model {self.path!r} {self.format}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.folder.close()

    @property
    def metadata(self) -> Mapping[str, MetadataValue]:
        return self.stated.values

    @property
    def warnings(self) -> list[str]:
        if self.lost is None:
            return list(self.notes)
        return [*self.notes, f"its weights are not listed: {self.lost.cause}"]

    @property
    def lost_weights(self) -> ModelError | None:
        if self.lost is None:
            return None
        return ModelError(f"its weights cannot be read: {self.lost.cause}", self.path)

    @property
    def node_count(self) -> int:
        return sum(len(graph.columns.names) for graph in self.graphs)

    @cached_property
    def nodes(self) -> Sequence[Node]:
        """The nodes of all graphs, the main graph's first."""
        return [node for graph in self.graphs for node in graph.nodes]

    @cached_property
    def constants(self) -> Sequence[Constant]:
        return _constants_at((graph, row) for graph in self.graphs for row, _ in graph.constant_names())

    def op_counts(self) -> Counter[str]:
        """Over all graphs; stored ops only, so no initializers and no declared inputs."""
        return Counter([op for graph in self.graphs for op in graph.columns.ops if op is not None])

    def node(self, name: str) -> Node:
        """The node of this name; the first, if several graphs have one."""
        return self.require_nodes(name)[0]

    def constant(self, name: str) -> Constant:
        """The constant of this name or alias; the first, if several graphs have one."""
        if found := self.constants_named(name):
            return found[0]
        raise self.no_such_constant(name)

    def nodes_named(self, name: str) -> list[Node]:
        return [graph.node(row) for graph, row in self._node_rows.get(name, ())]

    def constants_named(self, name: str) -> list[Constant]:
        return _constants_at(self._constant_rows.get(name) or self._alias_rows.get(name, ()))

    def producers_of(self, value_name: str) -> list[Node]:
        return [value.node for graph in self.graphs if (value := graph.value_named(value_name))]

    def require_nodes(self, name: str) -> list[Node]:
        if nodes := self.nodes_named(name):
            return nodes
        if producers := self.producers_of(name):
            hint = f"; it is an output of {producers[0].name}{self._pointer(name)}"
        else:
            hint = did_you_mean(name, self._node_rows)
        raise ModelError(f"no node is named {name}{hint}", self.path)

    def no_such_constant(self, name: str) -> ModelError:
        return ModelError(self._why_no_constant(name), self.path)

    def _why_no_constant(self, name: str) -> str:
        for node in self.nodes_named(name) or self.producers_of(name):
            if node.kind == "input":
                return f"{name} is a graph input ({node.op}), so the file has no values for it{self._pointer(name)}"
            if node.constant is None:
                return f"{name} is computed by the op {node.op}, so the file has no values for it{self._pointer(name)}"
            if fault := node.constant.storage.fault:
                return f"{name}: {fault}"
            if node.constant.name != name:
                return f"{name} is a node; its constant is named {node.constant.name}"
        if name in self.metadata:
            return f"{name} is a metadata key, and no constant{self._pointer(name)}"
        known = [*self._constant_rows, *self._alias_rows]
        if not known:
            return f"no constant is named {name}; the model has no constants"
        return f"no constant is named {name}{name_hint(name, known)}"

    def show_command(self, name: str) -> str | None:
        """The command that shows this name, unless the model came from a pipe or from memory."""
        if self.path == "-" or self.path.startswith(("<", "/dev/")):
            return None
        words = [self.path, name]
        if any(word.startswith("-") for word in words):
            words.insert(0, "--")
        return f"mltool show {' '.join(map(shell_word, words))}"

    def _pointer(self, name: str) -> str:
        command = self.show_command(name)
        if command is None:
            return ""
        return f"; see {command}"

    @cached_property
    def _node_rows(self) -> _Rows:
        rows = ((graph, row) for graph in self.graphs for row in range(len(graph.columns.names)))
        return _by_name((graph, row, graph.name_at(row)) for graph, row in rows)

    @cached_property
    def _constant_rows(self) -> _Rows:
        return _by_name((graph, *named) for graph in self.graphs for named in graph.constant_names())

    @cached_property
    def _alias_rows(self) -> _Rows:
        return _by_name(
            (graph, row, alias) for graph in self.graphs for row, aliases in graph.aliases.items() for alias in aliases
        )


def _by_name(rows: Iterable[tuple[Graph, int, str]]) -> _Rows:
    groups: _Rows = {}
    for graph, row, name in rows:
        groups.setdefault(name, []).append((graph, row))
    return groups


def _constants_at(rows: Iterable[tuple[Graph, int]]) -> list[Constant]:
    return [constant for graph, row in rows if (constant := graph.node(row).constant)]
