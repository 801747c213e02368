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
    rows = len(_NIBBLE_OF_OUTPUT) * width
    size = group_size(settings, columns)
    groups = -(-columns // size)
    words = in_bands(words, (columns, width))
    scale = in_bands(parts.take("scales", FLOATS, (groups, rows)), (groups, rows))
    zeros = in_bands(parts.take("qzeros", [dtypes.INT32], (groups, width)), (groups, width))
    codes = swapped(unpacked(words, 4, rows, _NIBBLE_OF_OUTPUT))
    zero_point = swapped(unpacked(zeros, 4, rows, _NIBBLE_OF_OUTPUT))
    return in_blocks("awq", codes, swapped(scale), zero_point, blocks_of(codes.shape, 1, size))
