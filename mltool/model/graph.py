"""Graphs, nodes and values. They refer to one another, and so share this file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import Quantization, Scales
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration, PartialShape, PipelineStage, Roles, Slot
from mltool.model.quantized_layers import Objection, QuantizedLayer

# An undefined node stands for a name that is used, but that nothing produces or declares.
Kind: TypeAlias = Literal["op", "constant", "input", "undefined"]

UNSTORED_OPS: dict[Kind, str] = {"constant": "Const", "input": "Input", "undefined": ""}


class Use(NamedTuple):
    """A node that reads a value, and the position among its inputs at which it does."""

    node: Node
    position: int


class Value(NamedTuple):
    """An output of a node. In a pattern's root the slot is None, which means the node as a whole."""

    node: Node
    slot: Slot | None

    @property
    def label(self) -> str:
        """The node's name and, past the first output, the slot."""
        if self.slot:
            return f"{self.node.name}:{self.slot}"
        return self.node.name

    @property
    def declaration(self) -> Declaration:
        node = self.node
        if node.kind == "undefined":
            return Declaration(node.name)
        declared = node.graph.declaration_of(node, self.slot or 0)
        if node.constant and not self.slot:
            return Declaration(declared.name, node.constant.dtype, node.constant.shape)
        return declared

    @property
    def name(self) -> str:
        return self.declaration.name

    @property
    def dtype(self) -> DType | None:
        return self.declaration.dtype

    @property
    def shape(self) -> PartialShape | None:
        return self.declaration.shape

    @property
    def uses(self) -> Sequence[Use]:
        return self.node.uses_by_slot.get(self.slot or 0, ())

    def quantization(self) -> Scales | None:
        """The scales of a constant or an activation. Finding them may walk the graph, and fails on corrupt ones."""
        if self.node.constant:
            return self.node.constant.find_quantization()
        if self.node.kind == "undefined":
            return None
        try:
            return self.node.graph.scales_of(self)
        except ModelError as error:
            raise error.at(self.node.graph.path, self.name) from None


class Constant(Tensor):
    """A tensor that a node holds."""

    __slots__ = ("node",)

    def __init__(self, node: Node, tensor: Tensor) -> None:
        super().__init__(tensor.name, tensor.dtype, tensor.shape, tensor.storage, node.graph.path)
        self.node = node
        self.aliases = node.graph.aliases.get(node.row, ())

    @property
    def own_names(self) -> tuple[str, ...]:
        if self.node.graph.names_are_familiar:
            return (self.name, *self.aliases)
        return super().own_names

    def find_quantization(self) -> Quantization | None:
        try:
            return self.node.graph.quantization_of(self)
        except ModelError as error:
            raise error.at(self.path, self.name) from None

    def require_quantization(self) -> Quantization | None:
        """For whoever needs the real values: it also fails on codes whose layout is not known."""
        if cause := self.node.graph.unknown_layout_of(self):
            raise ModelError(cause, self.path)
        return self.find_quantization()

    @property
    def layer(self) -> QuantizedLayer | None:
        """The layer whose codes it holds, in a weights file."""
        return self.node.graph.quantized_layers.get(self.name)


