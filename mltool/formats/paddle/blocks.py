"""A block of a Paddle program, in either of its two forms. Programs are small, so all of it is read at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mltool.formats.paddle.behaviours import behaviour
from mltool.formats.paddle.parameters import Parameters
from mltool.model.attributes import Attribute
from mltool.model.behaviours import Behaviour
from mltool.model.graph import Graph, Node, Reader, Role, Value, ValueType
from mltool.model.model import Model
from mltool.model.tensor import Tensor


@dataclass
class Details:
    types: list[ValueType]
    attributes: dict[str, Attribute] = field(default_factory=dict)
    inputs: list[Value | None] = field(default_factory=list)
    slots: dict[str, Sequence[Value | None]] = field(default_factory=dict)


class Block(Graph):
    parameters: Parameters

    def __init__(self, model: Model, name: str, op_prefix: str = "") -> None:
        super().__init__(model, name)
        self.op_prefix = op_prefix
        self.details: list[Details] = []
        self.declared_outputs: list[Value] = []
        self.side_effects: list[Node] = []
        self.declared_readers: list[Reader] = []

    def add(self, name: str, op: str | None, role: Role, details: Details) -> Node:
        """A stored op or, with no op, a declaration."""
        self.details.append(details)
        if op is None:
            return self.declare(len(self.details) - 1, name, role)
        self.nodes.append(Node(self, len(self.details) - 1, name, op, role))
        return self.nodes[-1]

    def constants(self) -> Iterable[Tensor]:
        return super().constants() if self.parameters.found else ()

    def constant_of(self, node: Node) -> Tensor:
        stored = self.parameters.tensor(node.name)
        return Tensor(stored.name, stored.dtype, stored.shape, stored.storage)

    def is_variable(self, node: Node) -> bool:
        return True

    def outputs(self) -> Sequence[Value]:
        return self.declared_outputs

    def effects(self) -> Iterable[Node]:
        return self.side_effects

    def readers(self) -> Iterable[Reader]:
        return self.declared_readers

    def inputs_of(self, node: Node) -> list[Value | None]:
        return list(self.details[node.index].inputs)

    def input_slots_of(self, node: Node) -> Mapping[str, Sequence[Value | None]]:
        return self.details[node.index].slots

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        return self.details[node.index].attributes

    def device_of(self, node: Node) -> str:
        return str(self.attributes_of(node).get("op_device", ""))

    def type_of(self, node: Node, slot: int) -> ValueType:
        types = self.details[node.index].types
        return types[slot] if slot < len(types) else ValueType()

    def behaviour_of(self, node: Node) -> Behaviour | None:
        return behaviour(node, self.details[node.index].slots)
