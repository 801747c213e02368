"""A block of a Paddle program, in either of its two forms. Programs are small, so all of it is read at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mltool.arrays.tensor import Tensor
from mltool.formats.paddle.parameters import Parameters
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration, PipelineStage, Roles, Slot
from mltool.model.graph import Columns, Graph, Kind, Node, Value
from mltool.model.metadata import Metadata


@dataclass
class Details:
    """All that a program says about one op. PIR's outputs have no names, and its inputs no slots."""

    outputs: list[Declaration]
    attributes: dict[str, Attribute] = field(default_factory=dict)
    inputs: list[Value | None] = field(default_factory=list)
    slots: dict[str, Sequence[Value | None]] = field(default_factory=dict)
    output_roles: list[str] = field(default_factory=list)
    blocks: dict[str, list[Graph]] = field(default_factory=dict)


class Block(Graph):
    """The reader adds its rows one by one, and gives it the parameters once all blocks have declared theirs."""

    holds_variables = True
    parameters: Parameters

    def __init__(self, name: str, outer: Block | None, op_prefix: str = "") -> None:
        super().__init__(name, Columns([], [], []), outer)
        self.op_prefix = op_prefix
        self.details: list[Details] = []
        self.fetched: list[Value] = []
        self.side_effects: list[Node] = []
        self.declared_readers: list[PipelineStage] = []

    def add(self, name: str, op: str | None, kind: Kind, details: Details) -> Node:
        """A stored op or, with no op, a declaration."""
        self.details.append(details)
        return self.node(self.columns.append(name, op, kind))

    def stored_variables(self) -> dict[str, Declaration]:
        return {name: self.declaration_of(self.node(row), 0) for row, name in super().constant_names()}

    def constant_names(self) -> Iterable[tuple[int, str]]:
        if not self.parameters.found:
            return ()
        return super().constant_names()

    def constant_of(self, node: Node) -> Tensor:
        return self.parameters.tensor(node.name)

    def declared_outputs(self) -> Iterable[Value]:
        return self.fetched

    def effects(self) -> Iterable[Node]:
        return self.side_effects

    def readers(self) -> Iterable[PipelineStage]:
        return self.declared_readers

    def inputs_of(self, node: Node) -> list[Value | None]:
        return list(self.details[node.row].inputs)

    def input_slots_of(self, node: Node) -> Mapping[str, Sequence[Value | None]]:
        return self.details[node.row].slots

    def roles_of(self, node: Node) -> Roles:
        details = self.details[node.row]
        return Roles([slot for slot, values in details.slots.items() for _ in values], details.output_roles)

    def slots_of(self, node: Node) -> Iterable[Slot]:
        return range(len(self.details[node.row].outputs))

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        return self.details[node.row].attributes

    def subgraphs_of(self, node: Node) -> Mapping[str, Sequence[Graph]]:
        return self.details[node.row].blocks

    def device_of(self, node: Node) -> str:
        return str(self.attributes_of(node).get("op_device", ""))

    def declaration_of(self, node: Node, slot: Slot) -> Declaration:
        outputs = self.details[node.row].outputs
        if not isinstance(slot, int) or slot >= len(outputs):
            return Declaration(Value(node, slot).label)
        declared = outputs[slot]
        if declared.name:
            return declared
        return declared._replace(name=Value(node, slot).label)


class Program(NamedTuple):
    """What either form gives."""

    blocks: list[Block]
    producer: str | None
    metadata: Metadata