class Node:
    """A row of a graph. There is one object for each, made when it is first touched; the rest is read on demand."""

    __slots__ = ("_constant", "_inputs", "_roles", "graph", "kind", "name", "op", "row", "stored")

    def __init__(self, graph: Graph, row: int, name: str, op: str | None, kind: Kind) -> None:
        self.graph = graph
        self.row = row
        self.name = name
        self.op = UNSTORED_OPS[kind] if op is None else op
        self.kind = kind
        self.stored = op is not None  # False where the file has only a tensor or a declaration, and no op.
        self._inputs: Sequence[Value | None] | None = None
        self._roles: Sequence[str | None] | None = None
        self._constant: Constant | None = None

    def __repr__(self) -> str:
        return f"<Node {self.name!r} {self.op}>"

    @property
    def inputs(self) -> Sequence[Value | None]:
        """The data inputs in order. None is an omitted one; those at the end are left out."""
        if self._inputs is None:
            if not self.stored:
                return ()
            inputs = self.graph.inputs_of(self)
            while inputs and inputs[-1] is None:
                inputs.pop()
            self._inputs = tuple(inputs)
        return self._inputs

    def input(self, position: int) -> Value | None:
        if position >= len(self.inputs):
            return None
        return self.inputs[position]

    @property
    def control_inputs(self) -> Sequence[Node]:
        if not self.stored:
            return ()
        return self.graph.control_inputs_of(self)

    @property
    def producers(self) -> list[Node]:
        """The nodes at the other end of its data and control inputs."""
        return [*(value.node for value in self.inputs if value), *self.control_inputs]

    @property
    def outputs(self) -> Sequence[Value]:
        """The values that it gives. An optional one that the file leaves out is not among them."""
        if not self.stored:
            return (Value(self, 0),)
        return tuple(Value(self, slot) for slot in self.graph.slots_of(self))

    @property
    def roles(self) -> Sequence[str | None]:
        """For each input, the name that the op's schema gives to its position."""
        if not self.stored:
            return ()
        if self._roles is None:  # Each input of a wide node may ask.
            known = self.graph.roles_of(self).inputs[: len(self.inputs)]
            unknown = [None] * (len(self.inputs) - len(known))
            self._roles = (*known, *unknown)
        return self._roles

    @property
    def attributes(self) -> Mapping[str, Attribute]:
        """Those that the file stores."""
        if not self.stored:
            return {}
        return self.graph.attributes_of(self)

    @property
    def defaults(self) -> Mapping[str, Attribute]:
        """The attributes that the file leaves out, with the values that the op's schema gives them."""
        if not self.stored:
            return {}
        stored = self.attributes
        return {name: value for name, value in self.graph.defaults_of(self).items() if name not in stored}

    def setting(self, name: str) -> Attribute:
        """An attribute's stored value, else its default, else None."""
        stored = self.attributes
        if name in stored:
            return stored[name]
        return self.defaults.get(name)

    @property
    def subgraphs(self) -> Mapping[str, Sequence[Graph]]:
        """The graphs that each attribute holds or names. A function that the op itself names is under `op`."""
        if not self.stored:
            return {}
        return self.graph.subgraphs_of(self)

    @property
    def device(self) -> str:
        if not self.stored:
            return ""
        return self.graph.device_of(self)

    @property
    def constant(self) -> Constant | None:
        if self._constant is None and self.kind == "constant":
            self._constant = Constant(self, self.graph.constant_of(self))
        return self._constant

    @property
    def uses_by_slot(self) -> Mapping[Slot | None, Sequence[Use]]:
        return self.graph.outermost.edges.uses(self)

    @property
    def consumers(self) -> Sequence[Node]:
        """The distinct nodes that use any output of this one, by a data or a control edge."""
        return self.graph.outermost.edges.consumers.get(self, ())


class Columns(NamedTuple):
    """The nodes of a graph, a row each.

    The op is None for what the file stores without one. The name is empty where `Graph.name_at` reads it on demand.
    """

    names: list[str]
    ops: list[str | None]
    kinds: list[Kind]

    @classmethod
    def declared(cls, names: Iterable[str], kind: Kind) -> Columns:
        listed = list(names)
        return cls(listed, [None] * len(listed), [kind] * len(listed))

    def append(self, name: str, op: str | None, kind: Kind) -> int:
        self.names.append(name)
        self.ops.append(op)
        self.kinds.append(kind)
        return len(self.names) - 1

    def extend(self, more: Columns) -> None:
        self.names.extend(more.names)
        self.ops.extend(more.ops)
        self.kinds.extend(more.kinds)


class Wiring(NamedTuple):
    """A graph's edges by the names of values, for a format that can give them without making nodes."""

    inputs_at: Callable[[int], Sequence[str]]  # By row. An omitted input is "".
    producers: Mapping[str, int]  # Their rows. It lacks the values of outer graphs, and the undefined ones.


