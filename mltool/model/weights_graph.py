"""The graph of a weights file or a checkpoint."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from mltool.arrays.tensor import Tensor
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration, Slot
from mltool.model.graph import Columns, Graph, Node, Value


class Weights(Graph):
    """Constants with no ops and no edges. `tensor_at` makes the tensor of a row, when it is first touched."""

    holds_variables = True

    def __init__(
        self,
        names: Iterable[str],
        tensor_at: Callable[[int], Tensor],
        aliases: Mapping[str, tuple[str, ...]] | None = None,
        graph_name: str = "main",
    ) -> None:
        super().__init__(graph_name, Columns.declared(names, "constant"))
        self._tensor_at = tensor_at
        if aliases:
            self.aliases = {row: aliases[name] for row, name in enumerate(self.columns.names) if name in aliases}

    @classmethod
    def of(cls, tensors: Sequence[Tensor]) -> Weights:
        return cls((tensor.name for tensor in tensors), tensors.__getitem__)

    def constant_of(self, node: Node) -> Tensor:
        return self._tensor_at(node.row)

    def tensor_at(self, row: int) -> Tensor:
        return self._tensor_at(row)

    def has_the_nodes_of(self, other: Graph) -> bool:
        return isinstance(other, Weights)

    def declaration_of(self, node: Node, slot: Slot) -> Declaration:
        return Declaration(node.name)

    def value_named(self, name: str) -> None:
        return None  # A value has its node's name.

    def declared_outputs(self) -> Iterable[Value]:
        return ()

    def inputs_of(self, node: Node) -> list[Value | None]:
        return []

    def slots_of(self, node: Node) -> Iterable[Slot]:
        return (0,)

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        return {}

    def subgraphs_of(self, node: Node) -> Mapping[str, Sequence[Graph]]:
        return {}
