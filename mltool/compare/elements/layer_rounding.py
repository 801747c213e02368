"""The error of a quantized layer in a weights file: half a step, and what the quantizers of language models add.

Each allowance is capped, so that a file cannot excuse any error by stating a coarse scale.
"""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import Quantization
from mltool.compare.elements.ranges import every_piece
from mltool.formulas.expr import Expr, Numbers, Stored
from mltool.support import progress
from mltool.support.lazy import Array, np

# All three are shares of the expected tensor's largest size.
_UNDERFLOW = 2.0**-16  # The scale of a group that is next to zero is raised to a floor, or loses its digits.
_LARGEST_SCALE_ERROR = 0.008  # A nested scale is itself a code of 8 bits.
COARSEST_FLOAT8_HALF_STEP = 2.0**-12  # Near zero. A fitted scale gives a hundredth of this.


def have_equal_scales(one: Quantization, other: Quantization) -> bool:
    """As numbers, whatever their dtypes. NaN equals NaN."""
    if one.scale.elements != other.scale.elements or (one.scale.elements > 1 and one.blocks != other.blocks):
        return False
    sides: list[Expr] = [Stored(one.scale), Stored(other.scale)]
    with progress.unreported():
        return every_piece(sides, lambda piece: np.array_equal(piece.sides[0].values, piece.sides[1].values, True))


def layer_error(quantization: Quantization, numbers: Numbers, half: Array, sizes: Array, largest: float) -> Array:
    """The largest error of each element. `half` is half its step, and `sizes` are those of the expected values."""
    if numbers.unused_range is not None:
        # A group that fills less than half its range has only the step that it would have if it filled half.
        half = half * np.minimum(1, 2 * (1 - numbers.unused_range))
    bound: Array = half + sizes * _first_rounding(quantization) + _UNDERFLOW * largest
    if numbers.scale_error is not None:
        bound += np.minimum(numbers.scale_error, _LARGEST_SCALE_ERROR * largest)
    if numbers.scale is None:
        return bound  # The codes went into some arithmetic.
    if quantization.palette and quantization.palette.clips:
        last = quantization.largest_code * np.abs(numbers.scale)
        bound += half * ((np.abs(numbers.values) == last) & (sizes >= last))
    elif quantization.stores_zero_points and quantization.codes.dtype.kind == "int":
        bound += 2 * half * _steps_from_the_zero_point(quantization, numbers)
    return bound


def _first_rounding(quantization: Quantization) -> float:
    """The model may have been loaded in either 16-bit type, and the quotient is rounded to the scale's."""
    return sum(map(_rounding_to, (dtypes.FLOAT16, dtypes.BFLOAT16, quantization.scale.dtype)))


def _rounding_to(dtype: DType) -> float:
    if dtype.bits != 16:
        return 0.0
    return dtype.float_info.eps / 2


def _steps_from_the_zero_point(quantization: Quantization, numbers: Numbers) -> Array:
    """An asymmetric quantizer adds its zero point in the scale's type, so that large codes are rounded twice.

    It also rounds the range and then the scale, so that the range may not fit at its ends.
    """
    assert numbers.codes is not None
    half_range = quantization.largest_code
    middle = half_range if quantization.codes.dtype.startswith("u") else 0
    signed = numbers.codes - np.float32(middle)
    at_an_end = (signed == -half_range) | (signed == half_range - 1)
    steps: Array = (np.abs(signed) + np.float32(4 * half_range) * at_an_end) * _rounding_to(quantization.scale.dtype)
    return steps
