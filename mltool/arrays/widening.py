"""Narrow floats as float32, worked out from their bits.

That is faster than the casts of numpy and ml_dtypes. For the types of language models it also spares importing
ml_dtypes, which takes several times as long as the rest of a short run.
"""

from __future__ import annotations

import math
from functools import cache

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.support.lazy import Array, np

_WORTH_THE_STEPS = 4096  # Fewer elements are quicker to cast.
# Above these magnitudes, the bits are those of a NaN.
_LAST_NUMBER = {dtypes.FLOAT16: 0x7C00, dtypes.BFLOAT16: 0x7F80, dtypes.FLOAT8_E5M2: 0x7C, dtypes.FLOAT8_E4M3FN: 0x7E}


def widened(values: Array, dtype: DType) -> Array:
    """The values in a type that numpy computes with quickly. Those of a narrow float may be given as their bits."""
    if dtype.kind != "float" or dtype.bits >= 32:
        return values.astype(dtype.widened, copy=False)
    if dtype is dtypes.BFLOAT16:
        return _from_bfloat16(values.view(np.uint16))
    if dtype is dtypes.FLOAT16:
        return _from_float16(values)
    found: Array = _all_values(dtype).take(values.view(np.uint8), mode="wrap")
    return found


def holds_nan(values: Array, dtype: DType) -> bool:
    if dtype in _LAST_NUMBER:
        return _largest_magnitude(values) > _LAST_NUMBER[dtype]
    return bool(np.isnan(widened(values, dtype)).any())


def _largest_magnitude(values: Array) -> int:
    """As bits, without the sign. Among signed integers the positive ones are highest, else the negative ones."""
    sign = 1 << (8 * values.itemsize - 1)
    positive = int(values.view(f"i{values.itemsize}").max(initial=0))
    negative = int(values.view(f"u{values.itemsize}").max(initial=0)) - sign
    return max(positive, negative)


def _from_bfloat16(bits: Array) -> Array:
    """Each is the upper half of its float32."""
    if bits.size < _WORTH_THE_STEPS or not bits.flags.c_contiguous:
        return np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)
    # Words that start half a word late give each float its upper half, and the next one a lower half of zeros.
    halves = np.empty(2 * bits.size + 1, np.uint16)
    halves[0] = 0
    halves[1:].view(np.uint32)[...] = bits.reshape(-1)
    return halves[:-1].view(np.float32).reshape(bits.shape)


def _from_float16(values: Array) -> Array:
    if values.size < _WORTH_THE_STEPS or _largest_magnitude(values) >= _LAST_NUMBER[dtypes.FLOAT16]:
        return values.astype(np.float32)
    words = values.view(np.int16).astype(np.int32)  # The sign fills the upper half.
    words <<= 13  # The fraction of a float32 has this many more bits.
    return finish_float16(words)


def finish_float16(words: Array) -> Array:
    """Turns int32 to float32 in place. Each has the bits of a float16, shifted left by 13 with its sign."""
    words &= np.int32(-0x70002000)  # 0x8FFFE000 keeps one sign bit, the exponent and the fraction.
    floats = words.view(np.float32)
    if _keeps_subnormals():
        floats *= np.float32(2.0**112)  # The difference between the exponents' biases.
    else:
        halves = (words >> 16 & 0x8000) | (words >> 13 & 0x7FFF)
        floats[...] = halves.astype(np.uint16).view(np.float16)
    return floats


def _keeps_subnormals() -> bool:
    """A library can make a thread take them for 0, as torch.set_flush_denormal does."""
    return math.ulp(0.0) * 2 > 0


@cache
def values_of_pairs(dtype: DType) -> Array:
    """By two codes that lie side by side, both their float32 in one item. That halves the work of looking up."""
    codes = np.arange(1 << 16, dtype=np.uint16).view(np.uint8)
    return _all_values(dtype)[codes].view(np.uint64)


@cache
def _all_values(dtype: DType) -> Array:
    """By code, for a float of eight bits or fewer."""
    codes = np.arange(256, dtype=np.uint16)
    if dtype is dtypes.FLOAT8_E5M2:
        return (codes << 8).view(np.float16).astype(np.float32)  # It is the upper half of a float16.
    if dtype is dtypes.FLOAT8_E4M3FN:
        # In the place of a float16's bits, whose exponent's bias is greater by 8.
        magnitudes = ((codes & 0x7F) << 7).view(np.float16).astype(np.float32) * 256
        magnitudes[codes & 0x7F == 0x7F] = np.nan
        return np.where(codes & 0x80, -magnitudes, magnitudes)
    with np.errstate(invalid="ignore"):
        return codes.astype(np.uint8).view(dtype.numpy).astype(np.float32)
