"""One side of a comparison: a tensor, and what turns its stored values into the numbers to compare."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mltool import progress
from mltool.arrays.boxes import Shape
from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import Quantization
from mltool.arrays.tensor import Tensor
from mltool.compare.layouts import unmoved
from mltool.compare.pieces import Part, Piece, visit
from mltool.lazy import Array, np
from mltool.model.graph import Constant
from mltool.tensors.arithmetic import widened
from mltool.tensors.dequantization import Spread, dequantized, real_values
from mltool.tensors.statistics import Extremes, extremes


class Numbers(NamedTuple):
    """The arrays of a part, which broadcast against `values`."""

    values: Array
    step: Array | None = None  # Of the quantization.
    zero_point: Array | None = None
    term_sizes: Array | None = None  # Of a fold.

    def transposed(self, order: Shape) -> Numbers:
        def turn(array: Array | None) -> Array | None:
            return array if array is None or not array.ndim else array.transpose(order)

        return Numbers(self.values.transpose(order), *map(turn, self[1:]))


@dataclass(frozen=True, eq=False)
class Operand:
    tensor: Tensor
    dtype: DType  # The type that the model stores the values in.
    quantization: Quantization | None = None
    factor: Spread | None = None  # What a fold multiplies a kernel by.
    term_sizes: Tensor | None = None  # For a folded bias, the sum of the sizes of what was added up.

    @property
    def is_folded(self) -> bool:
        return bool(self.factor or self.term_sizes)

    @cached_property
    def reals(self) -> Tensor:
        """Dequantized, but not folded."""
        return dequantized(self.tensor, self.quantization)

    @cached_property
    def extremes(self) -> Extremes:
        with progress.unreported():
            return extremes(self.reals)

    @cached_property
    def largest(self) -> float:
        """The size of the largest finite number, after any fold."""
        if not self.factor:
            return self.extremes.absmax or 0.0

        def largest_in(piece: Piece) -> float:
            sizes = np.abs(self.numbers(piece.expected).values)
            return float(sizes[np.isfinite(sizes)].max(initial=0))

        shape = self.tensor.shape
        with progress.unreported():
            return max(visit(self.tensor, self.tensor, unmoved(shape, shape), largest_in, needs_axes=True))

    def numbers(self, part: Part) -> Numbers:
        step = zero_point = term_sizes = None
        if self.quantization:
            values, scale, zero_point = real_values(self.quantization, *part)
            step = np.abs(scale)
            if self.tensor.dtype.kind == "float":
                step = step * spacing(widened(part.values, self.tensor.dtype).astype(np.float64), self.tensor.dtype)
        else:
            values = widened(part.values, self.tensor.dtype)
        if self.factor:
            factor = self.factor.over(part.view, part.box)
            values, step = values * factor, None if step is None else step * np.abs(factor)
            term_sizes = np.abs(values)
        if self.term_sizes:
            term_sizes = self.term_sizes.read_box(part.view, part.box)
        return Numbers(values, step, zero_point, term_sizes)


def operand_of(tensor: Constant) -> Operand:
    quantization = tensor.find_quantization()
    codes = quantization.codes if quantization else tensor
    return Operand(codes, codes.dtype, quantization)


def spacing(values: Array, dtype: DType) -> Array:
    """The distance between the numbers of `dtype` at each of the float64 `values`."""
    info = dtype.float_info
    powers = (np.ascontiguousarray(values).view(np.uint64) & np.uint64(0x7FF << 52)).view(np.float64)
    steps: Array = np.maximum(powers * float(info.eps), float(info.smallest_subnormal))
    return steps
