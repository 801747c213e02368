"""AWQ's GEMM layout: (code - zero) * scale, stored as [in, out]. A word holds the outputs 0, 2, 4, 6, 1, 3, 5, 7."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.arrays.quantization import Quantization
from mltool.formats.quantized.columns import in_bands
from mltool.formats.quantized.gptq import group_size
from mltool.formats.quantized.packing import swapped, unpacked
from mltool.formats.quantized.parts import FLOATS, Parts, blocks_of, in_blocks
from mltool.formats.quantized.settings import Settings

_NIBBLE_OF_OUTPUT = (0, 4, 1, 5, 2, 6, 3, 7)


def decode(parts: Parts, settings: Settings) -> Quantization:
    for key in ("version", "format", "checkpoint_format"):
        settings.require(key, None, "gemm")
    settings.require("bits", None, 4)
    settings.require("zero_point", None, True)
    if settings.values.get("backend") == "llm-awq":
        raise settings.unknown("backend", "llm-awq")
    words = parts.require_codes(".qweight", [dtypes.INT32], rank=2)
    columns, width = words.shape
    rows = 8 * width
    size = group_size(settings, columns)
    count = -(-columns // size)
    words = in_bands(words, (columns, width))
    scale = in_bands(parts.take("scales", FLOATS, (count, rows)), (count, rows))
    zeros = in_bands(parts.take("qzeros", [dtypes.INT32], (count, width)), (count, width))
    codes, zero_point = (swapped(unpacked(each, 4, rows, _NIBBLE_OF_OUTPUT)) for each in (words, zeros))
    return in_blocks("awq", codes, swapped(scale), zero_point, blocks_of(codes.shape, 1, size))
