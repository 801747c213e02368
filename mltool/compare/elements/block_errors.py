"""The error of GGUF's block types. Their quantizers search for scales, so no bound holds for a single element.

A block, a row and the tensor are each held to a relative L2 error. `benchmarks/block_errors.py` measures those.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from mltool.arrays.boxes import Shape
from mltool.compare.elements.buffers import FEWEST
from mltool.compare.elements.measures import Measures
from mltool.compare.elements.rounding import Rounding, quantization_of
from mltool.compare.elements.sums import sums_by_block
from mltool.formulas.expr import Expr, dtype_of
from mltool.support.lazy import Array, np

_ANY_ERROR = 1e300
_LEAST_BLOCK_SQUARES = 1e-24  # Below this sum, float32 may not hold a block's squares with all their digits.
_USUAL_ROW = 256  # The shortest that the bounds were measured on.
_FACTOR_ROUNDING = 2.0**-25  # Half the smallest step of float16, in which a block keeps its factor.
_FLOAT16_ROUNDING = 0.002


class Errors(NamedTuple):
    """The largest relative L2 errors that are allowed."""

    tensor: float
    row: float
    block: float


class BlockType(NamedTuple):
    """The errors that one type explains.

    `weighted` holds with an importance matrix. The quantizer then gives up on unimportant weights, however large.
    """

    elements: int
    reach: int  # The largest size that a block's factor of 1 can stand for. A tiny factor's rounding grows by that.
    plain: Errors
    weighted: Errors


def _type(elements: int, reach: int, plain: tuple[float, ...], weighted: tuple[float, ...] = ()) -> BlockType:
    return BlockType(elements, reach, Errors(*plain), Errors(*(weighted or plain)))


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


class Blocked(NamedTuple):
    """One side of a comparison was quantized from the other, in blocks along `axis`."""

    dtype: str
    kind: BlockType
    bounds: Errors
    axis: int
    backwards: bool  # EXPECTED was quantized from ACTUAL.

    def _allowed(self, share: float, norms: Array | float, count: int) -> Array:
        """The L2 error that `count` elements may have: a share of their norm, and a floor.

        The floor is for values too small for a factor in float16. They may be lost, or all become the block's minimum.
        """
        floor = self.kind.reach * _FACTOR_ROUNDING * math.sqrt(count)
        allowed: Array = np.hypot(share * norms, np.minimum(6 * norms, floor))
        return allowed

    def _share_of(self, count: int, least: float) -> float:
        """The relative error of `count` elements. Fewer even out less, so they get more, up to that of one block."""
        tensor, row, _ = self.bounds
        share = max(least, tensor + (row - tensor) * math.sqrt(_USUAL_ROW / max(count, 1)))
        return min(share, self.bounds.block)

    def bound(self, expected: Array, actual: Array) -> Array:
        """The error that each element of these whole rows may have: any if its block and row are sound, else none."""
        expected, actual = (
            np.moveaxis(side, self.axis, -1).astype(np.float64, copy=False) for side in (expected, actual)
        )
        if not np.isfinite(expected.sum() + actual.sum()):  # Elements that are not finite are judged by `gaps`.
            expected, actual = (np.where(np.isfinite(expected - actual), side, 0) for side in (expected, actual))
        source, quantized = expected, actual
        if self.backwards:
            source, quantized = actual, expected
        length = expected.shape[-1]
        run = self.kind.elements
        if length % run:
            run = length  # The row does not consist of whole blocks, so it is judged as one.

        errors, sizes = (_squares(each, run) for each in (actual - expected, source))
        in_blocks = np.sqrt(errors) <= self._allowed(self.bounds.block, np.sqrt(sizes), run)
        row_errors, row_sizes = (np.sqrt(each.sum(axis=-1, keepdims=True)) for each in (errors, sizes))
        in_rows = row_errors <= self._allowed(self._share_of(length, self.bounds.row), row_sizes, length)
        # Some types may miss a block by more than its norm. Even so, only a tiny block may become all zeros.
        is_tiny = np.sqrt(errors) <= self._allowed(0, np.sqrt(sizes), run)
        is_kept = (_squares(quantized, run) > 0) | is_tiny
        return np.moveaxis(np.repeat((in_blocks & in_rows & is_kept) * _ANY_ERROR, run, axis=-1), -1, self.axis)

    def has_a_fast_path(self, shape: Shape) -> bool:
        """Whether `measures_if_sound` can judge rows of this shape."""
        is_along_rows = self.axis == len(shape) - 1 and shape[-1] % self.kind.elements == 0
        return is_along_rows and not self.backwards and math.prod(shape) >= FEWEST

    def measures_if_sound(self, parts: Iterable[tuple[Array, Array]], length: int) -> Measures | None:
        """A fast path for whole rows of this length, in parts as `sums_by_block` takes them.

        It is stricter than `bound`: each block and row must be sound even without the floor of `_allowed`.
        None where `bound` must judge them.
        """
        sums, block_sizes, block_errors = sums_by_block(parts, self.kind.elements)
        # A block that is missed by less than its norm cannot have become all zeros.
        share = min(self.bounds.block, 0.99)
        if not block_sizes.min() > _LEAST_BLOCK_SQUARES or not (block_errors <= share**2 * block_sizes).all():
            return None
        by_row = (each.reshape(-1, length // self.kind.elements) for each in (block_errors, block_sizes))
        row_errors, row_sizes = (each.sum(axis=-1) for each in by_row)
        if not (row_errors <= self._share_of(length, self.bounds.row) ** 2 * row_sizes).all():
            return None
        return sums.measures()

    def explains(self, measures: Measures, elements: int) -> bool:
        """Whether the type explains the error of the whole tensor, and how much the tensor shrank or grew."""
        source_norm, quantized_norm = measures.expected_norm, measures.actual_norm
        if self.backwards:
            source_norm, quantized_norm = quantized_norm, source_norm
        share = self._share_of(elements, self.bounds.tensor)
        if not measures.error_norm <= self._allowed(share, source_norm, elements):
            return False
        # Along the source's direction, a quantizer shrinks a tensor by about the square of its relative error.
        kept = measures.cosine * quantized_norm
        slack = self.bounds.tensor * (self.bounds.tensor + 0.2) + 4 * share / math.sqrt(max(elements, 1))
        return bool(abs(kept - source_norm) <= self._allowed(slack, source_norm, elements))


def _squares(values: Array, run: int) -> Array:
    """The sum of the squares of each `run` elements along the last axis."""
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
    bounds = kind.weighted if rounding.is_weighted else kind.plain
    return Blocked(dtype, kind, bounds, result.fastest_axis, rounding.backwards)


def _has_the_type(source: Expr, dtype: str) -> bool:
    if dtype == "mxfp4" and (quantization := quantization_of(source)):
        return quantization.codes.dtype == "float4_e2m1fn" and 32 in quantization.blocks
    return not source.is_computed and dtype_of(source) == dtype
