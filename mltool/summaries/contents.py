"""Every node and constant of a model, in an order and a form that only change when the model does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.printing import value_text
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.model.attributes import Attribute, Float32, Unrecorded, undecoded
from mltool.model.declarations import without_names
from mltool.model.graph import Node, Value
from mltool.model.identity import SCALES
from mltool.model.metadata import StoredList
from mltool.model.model import Model
from mltool.support import progress
from mltool.support.wording import shape_text
from mltool.tensors.digest import digest
from mltool.tensors.read_ahead import will_read

_LONGEST_LIST = 16


class NodeEntry(NamedTuple):
    """A node, with all that it holds as text."""

    graph: str
    name: str
    op: str
    inputs: list[str]  # Control inputs begin with ^, and an omitted input is empty.
    device: str
    attributes: dict[str, str]
    outputs: list[str]  # Each with its name, and what is recorded of its type and scales.
    unlisted: dict[str, str]  # What else decides what it does, such as the defaults of a function that it calls.


class GraphEntry(NamedTuple):
    """The inputs and outputs of a graph, in their order."""

    name: str
    inputs: list[str]
    outputs: list[str]
    unlisted: dict[str, str]


class ConstantEntry(NamedTuple):
    """A constant, with a digest in place of its values."""

    graph: str
    name: str
    dtype: str
    shape: tuple[int, ...]
    digest: str | None  # None if its values cannot be read.


class Contents:
    """The entries of one model. What cannot be read is collected in `errors`, and does not stop the rest."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._identity = model.semantics.identity()
        self.errors: list[ModelError] = []

    def nodes(self) -> Iterator[NodeEntry]:
        for node in _in_stable_order([node for node in self._model.nodes if node.stored or node.kind == "input"]):
            inputs = [*map(_input_name, node.inputs), *sorted(f"^{producer.name}" for producer in node.control_inputs)]
            attributes = {
                name: self._text(value)
                for name, value in sorted(node.attributes.items(), key=lambda item: item[0])
                if not (node.kind == "constant" and isinstance(value, Tensor))
            }
            if not node.stored:
                attributes = self._type_attributes(node.outputs[0])
            outputs = []
            if node.kind != "constant":
                outputs = [self._output(value) for value in node.outputs]
            yield NodeEntry(
                node.graph.name, node.name, node.op, inputs, node.device, attributes, outputs, self._unlisted(node)
            )

    def _type_attributes(self, value: Value) -> dict[str, str]:
        """An input that the file only declares has its type in the place of attributes."""
        return {"dtype": str(value.dtype or "?"), "shape": self._text(without_names(value.shape))}

    def _unlisted(self, node: Node) -> dict[str, str]:
        try:
            found = dict(self._identity.unlisted(node))
        except ModelError as error:
            self.errors.append(error)
            return {}
        if "op" in node.subgraphs:
            found |= node.defaults
        # The outputs have their own types and scales.
        is_told = {name for name in found if name in ("dtype", *SCALES)}
        return {name: self._text(found[name]) for name in sorted(found.keys() - is_told)}

    def graphs(self) -> Iterator[GraphEntry]:
        for graph in sorted(self._model.graphs, key=lambda graph: (graph.name != "main", graph.name)):
            unlisted = {name: self._text(value) for name, value in self._identity.unlisted_of_graph(graph).items()}
            inputs, outputs = ([value.label for value in side] for side in (graph.inputs, graph.outputs))
            if graph.name == "main" and not self._identity.has_ordered_ends:
                inputs.sort()
            if inputs or outputs or unlisted:
                yield GraphEntry(graph.name, inputs, outputs, unlisted)

    def _output(self, value: Value) -> str:
        name, dtype, shape, _ = value.declaration
        words = [name, dtype]
        if shape is not None:
            words.append(shape_text(shape))
        try:
            if scales := value.quantization():
                parts = (self._numbers(part) for part in scales.parameters)
                words += [f"{word}={part}" for word, part in zip(("scale", "zero_point"), parts, strict=False)]
        except ModelError as error:
            self.errors.append(error)
        return " ".join(filter(None, words))

    def _numbers(self, tensor: Tensor) -> str:
        if tensor.elements == 1:
            return tensor.debug_string().strip("[]")
        return self._text(tensor)

    def metadata(self) -> dict[str, str]:
        """A long array is its length and a digest."""
        return {key: self._stated(self._model.metadata[key]) for key in sorted(self._model.metadata)}

    def _stated(self, value: Any) -> str:
        if isinstance(value, str) or not isinstance(value, Sequence):
            return self._text(value)
        if len(value) <= _LONGEST_LIST:
            return "[" + ", ".join(map(self._stated, value)) + "]"
        return str(undecoded(self._to_digest(value), f"{len(value)} elements"))

    def _to_digest(self, items: Sequence[Any]) -> Iterator[bytes]:
        for item in items:
            if isinstance(item, StoredList):
                item = self._stated(item)
            yield f"{item!r},".encode()

    def constants(self) -> Iterator[ConstantEntry]:
        progress.listener().expect(sum(tensor.storage.stored_bytes for tensor in self._model.constants))
        nodes = list(_in_stable_order([tensor.node for tensor in self._model.constants]))
        will_read(self._model, (node.constant for node in nodes if node.constant))
        for node in nodes:
            if tensor := node.constant:
                yield ConstantEntry(node.graph.name, tensor.name, str(tensor.dtype), tensor.shape, self._digest(tensor))

    def _digest(self, tensor: Tensor) -> str | None:
        try:
            return digest(tensor)
        except ModelError as error:
            self.errors.append(error.at(self._model.path))
            return None

    def _text(self, value: Attribute) -> str:
        if isinstance(value, Tensor):
            return f"{value.dtype}{list(value.shape)}:{self._digest(value) or '?'}"
        if isinstance(value, tuple):
            return "[" + ", ".join(map(self._text, value)) + "]"
        if isinstance(value, Unrecorded):
            return str(value)
        if value is None:
            return "?"
        if isinstance(value, Float32):
            return value_text(value, dtypes.FLOAT32)
        return value_text(value, dtypes.FLOAT64)


def _in_stable_order(nodes: list[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: (node.graph.name != "main", node.graph.name, node.name))


def _input_name(value: Value | None) -> str:
    return "" if value is None else value.label
