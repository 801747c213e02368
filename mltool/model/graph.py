"""Graphs and their nodes. A node knows its name and op; its graph reads the rest from the file when asked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from mltool.model.attributes import Attribute
from mltool.model.behaviours import Behaviour
from mltool.model.dtypes import DType
from mltool.model.quantization import Quantization
from mltool.model.tensor import Tensor

if TYPE_CHECKING:
    from mltool.model.model import Model

# An undefined node stands for a name that is used, but that nothing produces or declares.
Role: TypeAlias = Literal["op", "constant", "input", "undefined"]
PartialShape: TypeAlias = tuple[int | None, ...]

_UNSTORED_OPS: dict[Role, str] = {"constant": "Const", "input": "Input", "undefined": ""}


class Value(NamedTuple):
    """An output of a node. The slot is text where the file only names it, and None for the node as a whole."""

    node: Node
    slot: int | str | None

    @property
    def label(self) -> str:
        return f"{self.node.name}:{self.slot}" if self.slot else self.node.name


class ValueType(NamedTuple):
    dtype: DType | None = None
    shape: PartialShape | None = None


@dataclass(frozen=True)
class Reader:
    """One stage of an input pipeline, with what it declares about the items that it gives."""

    name: str
    op: str
    decorates: tuple[str, ...]
    shapes: tuple[tuple[int, ...] | None, ...] | None = None
    dtypes: tuple[str, ...] | None = None
    need_check_feed: tuple[bool, ...] | None = None


class Node:
    __slots__ = ("_constant", "_inputs", "graph", "index", "name", "op", "role", "stored")

    def __init__(self, graph: Graph, index: int, name: str, op: str, role: Role = "op", stored: bool = True) -> None:
        self.graph = graph
        self.index = index  # The format's own key to this node.
        self.name = name
        self.op = op
        self.role = role
        self.stored = stored  # False where the file has only a tensor or a declaration, and no op.
        self._inputs: Sequence[Value | None] | None = None
        self._constant: Tensor | None = None

    def __repr__(self) -> str:
        return f"<Node {self.name!r} {self.op}>"

    @property
    def inputs(self) -> Sequence[Value | None]:
        """The data inputs in order. None is an omitted one; those at the end are left out."""
        if self._inputs is None:
            inputs = self.graph.inputs_of(self) if self.stored else []
            while inputs and inputs[-1] is None:
                inputs.pop()
            self._inputs = tuple(inputs)
        return self._inputs

    @property
    def control_inputs(self) -> Sequence[Node]:
        return self.graph.control_inputs_of(self) if self.stored else ()

    @property
    def attributes(self) -> Mapping[str, Attribute]:
        return self.graph.attributes_of(self) if self.stored else {}

    @property
    def device(self) -> str:
        return self.graph.device_of(self) if self.stored else ""

    @property
    def constant(self) -> Tensor | None:
        if self._constant is None and self.role == "constant":
            self._constant = self.graph.constant_of(self)
            self._constant.node = self
        return self._constant

    @property
    def consumers(self) -> Sequence[Node]:
        """The distinct nodes that use any output of this one, by a data or a control edge."""
        return self.graph.model.consumers.get(self, ())

    @property
    def behaviour(self) -> Behaviour | None:
        return self.graph.behaviour_of(self) if self.stored else None

    def input(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def output_type(self, slot: int | str | None = 0) -> ValueType:
        if self.constant and not slot:
            return ValueType(self.constant.dtype, self.constant.shape)
        return ValueType() if isinstance(slot, str) or self.role == "undefined" else self.graph.type_of(self, slot or 0)


class Graph:
    """A format subclasses this, adds the nodes, and overrides what its files record."""

    op_prefix = ""  # Patterns may leave this out.
    holder: Node | None = None  # The node of an enclosing graph that receives this graph's outputs.

    def __init__(self, model: Model, name: str) -> None:
        self.model = model
        self.name = model.add_graph(self, name)
        self.nodes: list[Node] = []
        self._undefined: dict[str, Node] = {}

    def declare(self, index: int, name: str, role: Role) -> Node:
        """Add a node for something that the file stores without an op."""
        node = Node(self, index, name, _UNSTORED_OPS[role], role, stored=False)
        if role != "undefined":
            self.nodes.append(node)
        return node

    def undefined(self, name: str) -> Node:
        if name not in self._undefined:
            self._undefined[name] = self.declare(-1, name, "undefined")
        return self._undefined[name]

    def constants(self) -> Iterable[Tensor]:
        return [tensor for node in self.nodes if (tensor := node.constant)]

    def inputs(self) -> Sequence[Node]:
        return [node for node in self.nodes if node.role == "input"]

    def outputs(self) -> Sequence[Value]:
        return ()

    def effects(self) -> Iterable[Node]:
        """The nodes that are needed even if no output depends on them."""
        return ()

    def duplicate_names(self) -> Iterable[str]:
        """Names that the format requires to be unique, and that are not."""
        return ()

    def readers(self) -> Iterable[Reader]:
        return ()

    def producer_of(self, name: str) -> Node | None:
        """For formats that name values apart from nodes."""
        return None

    def value_name(self, value: Value) -> str:
        return value.label

    def inputs_of(self, node: Node) -> list[Value | None]:
        return []

    def input_slots_of(self, node: Node) -> Mapping[str, Sequence[Value | None]]:
        return {}

    def control_inputs_of(self, node: Node) -> Sequence[Node]:
        return ()

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        return {}

    def device_of(self, node: Node) -> str:
        return ""

    def type_of(self, node: Node, slot: int) -> ValueType:
        return ValueType()

    def constant_of(self, node: Node) -> Tensor:
        raise NotImplementedError

    def quantization_of(self, node: Node) -> Quantization | None:
        return None

    def behaviour_of(self, node: Node) -> Behaviour | None:
        return None

    def labels_of(self, node: Node) -> Sequence[str]:
        """Names that may tell which layer a node came from."""
        return node.name.split(";")

    def is_variable(self, node: Node) -> bool:
        """Whether the file says that this constant is a model's state, rather than a number in a formula."""
        return False


class Weights(Graph):
    """The tensors of a weights file or a checkpoint: nodes with no edges."""

    def __init__(self, model: Model, tensors: Iterable[Tensor], name: str = "main") -> None:
        super().__init__(model, name)
        self._tensors = list(tensors)
        for index, tensor in enumerate(self._tensors):
            self.declare(index, tensor.name, "constant")

    def constant_of(self, node: Node) -> Tensor:
        return self._tensors[node.index]

    def is_variable(self, node: Node) -> bool:
        return True
