"""transformers' FP8: weight * weight_scale_inv. Despite that name, it is a product."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.arrays.quantization import Quantization, grid_of
from mltool.formats.quantized.parts import FLOAT8S, FLOATS, Parts, blocks_of, fits, in_blocks
from mltool.formats.quantized.settings import Settings, two_sizes


def decode(parts: Parts, settings: Settings) -> Quantization:
    settings.require("expert_dtype", None, "fp8")
    codes = parts.require_codes("", FLOAT8S)
    if settings.values.get("activation_scheme") == "static" and len(codes.shape) == 2:
        parts.require_activation_scale()
    key = "_scale_inv"
    if "_scale" in parts:
        key = "_scale"  # vLLM's name for it.
    types = (*FLOATS, dtypes.FLOAT8_E8M0FNU)
    rows, columns = codes.shape[-2:]
    stated = settings.values.get("weight_block_size")
    if stated is not None:
        blocks = blocks_of(codes.shape, *two_sizes(stated, "the config's weight_block_size"))
    elif fits(parts.take(key, types).shape, codes.shape[:-1]):
        blocks = blocks_of(codes.shape, 1, columns)
    else:
        blocks = blocks_of(codes.shape, rows, columns)
    return in_blocks("fp8", codes, parts.take(key, types, grid_of(codes.shape, blocks)), None, blocks)


def needs_no_config(parts: Parts) -> bool:
    """One scale, or one for each row, has only one meaning. Blocks have more: 160 rows are 128 + 32, or 80 + 80."""
    if parts.codes.dtype not in FLOAT8S or parts.keys != {"_scale"}:
        return False
    shape = parts.shape_of("_scale")
    return fits(shape, ()) or fits(shape, parts.codes.shape[:-1])