class Graph(ABC):
    """Columns of names and ops, and a format's way to read the rest of a row from the file.

    The columns are complete when the reader returns. Its model then gives it `path`, and a name that no other has.
    """

    op_prefix = ""  # Patterns may leave this out.
    holds_variables = False  # Its constants are a model's state, rather than numbers in a formula.
    literal_rows: Collection[int] = ()  # In a graph that holds variables, the constants that are none.
    names_are_familiar = False  # Users know its constants by their stored names, rather than by their aliases.
    aliases: Mapping[int, tuple[str, ...]] = {}  # Other names of its constants, by row.
    holder: Node | None = None  # The node of the outer graph that receives this graph's outputs.
    path = ""
    # Of a quantized weights file.
    quantized_layers: Mapping[str, QuantizedLayer] = {}  # By the name of their codes.
    cache_scales: frozenset[str] = frozenset()  # The names of the scales of its keys and values.
    states_its_quantization = False  # A config names the method.

    def __init__(self, name: str, columns: Columns, outer: Graph | None = None) -> None:
        self.name = name
        self.columns = columns
        self.outermost: Graph = self
        self.inner: list[Graph] = []  # The graphs that may read this one's values.
        if outer:
            self.outermost = outer.outermost
            outer.inner.append(self)
        self._nodes: dict[int, Node] = {}
        self._undefined: dict[str, Node] = {}

    def __repr__(self) -> str:
        return f"<Graph {self.name!r}>"

    # What every format says. Only the last two are asked about nodes that have no stored op.

    @abstractmethod
    def declared_outputs(self) -> Iterable[Value]: ...

    @abstractmethod
    def inputs_of(self, node: Node) -> list[Value | None]: ...

    @abstractmethod
    def slots_of(self, node: Node) -> Iterable[Slot]: ...

    @abstractmethod
    def attributes_of(self, node: Node) -> Mapping[str, Attribute]: ...

    @abstractmethod
    def subgraphs_of(self, node: Node) -> Mapping[str, Sequence[Graph]]: ...

    @abstractmethod
    def declaration_of(self, node: Node, slot: Slot) -> Declaration: ...

    @abstractmethod
    def constant_of(self, node: Node) -> Tensor: ...

    # What only some formats have. Each answer here means that this format has no such thing.

    def defaults_of(self, node: Node) -> Mapping[str, Attribute]:
        return {}

    def roles_of(self, node: Node) -> Roles:
        return Roles()

    def input_slots_of(self, node: Node) -> Mapping[str, Sequence[Value | None]]:
        """The inputs by name, where the file gives them so."""
        return {}

    def control_inputs_of(self, node: Node) -> Sequence[Node]:
        return ()

    def device_of(self, node: Node) -> str:
        return ""

    def quantization_of(self, constant: Constant) -> Quantization | None:
        return None

    def unknown_layout_of(self, constant: Constant) -> str | None:
        """Why a constant that holds codes has no quantization."""
        return None

    def objection_to(self, constant: Constant) -> Objection | None:
        return None

    def scales_of(self, activation: Value) -> Scales | None:
        return None

    def effects(self) -> Iterable[Node]:
        """The nodes that are needed even if no output depends on them."""
        return ()

    def duplicate_names(self) -> Iterable[str]:
        """Names that the format requires to be unique, and that are not."""
        return ()

    def readers(self) -> Iterable[PipelineStage]:
        return ()

    def forget_value_names(self) -> None:  # noqa: B027
        """Free the index behind `value_named`, where it can be built again."""

    def wiring(self) -> Wiring | None:
        """None where only the nodes know their inputs."""
        return None

    def has_the_nodes_of(self, other: Graph) -> bool:
        """Whether it is quick to see that only the constants can differ."""
        return False

    def has_the_constant_of(self, row: int, other: Graph, other_row: int) -> bool:
        """Whether it is quick to see that the two constants have one name, dtype and shape, and the same bytes."""
        return False

    # What follows from the above. A format overrides one of these where its files say otherwise, or say it faster.

    def name_at(self, row: int) -> str:
        return self.columns.names[row]

    def declared_inputs(self) -> Iterable[Node]:
        return (self.node(row) for row, kind in enumerate(self.columns.kinds) if kind == "input")

    def constant_names(self) -> Iterable[tuple[int, str]]:
        """The row and the name of each constant that the model lists."""
        names, _, kinds = self.columns
        return ((row, names[row]) for row, kind in enumerate(kinds) if kind == "constant")

    def value_named(self, name: str) -> Value | None:
        return self.values_by_name.get(name)

    # The same for all formats.

    def node(self, row: int) -> Node:
        node = self._nodes.get(row)
        if node is None:
            node = self._nodes.setdefault(row, self._new_node(row))  # Of two threads, both get the first one's.
        return node

    def tensor_at(self, row: int) -> Tensor:
        """That of a constant, for a single look: neither it nor its node is kept."""
        return self.constant_of(self._new_node(row))

    def _new_node(self, row: int) -> Node:
        names, ops, kinds = self.columns
        return Node(self, row, names[row] or self.name_at(row), ops[row], kinds[row])

    def undefined(self, name: str) -> Node:
        return self._undefined.setdefault(name, Node(self, -1, name, None, "undefined"))

    def nodes_with_op(self, ops: Iterable[str]) -> list[Node]:
        """Without touching the others."""
        return list(map(self.node, self.rows_with_op(ops)))

    def rows_with_op(self, ops: Iterable[str]) -> list[int]:
        wanted = set(ops)
        kinds = {kind for kind, op in UNSTORED_OPS.items() if op in wanted}
        if not kinds:
            return [row for row, op in enumerate(self.columns.ops) if op in wanted]
        rows = enumerate(zip(self.columns.ops, self.columns.kinds, strict=True))
        return [row for row, (op, kind) in rows if op in wanted or (op is None and kind in kinds)]

    def with_inner_graphs(self) -> Iterator[Graph]:
        yield self
        for graph in self.inner:
            yield from graph.with_inner_graphs()

    @cached_property
    def nodes(self) -> Sequence[Node]:
        return [self.node(row) for row in range(len(self.columns.names))]

    @cached_property
    def inputs(self) -> Sequence[Value]:
        return [Value(node, 0) for node in self.declared_inputs()]

    @cached_property
    def outputs(self) -> Sequence[Value]:
        return list(self.declared_outputs())

    @cached_property
    def output_slots(self) -> Mapping[Node, set[Slot | None]]:
        """For each of its own nodes that gives an output of the graph, the slots that do."""
        slots: dict[Node, set[Slot | None]] = {}
        for node, slot in self.outputs:
            if node.graph is self:
                slots.setdefault(node, set()).add(slot)
        return slots

    @cached_property
    def values_by_name(self) -> Mapping[str, Value]:
        """Where a name is written more than once, the first."""
        return {value.name: value for node in reversed(self.nodes) for value in node.outputs}

    @cached_property
    def edges(self) -> Edges:
        return Edges(self)


