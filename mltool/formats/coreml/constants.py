"""The weight that a `const` or a `constexpr_` op gives."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.arrays.storage import Unreadable
from mltool.arrays.tensor import Tensor, absent_tensor
from mltool.errors import ModelError
from mltool.formats.coreml import compressed, program_values
from mltool.formats.coreml.context import Context
from mltool.formats.coreml.graphs import Block, Row, Weight
from mltool.formats.protobuf.schema import Message
from mltool.model.declarations import Declaration
from mltool.model.graph import Value
from mltool.support.lazy import np
from mltool.support.wording import shape_text

_MOST_STEPS = 8  # The ops that one weight may be decompressed by. coremltools uses at most three.


class ConstantOp:
    """Calling it gives the weight. One whose parts do not fit is still listed, and fails when it is read."""

    def __init__(self, context: Context, op: str, row: Row, stated: dict[str, Message]) -> None:
        """`stated` has the parts whose values the op itself holds. Other ops produce the rest, as the row's inputs."""
        self._context = context
        self._op = op
        self._row = row
        self._stated = stated
        self._producers = {name: _constant_op(given) for name, given in row.inputs.items()}
        self._steps: int = 0  # The `constexpr_` ops that lead to the weight, counted until there are too many.
        if op != "const":
            earlier_steps = sum(producer._steps for producer in self._producers.values() if producer)
            self._steps = min(earlier_steps, _MOST_STEPS) + 1

    def __call__(self) -> Weight:
        declared = self._row.outputs[0]
        if self._op == "const":
            if "val" not in self._stated:
                return Weight(absent_tensor(declared.name, "its op has no val"))
            return Weight(program_values.tensor(self._context, declared.name, self._stated["val"]))
        try:
            weight = self._decompressed()
            shape = weight.tensor.shape
            if self._op not in compressed.TO_SPARSE and shape != declared.shape:
                raise ModelError(f"its parts give the shape {shape_text(shape)}, which is not the declared one")
        except ModelError as error:
            return Weight(_unreadable(declared, error.cause))
        return weight

    def _decompressed(self) -> Weight:
        if self._op not in compressed.DECOMPRESSORS:
            raise ModelError(f"it is compressed by {self._op}, which mltool does not know")
        if self._steps > _MOST_STEPS:
            raise ModelError(f"it is compressed by more than {_MOST_STEPS} ops")
        parts = {
            name: Weight(program_values.tensor(self._context, name, value)) for name, value in self._stated.items()
        }
        for name, producer in self._producers.items():
            if producer is None:
                raise ModelError(f"its {name} is no constant")
            if producer._op in compressed.TO_SPARSE:
                return self._made_dense(producer)
            parts[name] = producer._row.weight
        return compressed.DECOMPRESSORS[self._op](compressed.Parts(parts))

    def _made_dense(self, producer: ConstantOp) -> Weight:
        takes_its_values = self._op == "constexpr_sparse_to_dense" and self._producers.get("nonzero_data") is producer
        if not takes_its_values or not self._has_the_mask_of(producer):
            raise ModelError(f"it reads the result of {producer._op} in a way that mltool does not know")
        return producer._row.weight

    def _has_the_mask_of(self, producer: ConstantOp) -> bool:
        """A weight that was pruned first, and compressed later, keeps a copy of the mask."""
        if self._producers.get("mask") is producer:
            return True
        own = self._part("mask")
        given = producer._part("data_mask") or producer._part("indices_mask")
        if own is None or given is None or own.shape != given.shape:
            return False
        return all(np.array_equal(*pair) for pair in zip(own.chunks(), given.chunks(), strict=True))

    def _part(self, name: str) -> Tensor | None:
        if name in self._stated:
            return program_values.tensor(self._context, name, self._stated[name])
        if producer := self._producers.get(name):
            return producer._row.weight.tensor
        return None


def _unreadable(declared: Declaration, fault: str) -> Tensor:
    shape = tuple(size if isinstance(size, int) else 0 for size in declared.shape or ())
    dtype = declared.dtype or dtypes.unknown("none")
    return Tensor(declared.name, dtype, shape, Unreadable(fault))


def _constant_op(given: list[Value]) -> ConstantOp | None:
    """The op that produces an input, if that is a single constant."""
    if len(given) != 1:
        return None
    node = given[0].node
    if node.kind == "undefined" or not isinstance(node.graph, Block):
        return None
    read = node.graph.rows[node.row].read_weight
    if isinstance(read, ConstantOp):
        return read
    return None
