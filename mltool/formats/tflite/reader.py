"""A TFLite model and its subgraphs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from mltool.errors import ModelError
from mltool.formats.origin import Origin
from mltool.formats.tflite import options
from mltool.formats.tflite.behaviours import behaviour
from mltool.formats.tflite.flatbuffer import FlatBuffer, Table
from mltool.formats.tflite.tensors import Buffers, dtype_of
from mltool.model import dtypes
from mltool.model.attributes import Attribute
from mltool.model.behaviours import Behaviour
from mltool.model.dtypes import DType
from mltool.model.graph import Graph, Node, Value, ValueType
from mltool.model.model import Model
from mltool.model.quantization import Quantization, can_be_quantized, quantization
from mltool.model.storage import Raw
from mltool.model.tensor import Tensor

_BLOCKWISE, _MULTI_AXIS = 2, 3
_STATEFUL = {"ASSIGN_VARIABLE", "CALL_ONCE", "HASHTABLE_IMPORT", "IF", "WHILE"}


def read(model: Model, origin: Origin) -> None:
    if origin.source.peek(4, 4) != b"TFL3":
        raise ModelError("it lacks the mark TFL3, so it is no TFLite model")
    buffer = FlatBuffer(origin.source)
    root = buffer.root()
    external = {table.scalar(0, "I"): table for table in root.tables(9)}
    buffers = Buffers(origin.source, root.tables(4), root.tables(8), external, model.files, origin.folder)
    ops = [options.op_name(table) for table in root.tables(1)]
    for index, table in enumerate(root.tables(2)):
        Subgraph(model, table.text(4) if index else "main", table, ops, buffers)
    model.producer = root.text(3) or None
    buffer.allowance = math.inf


class Subgraph(Graph):
    """The index of a stored node is that of its operator; of any other, that of its tensor."""

    def __init__(self, model: Model, name: str, table: Table, ops: Sequence[str], buffers: Buffers) -> None:
        super().__init__(model, name)
        self._buffers = buffers
        self._tensors, self._operators = table.tables(0), table.tables(3)
        self._names = [tensor.text(3) or f"#{index}" for index, tensor in enumerate(self._tensors)]
        self._inputs, self._outputs = table.numbers(1, "i"), table.numbers(2, "i")
        self._reads = [operator.numbers(1, "i") for operator in self._operators]
        self._writes = [operator.numbers(2, "i") for operator in self._operators]
        self._stored = {index for index, tensor in enumerate(self._tensors) if buffers.holds_data(tensor)}
        self._values: dict[int, Value] = {}
        self._declare_values()
        for index, operator in enumerate(self._operators):
            self._add_operator(index, operator.scalar(0, "I"), ops)

    def _declare_values(self) -> None:
        written = {index for outputs in self._writes for index in outputs}
        used = {index for inputs in (*self._reads, self._outputs) for index in inputs}
        graph_inputs = set(self._inputs)
        for index, tensor in enumerate(self._tensors):
            unproduced = index in used and index not in written and index not in graph_inputs
            is_empty = 0 in tensor.numbers(0, "i")  # A constant with no elements has no buffer to show for it.
            if index in self._stored or (unproduced and is_empty):
                self._values[index] = Value(self.declare(index, self._names[index], "constant"), 0)
            elif index in graph_inputs or unproduced:
                self._values[index] = Value(self.declare(index, self._names[index], "input"), 0)

    def _add_operator(self, index: int, code: int, ops: Sequence[str]) -> None:
        if code >= len(ops):
            raise ModelError(f"operator {index} has the op code {code}, but the model lists {len(ops)}")
        outputs = [(slot, tensor) for slot, tensor in enumerate(self._writes[index]) if 0 <= tensor < len(self._names)]
        node = Node(self, index, self._names[outputs[0][1]] if outputs else f"#{index}", ops[code])
        self.nodes.append(node)
        for slot, tensor in outputs:
            self._values.setdefault(tensor, Value(node, slot))

    def _value(self, index: int) -> Value:
        return self._values.get(index) or Value(self.undefined(f"#{index}"), 0)

    def constants(self) -> Iterable[Tensor]:
        return [tensor for node in self.nodes if node.index in self._stored and (tensor := node.constant)]

    def inputs(self) -> Sequence[Node]:
        return [self._value(index).node for index in self._inputs]

    def outputs(self) -> Sequence[Value]:
        return [self._value(index) for index in self._outputs]

    def effects(self) -> Iterable[Node]:
        for node in self.nodes:
            if node.stored and (node.op in _STATEFUL or not self._writes[node.index]):
                yield node
            elif not node.stored and (details := self._details(node)):
                yield from (self._value(details.scalar(slot, "i")).node for slot in (0, 1))

    def inputs_of(self, node: Node) -> list[Value | None]:
        return [None if index == -1 else self._value(index) for index in self._reads[node.index]]

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        return options.attributes(self._operators[node.index], self._buffers.source)

    def behaviour_of(self, node: Node) -> Behaviour | None:
        return behaviour(node)

    def constant_of(self, node: Node) -> Tensor:
        return self._buffers.tensor(self._tensors[node.index], node.name)

    def type_of(self, node: Node, slot: int) -> ValueType:
        indices = self._writes[node.index] if node.stored else (node.index,)
        if slot >= len(indices) or not 0 <= indices[slot] < len(self._tensors):
            return ValueType()
        tensor = self._tensors[indices[slot]]
        sizes = tensor.numbers(7, "i") or tensor.numbers(0, "i")
        known = sizes or tensor.scalar(8, "?")
        return ValueType(dtype_of(tensor), tuple(size if size >= 0 else None for size in sizes) if known else None)

    def quantization_of(self, node: Node) -> Quantization | None:
        codes, parameters = node.constant, self._tensors[node.index].table(4)
        if codes is None or parameters is None or not can_be_quantized(codes.dtype):
            return None
        if parameters.scalar(4, "B"):  # The details then replace the plain scales.
            return self._from_details(codes, parameters.scalar(4, "B"), self._details(node))
        scale, zero_point = (
            self._vector(codes, parameters, *each) for each in ((2, dtypes.FLOAT32), (3, dtypes.INT64))
        )
        return quantization(codes, scale, zero_point, parameters.scalar(6, "i")) if scale else None

    def _vector(self, codes: Tensor, parameters: Table, slot: int, dtype: DType) -> Tensor | None:
        start, count = parameters.extent(slot)
        return codes.derived(dtype, (count,), Raw(self._buffers.source, start, count, dtype)) if count else None

    def _details(self, node: Node) -> Table | None:
        """Those of a quantization whose scales and zero points are other tensors."""
        parameters = self._tensors[node.index].table(4)
        return parameters.table(5) if parameters and parameters.scalar(4, "B") in (_BLOCKWISE, _MULTI_AXIS) else None

    def _from_details(self, codes: Tensor, kind: int, details: Table | None) -> Quantization:
        if details is None:
            raise ModelError("it has a custom quantization, which mltool cannot read")
        scale, zero_point = (self._value(details.scalar(slot, "i")).node.constant for slot in (0, 1))
        if scale is None or (zero_point is None and details.scalar(1, "i") != -1):
            raise ModelError("its scales or zero points are not constants")
        block_size, rank, listed = details.scalar(2, "i"), len(codes.shape), details.numbers(3, "i")
        if kind == _BLOCKWISE and block_size > 0 and listed in ((), (*[1] * (rank - 1), block_size)):
            return quantization(codes, scale, zero_point, -1, block_size)
        spread = tuple(size if axis in listed else 1 for axis, size in enumerate(codes.shape))
        if (
            kind == _MULTI_AXIS
            and not block_size
            and list(listed) == sorted(listed)
            and math.prod(spread) == scale.elements
        ):
            return quantization(codes, scale.derived(scale.dtype, spread, scale.storage), zero_point)
        raise ModelError("its scales lie in a way that mltool cannot read")
