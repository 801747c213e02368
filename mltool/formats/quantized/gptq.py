"""GPTQ: (code - zero) * scale, stored as [in, out]. The first version of the format stores each zero less 1."""

from __future__ import annotations

from dataclasses import replace

from mltool.arrays import dtypes
from mltool.arrays.quantization import Quantization
from mltool.errors import ModelError
from mltool.formats.quantized.columns import in_bands
from mltool.formats.quantized.packing import UNSIGNED, mapped, swapped, unpacked, words_for
from mltool.formats.quantized.parts import FLOATS, Parts, blocks_of, in_blocks
from mltool.formats.quantized.settings import Settings, positive, quoted


def decode(parts: Parts, settings: Settings) -> Quantization:
    version = _version(settings)
    settings.require("is_marlin_format", None, False)
    settings.require("pack_dtype", None, "int32")
    settings.require("bits", *UNSIGNED)
    if settings.values.get("dynamic"):
        raise settings.unknown("dynamic", settings.values["dynamic"])
    bits = int(settings.values["bits"])
    words = parts.require_codes(".qweight", [dtypes.INT32], rank=2)
    rows, columns = words.shape[1], words.shape[0] * 32 // bits
    size = group_size(settings, columns)
    count = -(-columns // size)
    scale = parts.take("scales", FLOATS, (count, rows))
    zeros = parts.take("qzeros", [dtypes.INT32], (count, words_for(rows, bits)))
    zeros = unpacked(in_bands(zeros, (count, words_for(rows, bits))), bits, rows)
    added = 1 if version == "gptq" else 0
    zero_point = swapped(mapped(zeros, dtypes.INT16, lambda stored: stored.astype("int16") + added))
    codes = unpacked(swapped(in_bands(words, (words.shape[0], rows))), bits, columns)
    scale = swapped(in_bands(scale, (count, rows)))
    found = in_blocks(version, codes, scale, zero_point, blocks_of(codes.shape, 1, size))
    if "g_idx" in parts or settings.values.get("desc_act"):
        return replace(found, groups=parts.take_groups("g_idx", columns, count))
    return found


def _version(settings: Settings) -> str:
    """Libraries write either key, or both."""
    stated = set()
    for key in ("checkpoint_format", "format"):
        settings.require(key, None, "gptq", "gptq_v2")
        if value := settings.values.get(key):
            stated.add(value.lower())
    if len(stated) > 1:
        raise ModelError(f"the config's format and checkpoint_format should agree, but are {quoted(sorted(stated))}")
    return stated.pop() if stated else "gptq"


def group_size(settings: Settings, columns: int) -> int:
    stated = settings.values.get("group_size", 128)
    return columns if stated == -1 else positive(stated, "the config's group_size")
