"""The error of GGUF's block types. Their quantizers search for scales, so no bound holds for a single element.

A block, a row and the tensor are each held to a relative L2 error. `benchmarks/block_errors.py` measures those.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from mltool.compare.elements.measures import Measures
from mltool.compare.elements.rounding import Rounding, quantization_of
from mltool.compare.elements.sums import FEWEST, Sums, squares_of
from mltool.formulas.expr import Expr, dtype_of
from mltool.support.lazy import Array, np

_ANY_ERROR = 1e300
_LEAST_BLOCK = 1e-24  # Of its squares, which float32 must hold with all their digits.
_USUAL_ROW = 256  # The shortest that the bounds were measured on.
_FACTOR_ROUNDING = 2.0**-25  # Half the smallest step of float16, in which a block keeps its factor.
_FLOAT16_ROUNDING = 0.002


class Errors(NamedTuple):
    """The largest relative L2 errors that are allowed."""

    tensor: float
    row: float
    block: float


class BlockType(NamedTuple):
    """With an importance matrix, a quantizer gives up on weights that matter little, however large they are."""

    elements: int
    reach: int  # The largest size that a block's factor of 1 can stand for. A tiny factor's rounding grows by that.
    plain: Errors
    weighted: Errors


def _type(elements: int, reach: int, plain: tuple[float, ...], weighted: tuple[float, ...] = ()) -> BlockType:
    return BlockType(elements, reach, Errors(*plain), Errors(*weighted or plain))


BLOCK_TYPES = {
    "q8_k": _type(256, 0, (0.02, 0.04, 0.04)),
    "q8_0": _type(32, 127, (0.011, 0.022, 0.025)),
    "q8_1": _type(32, 127, (0.011, 0.022, 0.025)),
    "q6_k": _type(256, 4096, (0.033, 0.06, 0.08), (0.04, 0.3, 1.3)),
    "q5_k": _type(256, 1953, (0.06, 0.1, 0.13), (0.07, 0.35, 1.3)),
    "q5_1": _type(32, 31, (0.065, 0.1, 0.16), (0.07, 0.35, 1.3)),
    "q5_0": _type(32, 16, (0.08, 0.15, 0.2), (0.085, 0.35, 1.3)),
    "q4_k": _type(256, 945, (0.12, 0.19, 0.25), (0.135, 0.45, 1.3)),
    "q4_1": _type(32, 15, (0.13, 0.24, 0.35), (0.14, 0.45, 1.3)),
    "q4_0": _type(32, 8, (0.155, 0.27, 0.36), (0.16, 0.45, 1.3)),
    "iq4_nl": _type(32, 127, (0.13, 0.22, 0.3), (0.135, 0.5, 1.3)),
    "iq4_xs": _type(256, 4064, (0.13, 0.22, 0.28), (0.135, 0.5, 1.3)),
    "mxfp4": _type(32, 0, (0.18, 0.33, 0.4)),
    "nvfp4": _type(64, 1 << 18, (0.15, 0.25, 0.4)),
    "q3_k": _type(256, 128, (0.25, 0.36, 0.45), (0.26, 0.55, 1.3)),
    "iq3_s": _type(256, 465, (0.28, 0.7, 1.3)),
    "iq3_xxs": _type(256, 480, (0.35, 0.75, 1.3)),
    "q2_k": _type(256, 45, (0.46, 0.9, 1.3)),
    "iq2_s": _type(256, 167, (0.5, 1.1, 1.3)),
    "iq2_xs": _type(256, 167, (0.56, 1.1, 1.3)),
    "iq2_xxs": _type(256, 167, (0.68, 1.25, 1.6)),
    "iq1_m": _type(256, 17, (0.74, 1.25, 1.6)),
    "iq1_s": _type(256, 17, (0.74, 1.25, 1.6)),
    # These are for models that were trained to two or three values, and keep them.
    **dict.fromkeys(("tq1_0", "tq2_0", "q1_0", "q2_0"), _type(32, 1, (_FLOAT16_ROUNDING,) * 3)),
}


@dataclass(frozen=True)
class Blocked:
    """One side of a comparison was quantized from the other, in blocks along `axis`."""

    dtype: str
    kind: BlockType
    bounds: Errors
    axis: int
    backwards: bool

    def _allowed(self, share: float, norms: Array | float, count: int) -> Array:
        """Values too small for the factor may be lost whole, or all become their block's minimum."""
        floor = self.kind.reach * _FACTOR_ROUNDING * math.sqrt(count)
        allowed: Array = np.hypot(share * norms, np.minimum(6 * norms, floor))
        return allowed

    def _share_of(self, count: int, least: float) -> float:
        """The fewer the elements, the less their errors even out. None needs more than a single block."""
        tensor, row, _ = self.bounds
        share = max(least, tensor + (row - tensor) * math.sqrt(_USUAL_ROW / max(count, 1)))
        return min(share, self.bounds.block)

    def bound(self, expected: Array, actual: Array) -> Array:
        """For whole rows: any error in a block that is sound and lies in a sound row, and else none."""
        expected, actual = (
            np.moveaxis(side, self.axis, -1).astype(np.float64, copy=False) for side in (expected, actual)
        )
        if not np.isfinite(expected.sum() + actual.sum()):  # Those elements fail by themselves.
            expected, actual = (np.where(np.isfinite(expected - actual), side, 0) for side in (expected, actual))
        length = expected.shape[-1]
        run = self.kind.elements if length % self.kind.elements == 0 else length
        errors, sizes = (_squares(each, run) for each in (actual - expected, actual if self.backwards else expected))
        in_blocks = np.sqrt(errors) <= self._allowed(self.bounds.block, np.sqrt(sizes), run)
        row_errors, row_sizes = (np.sqrt(each.sum(axis=-1, keepdims=True)) for each in (errors, sizes))
        in_rows = row_errors <= self._allowed(self._share_of(length, self.bounds.row), row_sizes, length)
        # Even where a type may miss a block by its whole size, it keeps something of it.
        is_kept = (_squares(expected if self.backwards else actual, run) > 0) | (
            np.sqrt(errors) <= self._allowed(0, np.sqrt(sizes), run)
        )
        return np.moveaxis(np.repeat((in_blocks & in_rows & is_kept) * _ANY_ERROR, run, axis=-1), -1, self.axis)

    def measures_if_sound(self, expected: Array, actual: Array) -> Measures | None:
        """The quick way for whole rows of float32. None unless each block and row is sound even without the floor."""
        length = expected.shape[-1]
        is_along_rows = self.axis == expected.ndim - 1 and length % self.kind.elements == 0
        if not is_along_rows or self.backwards or expected.size < FEWEST:
            return None
        if not expected.dtype == actual.dtype == np.float32:
            return None
        errors = actual - expected
        ends = float(errors.min()), float(errors.max())
        block_errors, block_sizes = (_squares(each, self.kind.elements) for each in (errors, expected))
        # A block that is missed by less than its size has also kept something.
        share = min(self.bounds.block, 0.99)
        if not block_sizes.min() > _LEAST_BLOCK or not (block_errors <= share**2 * block_sizes).all():
            return None
        row_errors, row_sizes = (each.sum(axis=-1, dtype=np.float64) for each in (block_errors, block_sizes))
        if not (row_errors <= self._share_of(length, self.bounds.row) ** 2 * row_sizes).all():
            return None
        return Sums(float(row_sizes.sum()), squares_of(actual), float(row_errors.sum()), *ends).measures()

    def explains(self, measures: Measures, elements: int) -> bool:
        """The error of the whole tensor, and its overall factor: a quantizer shrinks by about its error squared."""
        norm = measures.actual_norm if self.backwards else measures.expected_norm
        share = self._share_of(elements, self.bounds.tensor)
        if not measures.error_norm <= self._allowed(share, norm, elements):
            return False
        kept = measures.cosine * (measures.expected_norm if self.backwards else measures.actual_norm)
        slack = self.bounds.tensor * (self.bounds.tensor + 0.2) + 4 * share / math.sqrt(max(elements, 1))
        return bool(abs(kept - norm) <= self._allowed(slack, norm, elements))


def _squares(values: Array, run: int) -> Array:
    runs = values.reshape(*values.shape[:-1], -1, run)
    sums: Array = np.einsum("...i,...i->...", runs, runs)
    return sums


def blocked(rounding: Rounding) -> Blocked | None:
    """None unless a block type explains errors. Nothing is lost where the values already had that type."""
    source, result = rounding.expected, rounding.actual
    if rounding.backwards:
        source, result = result, source
    dtype = dtype_of(result)
    if dtype not in BLOCK_TYPES or rounding.arithmetic_only or not result.elements or _has_the_type(source, dtype):
        return None
    kind = BLOCK_TYPES[dtype]
    return Blocked(
        dtype, kind, kind.weighted if rounding.is_weighted else kind.plain, result.fastest_axis, rounding.backwards
    )


def _has_the_type(source: Expr, dtype: str) -> bool:
    if dtype == "mxfp4" and (quantization := quantization_of(source)):
        return quantization.codes.dtype == "float4_e2m1fn" and 32 in quantization.blocks
    return not source.is_computed and dtype_of(source) == dtype
