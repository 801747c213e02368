"""The operators and tensors of a TFLite subgraph."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import Quantization, Scales, activation_scales, can_be_quantized, quantization
from mltool.arrays.storage import Raw
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.formats.tflite import operators
from mltool.formats.tflite.flatbuffer import Table
from mltool.formats.tflite.tensors import Buffers, dtype_of
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration, Slot, shape_from
from mltool.model.graph import Columns, Constant, Graph, Node, Value

_BLOCKWISE, _MULTI_AXIS = 2, 3
_STATEFUL = {"ASSIGN_VARIABLE", "CALL_ONCE", "HASHTABLE_IMPORT", "IF", "WHILE"}
_SUBGRAPH_OPTIONS = ("subgraph", "subgraph_index", "subgraph_indices", "called_computations")


class Subgraph(Graph):
    """Its rows are the tensors that no operator gives, and then the operators. `siblings` are all of the model's."""

    def __init__(
        self, name: str, table: Table, ops: Sequence[str], buffers: Buffers, siblings: Sequence[Graph]
    ) -> None:
        super().__init__(name, Columns([], [], []))
        self._buffers, self._siblings = buffers, siblings
        self._tensors, self._operators = table.tables(0), table.tables(3)
        self._names = [tensor.text(3) or f"#{index}" for index, tensor in enumerate(self._tensors)]
        self._inputs, self._outputs = table.numbers(1, "i"), table.numbers(2, "i")
        self._reads = [operator.numbers(1, "i") for operator in self._operators]
        self._writes = [operator.numbers(2, "i") for operator in self._operators]
        self._used = {index for inputs in (*self._reads, self._outputs) for index in inputs}
        self._stored = {index for index, tensor in enumerate(self._tensors) if buffers.holds_data(tensor)}
        self._declared: list[int] = []  # The tensor of each row before the operators.
        self._producers: dict[int, tuple[int, int]] = {}  # By tensor: the row and the slot that give it.
        self._declare_values()
        for index, operator in enumerate(self._operators):
            self._add_operator(index, operator.scalar(0, "I"), ops)

    def _declare_values(self) -> None:
        written = {index for outputs in self._writes for index in outputs}
        graph_inputs = set(self._inputs)
        for index, tensor in enumerate(self._tensors):
            unproduced = index in self._used and index not in written and index not in graph_inputs
            is_empty = 0 in tensor.numbers(0, "i")  # A constant with no elements has no buffer to show for it.
            is_constant = index in self._stored or (unproduced and is_empty)
            if is_constant or index in graph_inputs or unproduced:
                row = self.columns.append(self._names[index], None, "constant" if is_constant else "input")
                self._declared.append(index)
                self._producers[index] = (row, 0)

    def _add_operator(self, index: int, code: int, ops: Sequence[str]) -> None:
        if code >= len(ops):
            raise ModelError(f"operator {index} has the op code {code}, but the model lists {len(ops)}")
        outputs = [(slot, tensor) for slot, tensor in enumerate(self._writes[index]) if 0 <= tensor < len(self._names)]
        row = self.columns.append(self._names[outputs[0][1]] if outputs else f"#{index}", ops[code], "op")
        for slot, tensor in outputs:
            self._producers.setdefault(tensor, (row, slot))

    def _operator_index(self, node: Node) -> int:
        return node.row - len(self._declared)

    def _tensor_index(self, node: Node, slot: Slot | None) -> int | None:
        indices = self._writes[self._operator_index(node)] if node.stored else (self._declared[node.row],)
        if not isinstance(slot, int) or slot >= len(indices) or not 0 <= indices[slot] < len(self._tensors):
            return None
        return int(indices[slot])

    def value_at(self, tensor_index: int) -> Value:
        if tensor_index not in self._producers:
            return Value(self.undefined(f"#{tensor_index}"), 0)
        row, slot = self._producers[tensor_index]
        return Value(self.node(row), slot)

    def constant_names(self) -> Iterable[tuple[int, str]]:
        return [(row, self._names[index]) for row, index in enumerate(self._declared) if index in self._stored]

    def declared_inputs(self) -> Iterable[Node]:
        return [self.value_at(index).node for index in self._inputs]

    def declared_outputs(self) -> Iterable[Value]:
        return map(self.value_at, self._outputs)

    def effects(self) -> Iterable[Node]:
        for node in self.nodes:
            if node.stored and (node.op in _STATEFUL or not self._writes[self._operator_index(node)]):
                yield node
            elif not node.stored and (details := self._details(node)):
                yield from filter(None, self._scale_and_zero_point(details))

    def inputs_of(self, node: Node) -> list[Value | None]:
        return [None if index == -1 else self.value_at(index) for index in self._reads[self._operator_index(node)]]

    def slots_of(self, node: Node) -> Iterable[Slot]:
        slots = range(len(self._writes[self._operator_index(node)]))
        return [slot for slot in slots if self._tensor_index(node, slot) is not None]

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        return operators.attributes(self._operators[self._operator_index(node)], self._buffers.source)

    def defaults_of(self, node: Node) -> Mapping[str, Attribute]:
        return operators.defaults(self._operators[self._operator_index(node)])

    def subgraphs_of(self, node: Node) -> Mapping[str, Sequence[Graph]]:
        found = {}
        for name, value in node.attributes.items():
            if name.endswith(_SUBGRAPH_OPTIONS):
                indices = value if isinstance(value, tuple) else (value,)
                found[name] = [
                    self._siblings[at] for at in indices if type(at) is int and 0 <= at < len(self._siblings)
                ]
        return found

    def constant_of(self, node: Node) -> Tensor:
        return self._buffers.tensor(self._tensors[self._declared[node.row]], node.name)

    def declaration_of(self, node: Node, slot: Slot) -> Declaration:
        index = self._tensor_index(node, slot)
        if index is None:
            return Declaration(node.name)
        tensor = self._tensors[index]
        initial = tensor.numbers(0, "i")
        sizes = tensor.numbers(7, "i") or initial
        if not sizes and not tensor.scalar(8, "?"):
            return Declaration(self._names[index], dtype_of(tensor))
        return Declaration(self._names[index], dtype_of(tensor), shape_from(sizes), initial)

    def quantization_of(self, constant: Constant) -> Quantization | None:
        parameters = self._tensors[self._declared[constant.node.row]].table(4)
        if parameters is None or not can_be_quantized(constant.dtype):
            return None
        if parameters.scalar(4, "B"):  # The details then replace the plain scales.
            return self._from_details(constant, parameters.scalar(4, "B"), self._details(constant.node))
        scale, zero_point = self._plain_scales(constant.name, parameters)
        return quantization(constant, scale, zero_point, parameters.scalar(6, "i")) if scale else None

    def scales_of(self, activation: Value) -> Scales | None:
        index = self._tensor_index(activation.node, activation.slot or 0)
        return None if index is None else self._scales_at(index)

    def intermediate_scales(self, node: Node) -> list[Scales | None]:
        """Of the values within a fused op, such as a quantized LSTM's gates."""
        indices = self._operators[self._operator_index(node)].numbers(8, "i") if node.stored else ()
        return [self._scales_at(index) if 0 <= index < len(self._tensors) else None for index in indices]

    def unlisted(self, node: Node) -> dict[str, Attribute]:
        """Whether a tensor is a state that ops write to, and then its shape."""
        if node.stored or not self._tensors[self._declared[node.row]].scalar(5, "?"):
            return {}
        return {"state": self.declaration_of(node, 0).initial_shape or ()}

    def _scales_at(self, index: int) -> Scales | None:
        parameters = self._tensors[index].table(4)
        if parameters is None:
            return None
        scale, zero_point = self._plain_scales(self._names[index], parameters)
        return activation_scales(scale, zero_point, parameters.scalar(6, "i")) if scale else None

    def _plain_scales(self, name: str, parameters: Table) -> tuple[Tensor | None, Tensor | None]:
        def vector(slot: int, dtype: DType) -> Tensor | None:
            start, count = parameters.extent(slot)
            storage = Raw(self._buffers.source, start, count, dtype)
            return Tensor(name, dtype, (count,), storage, self.path) if count else None

        return vector(2, dtypes.FLOAT32), vector(3, dtypes.INT64)

    def _details(self, node: Node) -> Table | None:
        """Those of a quantization whose scales and zero points are other tensors."""
        parameters = self._tensors[self._declared[node.row]].table(4)
        return parameters.table(5) if parameters and parameters.scalar(4, "B") in (_BLOCKWISE, _MULTI_AXIS) else None

    def _scale_and_zero_point(self, details: Table) -> tuple[Node, Node | None]:
        scale, index = self.value_at(details.scalar(0, "i")).node, details.scalar(1, "i")
        # A writer that has no zero points should give -1, but may leave the field at its default of 0.
        if index == -1 or (index == 0 and not self._may_hold_zero_points(0, scale.constant)):
            return scale, None
        return scale, self.value_at(index).node

    def _may_hold_zero_points(self, index: int, scale: Tensor | None) -> bool:
        if scale is None or index not in self._stored or index in self._used:
            return False
        tensor = self._tensors[index]
        return dtype_of(tensor).kind == "int" and math.prod(tensor.numbers(0, "i")) == scale.elements

    def _from_details(self, codes: Tensor, kind: int, details: Table | None) -> Quantization:
        if details is None:
            raise ModelError("it has a custom quantization, which mltool cannot read")
        scale_node, zero_point_node = self._scale_and_zero_point(details)
        scale, zero_point = scale_node.constant, zero_point_node.constant if zero_point_node else None
        if scale is None or (zero_point_node and zero_point is None):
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