class Edges:
    """The edges of an outermost graph and of those within it, turned round: from each producer to its users."""

    def __init__(self, outermost: Graph) -> None:
        self._graphs = list(outermost.with_inner_graphs())
        self._by_slot: dict[Node, dict[Slot | None, list[Use]]] = {}

    def _stored_nodes(self) -> Iterator[Node]:
        return (node for graph in self._graphs for node in graph.nodes if node.stored)

    @cached_property
    def readers(self) -> Mapping[Node, Sequence[Use]]:
        """The uses of all of a node's outputs."""
        readers: dict[Node, list[Use]] = {}
        for node in self._stored_nodes():
            for position, value in enumerate(node.inputs):
                if value:
                    readers.setdefault(value.node, []).append(Use(node, position))
        return readers

    def uses(self, producer: Node) -> Mapping[Slot | None, Sequence[Use]]:
        if producer not in self._by_slot:
            by_slot: dict[Slot | None, list[Use]] = {}
            for use in self.readers.get(producer, ()):
                if value := use.node.inputs[use.position]:
                    by_slot.setdefault(value.slot, []).append(use)
            self._by_slot[producer] = by_slot
        return self._by_slot[producer]

    @cached_property
    def consumers(self) -> Mapping[Node, Sequence[Node]]:
        consumers: dict[Node, list[Node]] = {}
        for node in self._stored_nodes():
            for producer in node.producers:
                users = consumers.setdefault(producer, [])
                if not users or users[-1] is not node:
                    users.append(node)
        for graph in self._graphs:
            if graph.holder is None:
                continue
            # A branch may hand an outer value straight to the node that holds it.
            for producer in (value.node for value in graph.outputs if value.node.graph is not graph):
                if graph.holder not in consumers.setdefault(producer, []):
                    consumers[producer].append(graph.holder)
        return consumers
