"""A weight with an adapter's change in it."""

from __future__ import annotations

import math

from mltool.arrays import dtypes
from mltool.arrays.boxes import Box
from mltool.arrays.dtypes import DType
from mltool.arrays.floats import spacing
from mltool.compare.elements.pieces import Piece, visit
from mltool.compare.elements.rounding import FLOAT32_ERROR
from mltool.formulas.arithmetic import combine
from mltool.formulas.expr import Expr, Numbers, Stored
from mltool.support.lazy import Array, np

_HALF_TYPES = (dtypes.FLOAT16, dtypes.BFLOAT16)


class Merged(Stored):
    """It stands in a weight's place, and is written as that weight's name.

    `result_type` is what ACTUAL stores it as. The base model may have been loaded in that type for the merge.
    """

    holds_its_cast = True

    def __init__(
        self, base: Stored, merged: Expr, result_type: DType | None = None, *, is_replaced: bool = False
    ) -> None:
        super().__init__(base.constant, base.quantization)
        self.quantization = None
        if base.quantization is None and base.dtype.kind == "float":
            self.dtype = base.dtype
        else:
            self.dtype = dtypes.FLOAT32
        self.is_computed = self.is_in_float32 = True
        self.base, self._merged, self._is_replaced = base, merged, is_replaced
        self._result_type = result_type

    def numbers(self, box: Box) -> Numbers:
        values, terms, *_ = self._merged.numbers(box)
        assert terms is not None
        # `Rounding` multiplies the terms by FLOAT32_ERROR, so this allows for half of each step.
        return Numbers(values, terms + self._steps(box, values) / (2 * FLOAT32_ERROR))

    def _steps(self, box: Box, values: Array) -> Array | float:
        """The sum of the steps that PEFT rounds to on the way."""
        steps: Array | float = 0.0
        if self.dtype.bits < 32:
            steps = spacing(np.abs(values), self.dtype)
        working_type = self.dtype
        if self._result_type is not None and self._result_type in _HALF_TYPES:
            working_type = self._result_type
        if self._is_replaced or working_type.bits >= 32:
            return steps
        base = self.base.numbers(box).values.astype(values.dtype)
        steps = steps + spacing(np.abs(values - base), working_type)  # The change may be rounded before it is added.
        if working_type is not self.dtype:
            steps = steps + spacing(np.abs(base), working_type)
        return steps

    def times(self, factor: float) -> Merged:
        """With a change that is so many times as large."""
        change = combine("-", self._merged, self.base)
        return Merged(self.base, combine("+", self.base, combine("*", change, factor)), self._result_type)

    def factor_in(self, actual: Expr) -> float:
        """The f for which base + f * change comes closest to `actual`, by least squares. 0 if there is none."""

        def products(piece: Piece) -> tuple[float, float]:
            merged, base, found = (side.values.astype(np.float64).reshape(-1) for side in piece.sides)
            return float((found - base) @ (merged - base)), float((merged - base) @ (merged - base))

        shared, own = map(sum, zip(*visit([self._merged, self.base, actual], products), strict=True))
        if own and math.isfinite(shared / own):
            return float(shared / own)
        return 0.0
