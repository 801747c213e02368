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

_ADDED_TO_ZEROS = {"gptq": 1, "gptq_v2": 0}  # By version.
_DEFAULT_GROUP_SIZE = 128
_WHOLE_ROW = -1  # As a group size.


def decode(parts: Parts, settings: Settings) -> Quantization:
    version = _version(settings)
    settings.require("is_marlin_format", None, False)
    settings.require("pack_dtype", None, "int32")
    settings.require("bits", *UNSIGNED)
    if settings.values.get("dynamic"):
        raise settings.unknown("dynamic", settings.values["dynamic"])
    bits = int(settings.values["bits"])
    words = parts.require_codes(".qweight", [dtypes.INT32], rank=2)
    rows = words.shape[1]
    columns = words.shape[0] * 32 // bits
    size = group_size(settings, columns)
    groups = -(-columns // size)
    scale = parts.take("scales", FLOATS, (groups, rows))
    zeros_shape = (groups, words_for(rows, bits))
    zeros = parts.take("qzeros", [dtypes.INT32], zeros_shape)
    zeros = unpacked(in_bands(zeros, zeros_shape), bits, rows)
    added = _ADDED_TO_ZEROS[version]
    zero_point = swapped(mapped(zeros, dtypes.INT16, lambda stored: stored.astype("int16") + added))
    codes = unpacked(swapped(in_bands(words, (words.shape[0], rows))), bits, columns)
    scale = swapped(in_bands(scale, (groups, rows)))
    found = in_blocks(version, codes, scale, zero_point, blocks_of(codes.shape, 1, size))
    if "g_idx" in parts or settings.values.get("desc_act"):
        return replace(found, groups=parts.take_groups("g_idx", columns, groups))
    return found


def _version(settings: Settings) -> str:
    """Libraries write either key, or both."""
    stated: set[str] = set()
    for key in ("checkpoint_format", "format"):
        settings.require(key, None, *_ADDED_TO_ZEROS)
        if value := settings.values.get(key):
            stated.add(value.lower())
    if len(stated) > 1:
        raise ModelError(f"the config's format and checkpoint_format should agree, but are {quoted(sorted(stated))}")
    if not stated:
        return "gptq"
    return stated.pop()


def group_size(settings: Settings, columns: int) -> int:
    stated = settings.values.get("group_size", _DEFAULT_GROUP_SIZE)
    if stated == _WHOLE_ROW:
        return columns
    return positive(stated, "the config's group_size")
