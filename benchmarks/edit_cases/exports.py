"""An ONNX export, with what an edit needs to know of its main graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph itself, and those within it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


class Export:
    """The tables tell of the model as it was before any edit."""

    def __init__(self, model: ModelProto, folder: Path) -> None:
        self.model, self.folder = model, folder
        graph = model.graph
        self.ops = [node for node in graph.node if node.op_type != "Constant"]
        self.producers = {name: node for node in self.ops for name in node.output if name}
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self.constants[node.output[0]] = node.attribute[0].t
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for inner in graphs_in(graph):
            for node in inner.node:
                for name in node.input:
                    self.readers[name].append(node)
        self.outputs = {output.name for inner in graphs_in(graph) for output in inner.output}

    @classmethod
    def prepared(cls, source: Path, target: Path) -> Export:
        """Save it with its weights in a file that all copies share, and with a name of its own for each node."""
        model = onnx.load(source)
        nodes = (node for graph in graphs_in(model.graph) for node in graph.node)
        for number, node in enumerate(nodes):
            node.name = f"{node.name or node.op_type}#{number}"
        onnx.save(model, target, save_as_external_data=True, location="weights")
        return cls(onnx.load(target, load_external_data=False), target.parent)

    def copy(self) -> Export:
        model = ModelProto()
        model.CopyFrom(self.model)
        return Export(model, self.folder)

    def values_of(self, constant: str) -> np.ndarray:
        tensor = TensorProto()
        tensor.CopyFrom(self.constants[constant])  # Reading external data changes the message.
        return numpy_helper.to_array(tensor, str(self.folder))

    def store(self, constant: str, values: np.ndarray) -> None:
        self.constants[constant].CopyFrom(numpy_helper.from_array(values, constant))

    def drop_constant(self, name: str) -> None:
        graph = self.model.graph
        for tensor in [each for each in graph.initializer if each.name == name]:
            graph.initializer.remove(tensor)
        for node in [each for each in graph.node if name in each.output]:
            graph.node.remove(node)

    def are_computed_alike(self, one: str, other: str) -> bool:
        """Whether two values come of the same inputs and equal constants, by the same ops."""
        pairs, seen = [(one, other)], set()
        while pairs:
            pair = pairs.pop()
            if pair[0] == pair[1] or pair in seen:
                continue
            seen.add(pair)
            if all(name in self.producers for name in pair):
                left, right = (self.producers[name] for name in pair)
                if not are_one_step(left, right):
                    return False
                if list(left.output).index(pair[0]) != list(right.output).index(pair[1]):
                    return False
                pairs += zip(left.input, right.input, strict=True)
            elif not all(name in self.constants for name in pair) or not np.array_equal(*map(self.values_of, pair)):
                return False
        return True


def are_one_step(one: NodeProto, other: NodeProto) -> bool:
    """Whether they differ only in their names and in what they read."""
    if one.op_type != other.op_type or len(one.input) != len(other.input):
        return False
    return list(one.attribute) == list(other.attribute)
