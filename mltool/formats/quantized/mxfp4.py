"""MXFP4: each code is a 4-bit float, and 32 of them share a power of two. gpt-oss stores its experts so."""

from __future__ import annotations

from dataclasses import replace

from mltool.arrays import dtypes
from mltool.arrays.quantization import Palette, Quantization
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.formats.quantized.packing import mapped, reshaped, swapped, unpacked
from mltool.formats.quantized.parts import Parts, blocks_of, in_blocks
from mltool.formats.quantized.settings import Settings
from mltool.support.lazy import np
from mltool.support.wording import shape_text

BLOCK = 32
_SIZES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
# A block's scale is rounded to a power of two, so its largest value may be anything under 8.
E2M1 = Palette((*_SIZES, *(-size for size in _SIZES)), clips=True)
_BIAS = 127
_NAN = 255


def decode(parts: Parts, settings: Settings) -> Quantization:
    """The blocks are [experts, out, in/32, 16], and stand for a stack of [experts, in, out]."""
    words = parts.require_codes("_blocks", [dtypes.UINT8], rank=4)
    experts, outputs, count, width = words.shape
    if width != BLOCK // 2:
        raise ModelError(f"a block should have {BLOCK // 2} bytes, but the shape is {shape_text(words.shape)}")
    exponents = reshaped(parts.take("_scales", [dtypes.UINT8], words.shape[:-1]), words.shape[:-1])
    codes = swapped(unpacked(reshaped(words, (experts, outputs, count * width)), 4, count * BLOCK))
    found = in_blocks("mxfp4", codes, swapped(powers_of_two(exponents)), None, blocks_of(codes.shape, BLOCK, 1))
    return replace(found, palette=E2M1, axis=1, block_size=BLOCK)


def needs_no_config(parts: Parts) -> bool:
    shape = parts.codes.shape
    return parts.codes.name.endswith("_blocks") and len(shape) == 4 and shape[-1] == BLOCK // 2


def powers_of_two(exponents: Tensor) -> Tensor:
    return mapped(exponents, dtypes.FLOAT32, lambda byte: np.where(byte == _NAN, np.nan, 2.0 ** (byte - float(_BIAS))))
