"""The graph that a function of a program, a network or a pipeline becomes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from mltool.arrays.quantization import Quantization
from mltool.arrays.tensor import Tensor
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration, Roles, Slot
from mltool.model.graph import Columns, Constant, Graph, Kind, Node, Value


class Weight(NamedTuple):
    """A tensor and, if it holds codes, their scales."""

    tensor: Tensor
    quantization: Quantization | None = None


@dataclass
class Row:
    """All that a file says about one node. What is costly to read is a function."""

    outputs: list[Declaration]
    inputs: dict[str, list[Value]] = field(default_factory=dict)  # By name, in the order that the node has them.
    attributes: Callable[[], Mapping[str, Attribute]] = dict
    defaults: Callable[[], Mapping[str, Attribute]] = dict
    blocks: dict[str, list[Graph]] = field(default_factory=dict)
    read_weight: Callable[[], Weight] | None = None

    @cached_property
    def weight(self) -> Weight:
        assert self.read_weight
        return self.read_weight()

    @cached_property
    def stored_attributes(self) -> Mapping[str, Attribute]:
        return self.attributes()


class Block(Graph):
    """A reader adds its rows one by one. A name means the last value that was given it, here or further out."""

    lacks_weights = False  # The file with its larger tensors is missing.
    has_unique_names = False  # A program names each value once. A network's layers may overwrite a blob.

    def __init__(self, name: str, outer: Block | None = None) -> None:
        super().__init__(name, Columns([], [], []), outer)
        self.outer = outer
        self.rows: list[Row] = []
        self.written: dict[str, Value] = {}  # The last value that this block gave each name.
        self.results: list[Value] = []
        self.side_effects: list[Node] = []

    def add(self, name: str, op: str | None, kind: Kind, row: Row) -> Node:
        self.rows.append(row)
        return self.node(self.columns.append(name, op, kind))

    def add_input(self, declared: Declaration) -> None:
        self.define(self.add(declared.name, None, "input", Row([declared])))

    def add_weight(self, name: str, read: Callable[[], Weight]) -> Value:
        """A tensor that the file holds within the op that reads it."""
        return Value(self.add(name, None, "constant", Row([Declaration(name)], read_weight=read)), 0)

    def define(self, node: Node) -> None:
        """From here on, the names of the node's outputs mean those."""
        for slot, declared in enumerate(self.rows[node.row].outputs):
            self.written[declared.name] = Value(node, slot)

    def find(self, name: str) -> Value | None:
        block: Block | None = self
        while block:
            if name in block.written:
                return block.written[name]
            block = block.outer
        return None

    def look_up(self, name: str) -> Value:
        """A name that nothing has written gives an undefined node, which `check` reports."""
        return self.find(name) or Value(self.undefined(name), 0)

    def constant_names(self) -> Iterable[tuple[int, str]]:
        listed = super().constant_names()
        if not self.lacks_weights:
            return listed
        return ((row, name) for row, name in listed if not self.rows[row].weight.tensor.storage.fault)

    def constant_of(self, node: Node) -> Tensor:
        tensor = self.rows[node.row].weight.tensor
        return Tensor(node.name, tensor.dtype, tensor.shape, tensor.storage)

    def quantization_of(self, constant: Constant) -> Quantization | None:
        return self.rows[constant.node.row].weight.quantization

    def declared_outputs(self) -> Iterable[Value]:
        return self.results

    def effects(self) -> Iterable[Node]:
        return self.side_effects

    def duplicate_names(self) -> Iterable[str]:
        if not self.has_unique_names:
            return ()
        counts = Counter(declared.name for row in self.rows for declared in row.outputs)
        return [name for name, count in counts.items() if count > 1]

    def inputs_of(self, node: Node) -> list[Value | None]:
        return [value for values in self.rows[node.row].inputs.values() for value in values]

    def input_slots_of(self, node: Node) -> Mapping[str, Sequence[Value | None]]:
        return self.rows[node.row].inputs

    def roles_of(self, node: Node) -> Roles:
        names = [name for name, values in self.rows[node.row].inputs.items() for _ in values]
        return Roles(names, are_keywords=True)

    def slots_of(self, node: Node) -> Iterable[Slot]:
        return range(len(self.rows[node.row].outputs))

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        return self.rows[node.row].stored_attributes

    def defaults_of(self, node: Node) -> Mapping[str, Attribute]:
        return self.rows[node.row].defaults()

    def subgraphs_of(self, node: Node) -> Mapping[str, Sequence[Graph]]:
        return self.rows[node.row].blocks

    def declaration_of(self, node: Node, slot: Slot) -> Declaration:
        outputs = self.rows[node.row].outputs
        if isinstance(slot, int) and slot < len(outputs):
            return outputs[slot]
        return Declaration(Value(node, slot).label)
