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
from mltool.formats.tflite import operators, slots
from mltool.formats.tflite.flatbuffer import Table
from mltool.formats.tflite.tensors import Buffers, dtype_of
from mltool.model.attributes import Attribute
from mltool.model.declarations import Declaration, Slot, shape_from
from mltool.model.graph import Columns, Constant, Graph, Node, Value

_BLOCKWISE, _MULTI_AXIS = 2, 3  # The types of a quantization's details.
_OMITTED = -1  # As the index of an optional tensor.
_STATEFUL = {"ASSIGN_VARIABLE", "CALL_ONCE", "HASHTABLE_IMPORT", "IF", "WHILE"}
_SUBGRAPH_OPTIONS = ("subgraph", "subgraph_index", "subgraph_indices", "called_computations")


class Subgraph(Graph):
    """Its rows are the tensors that no operator gives, and then the operators. `siblings` are all of the model's."""

    def __init__(
        self, name: str, table: Table, ops: Sequence[str], buffers: Buffers, siblings: Sequence[Graph]
    ) -> None:
        super().__init__(name, Columns([], [], []))
        self._buffers = buffers
        self._siblings = siblings
        self._tensors = table.tables(slots.SubGraph.TENSORS)
        self._operators = table.tables(slots.SubGraph.OPERATORS)
        self._names = [tensor.text(slots.Tensor.NAME) or f"#{index}" for index, tensor in enumerate(self._tensors)]
        self._inputs = table.numbers(slots.SubGraph.INPUTS, "i")
        self._outputs = table.numbers(slots.SubGraph.OUTPUTS, "i")
        self._reads = [operator.numbers(slots.Operator.INPUTS, "i") for operator in self._operators]
        self._writes = [operator.numbers(slots.Operator.OUTPUTS, "i") for operator in self._operators]
        self._used = {index for inputs in (*self._reads, self._outputs) for index in inputs}
        self._stored = {index for index, tensor in enumerate(self._tensors) if buffers.holds_data(tensor)}
        self._declared: list[int] = []  # The tensor of each row before the operators.
        self._producers: dict[int, tuple[int, int]] = {}  # By tensor: the row and the slot that give it.
        self._declare_values()
        for index, operator in enumerate(self._operators):
            self._add_operator(index, operator.scalar(slots.Operator.OPCODE_INDEX, "I"), ops)

    def _declare_values(self) -> None:
        written = {index for outputs in self._writes for index in outputs}
        graph_inputs = set(self._inputs)
        for index, tensor in enumerate(self._tensors):
            unproduced = index in self._used and index not in written and index not in graph_inputs
            # A constant with no elements has no buffer to show for it.
            is_empty = 0 in tensor.numbers(slots.Tensor.SHAPE, "i")
            if index in self._stored or (unproduced and is_empty):
                row = self.columns.append(self._names[index], None, "constant")
            elif index in graph_inputs or unproduced:
                row = self.columns.append(self._names[index], None, "input")
            else:
                continue
            self._declared.append(index)
            self._producers[index] = (row, 0)

    def _add_operator(self, index: int, code: int, ops: Sequence[str]) -> None:
        if code >= len(ops):
            raise ModelError(f"operator {index} has the op code {code}, but the model lists {len(ops)}")
        outputs = [(slot, tensor) for slot, tensor in enumerate(self._writes[index]) if 0 <= tensor < len(self._names)]
        if outputs:
            _, first_output = outputs[0]
            name = self._names[first_output]
        else:
            name = f"#{index}"
        row = self.columns.append(name, ops[code], "op")
        for slot, tensor in outputs:
            self._producers.setdefault(tensor, (row, slot))

    def _operator_index(self, node: Node) -> int:
        return node.row - len(self._declared)

    def _tensor_index(self, node: Node, slot: Slot | None) -> int | None:
        indices: Sequence[int]
        if node.stored:
            operator = self._operator_index(node)
            indices = self._writes[operator]
        else:
            indices = (self._declared[node.row],)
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
        return [
            None if index == _OMITTED else self.value_at(index) for index in self._reads[self._operator_index(node)]
        ]

    def slots_of(self, node: Node) -> Iterable[Slot]:
        count = len(self._writes[self._operator_index(node)])
        return [slot for slot in range(count) if self._tensor_index(node, slot) is not None]

    def attributes_of(self, node: Node) -> Mapping[str, Attribute]:
        return operators.attributes(self._operators[self._operator_index(node)], self._buffers.source)

    def defaults_of(self, node: Node) -> Mapping[str, Attribute]:
        return operators.defaults(self._operators[self._operator_index(node)])

    def subgraphs_of(self, node: Node) -> Mapping[str, Sequence[Graph]]:
        found = {}
        for name, value in node.attributes.items():
            if name.endswith(_SUBGRAPH_OPTIONS):
                if not isinstance(value, tuple):
                    value = (value,)
                found[name] = [self._siblings[at] for at in value if type(at) is int and 0 <= at < len(self._siblings)]
        return found

    def constant_of(self, node: Node) -> Tensor:
        return self._buffers.tensor(self._tensors[self._declared[node.row]], node.name)

    def declaration_of(self, node: Node, slot: Slot) -> Declaration:
        index = self._tensor_index(node, slot)
        if index is None:
            return Declaration(node.name)
        tensor = self._tensors[index]
        initial = tensor.numbers(slots.Tensor.SHAPE, "i")
        sizes = tensor.numbers(slots.Tensor.SHAPE_SIGNATURE, "i") or initial
        if not sizes and not tensor.scalar(slots.Tensor.HAS_RANK, "?"):
            return Declaration(self._names[index], dtype_of(tensor))
        return Declaration(self._names[index], dtype_of(tensor), shape_from(sizes), initial)

    def quantization_of(self, constant: Constant) -> Quantization | None:
        parameters = self._tensors[self._declared[constant.node.row]].table(slots.Tensor.QUANTIZATION)
        if parameters is None or not can_be_quantized(constant.dtype):
            return None
        if kind := parameters.scalar(slots.QuantizationParameters.DETAILS_TYPE, "B"):
            return self._from_details(constant, kind, self._details(constant.node))
        scale, zero_point = self._plain_scales(constant.name, parameters)
        if scale is None:
            return None
        axis = parameters.scalar(slots.QuantizationParameters.QUANTIZED_DIMENSION, "i")
        return quantization(constant, scale, zero_point, axis)

    def scales_of(self, activation: Value) -> Scales | None:
        index = self._tensor_index(activation.node, activation.slot or 0)
        if index is None:
            return None
        return self._scales_at(index)

    def intermediate_scales(self, node: Node) -> list[Scales | None]:
        """Of the values within a fused op, such as a quantized LSTM's gates."""
        if not node.stored:
            return []
        indices = self._operators[self._operator_index(node)].numbers(slots.Operator.INTERMEDIATES, "i")
        return [self._scales_at(index) for index in indices]

    def unlisted(self, node: Node) -> dict[str, Attribute]:
        """Whether a tensor is a state that ops write to, and then its shape."""
        if node.stored or not self._tensors[self._declared[node.row]].scalar(slots.Tensor.IS_VARIABLE, "?"):
            return {}
        return {"state": self.declaration_of(node, 0).initial_shape or ()}

    def _scales_at(self, index: int) -> Scales | None:
        if not 0 <= index < len(self._tensors):
            return None
        parameters = self._tensors[index].table(slots.Tensor.QUANTIZATION)
        if parameters is None:
            return None
        scale, zero_point = self._plain_scales(self._names[index], parameters)
        if scale is None:
            return None
        axis = parameters.scalar(slots.QuantizationParameters.QUANTIZED_DIMENSION, "i")
        return activation_scales(scale, zero_point, axis)

    def _plain_scales(self, name: str, parameters: Table) -> tuple[Tensor | None, Tensor | None]:
        def vector(slot: int, dtype: DType) -> Tensor | None:
            start, count = parameters.extent(slot)
            storage = Raw(self._buffers.source, start, count, dtype)
            if not count:
                return None
            return Tensor(name, dtype, (count,), storage, self.path)

        scale = vector(slots.QuantizationParameters.SCALE, dtypes.FLOAT32)
        zero_point = vector(slots.QuantizationParameters.ZERO_POINT, dtypes.INT64)
        return scale, zero_point

    def _details(self, node: Node) -> Table | None:
        """Those of a quantization whose scales and zero points are other tensors."""
        parameters = self._tensors[self._declared[node.row]].table(slots.Tensor.QUANTIZATION)
        if parameters is None:
            return None
        if parameters.scalar(slots.QuantizationParameters.DETAILS_TYPE, "B") not in (_BLOCKWISE, _MULTI_AXIS):
            return None
        return parameters.table(slots.QuantizationParameters.DETAILS)

    def _scale_and_zero_point(self, details: Table) -> tuple[Node, Node | None]:
        scale = self.value_at(details.scalar(slots.BlockwiseQuantization.SCALES, "i")).node
        index = details.scalar(slots.BlockwiseQuantization.ZERO_POINTS, "i")
        # A writer that has no zero points should give -1, but may leave the field at its default of 0.
        if index == _OMITTED or (index == 0 and not self._may_hold_zero_points(0, scale.constant)):
            return scale, None
        return scale, self.value_at(index).node

    def _may_hold_zero_points(self, index: int, scale: Tensor | None) -> bool:
        if scale is None or index not in self._stored or index in self._used:
            return False
        tensor = self._tensors[index]
        return dtype_of(tensor).kind == "int" and math.prod(tensor.numbers(slots.Tensor.SHAPE, "i")) == scale.elements

    def _from_details(self, codes: Tensor, kind: int, details: Table | None) -> Quantization:
        if details is None:
            raise ModelError("it has a custom quantization, which mltool cannot read")
        scale_node, zero_point_node = self._scale_and_zero_point(details)
        scale = scale_node.constant
        zero_point = zero_point_node.constant if zero_point_node else None
        if scale is None or (zero_point_node and zero_point is None):
            raise ModelError("its scales or zero points are not constants")
        block_size = details.scalar(slots.BlockwiseQuantization.BLOCK_SIZE, "i")
        if kind == _BLOCKWISE:
            block_shape = details.numbers(slots.BlockwiseQuantization.BLOCK_SHAPE, "i")
            along_last_axis = (1,) * (len(codes.shape) - 1) + (block_size,)
            if block_size > 0 and block_shape in ((), along_last_axis):
                return quantization(codes, scale, zero_point, -1, block_size)
        else:
            axes = details.numbers(slots.MultiAxisQuantization.QUANTIZED_DIMENSIONS, "i")
            spread = tuple(size if axis in axes else 1 for axis, size in enumerate(codes.shape))
            if not block_size and list(axes) == sorted(axes) and math.prod(spread) == scale.elements:
                return quantization(codes, scale.derived(scale.dtype, spread, scale.storage), zero_point)
        raise ModelError("its scales lie in a way that mltool cannot read")
