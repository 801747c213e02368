"""compressed-tensors: (code - zero) * scale for integers and FP8, and a palette of 4-bit floats for MXFP4 and NVFP4."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.arrays.quantization import Quantization, grid_of
from mltool.arrays.tensor import Tensor, shape_fault, tensor_of
from mltool.errors import ModelError
from mltool.formats.quantized import mxfp4
from mltool.formats.quantized.module_lists import ModuleList
from mltool.formats.quantized.packing import UNSIGNED, mapped, reshaped, swapped, unpacked, words_for
from mltool.formats.quantized.parts import FLOAT8S, FLOATS, Parts, blocks_of, in_blocks
from mltool.formats.quantized.settings import Settings, positive, table, two_sizes
from mltool.support.lazy import Array, np
from mltool.support.wording import shape_text

METHOD = "compressed-tensors"
_MOST_SCHEMES = 1000


class Scheme(NamedTuple):
    """One of the `config_groups`."""

    format: object
    weights: Settings
    has_input_scale: bool
    targets: ModuleList


def decode(parts: Parts, settings: Settings) -> Quantization:
    """A model may mix schemes. A layer is read in the one that fits its tensors, whatever the targets say."""
    sparsity = table(settings.values.get("sparsity_config")).get("format")
    if sparsity not in (None, "dense"):
        raise settings.unknown("sparsity_config.format", sparsity)
    fitting: list[Quantization] = []
    faults: list[tuple[int, ModelError]] = []  # Each after the number of parts that its scheme left unused.
    for scheme in schemes_of(settings):
        attempt = parts.anew()
        try:
            fitting.append(_decode_as(scheme, attempt))
        except ModelError as error:
            faults.append((len(attempt.unused), error))
    if not fitting:
        _, closest = min(faults, key=lambda fault: fault[0])
        raise closest
    if len({found.blocks for found in fitting}) > 1:
        raise ModelError("its scales fit several of the config_groups, whose blocks differ")
    parts.unused.clear()  # The attempts took them.
    return max(fitting, key=lambda found: found.codes.dtype.bits)


def fits(scheme: Scheme, parts: Parts) -> bool:
    try:
        _decode_as(scheme, parts.anew())
    except ModelError:
        return False
    return True


def schemes_of(settings: Settings) -> list[Scheme]:
    groups = table(settings.values.get("config_groups"))
    if len(groups) > _MOST_SCHEMES:
        raise ModelError(f"the config has {len(groups):,} config_groups, past the limit of {_MOST_SCHEMES:,}")
    schemes = []
    for group in map(table, groups.values()):
        if weights := table(group.get("weights")):
            format = group.get("format") or settings.values.get("format")
            # NVFP4's "local" means that each block's scale is found at run time, and the overall one is stored.
            is_static = table(group.get("input_activations")).get("dynamic") in (False, "local")
            stated = Settings({**weights, "quant_method": METHOD})
            schemes.append(Scheme(format, stated, is_static, ModuleList(group.get("targets"))))
    if not schemes:
        raise settings.unknown("config_groups", settings.values.get("config_groups"))
    return schemes


def _decode_as(scheme: Scheme, parts: Parts) -> Quantization:
    """Raises unless the layer has all the parts that the scheme calls for, and no others."""
    if not isinstance(scheme.format, str) or scheme.format not in _FORMATS:
        raise scheme.weights.unknown("format", scheme.format)
    found = _FORMATS[scheme.format](parts, scheme.weights)
    if "_g_idx" in parts or scheme.weights.values.get("actorder") in ("group", "dynamic", True):
        found = _with_groups(found, parts)
    if scheme.has_input_scale and len(found.codes.shape) == 2:
        parts.require_activation_scale()
    parts.require_all_taken()
    return found


def _plain(parts: Parts, weights: Settings) -> Quantization:
    """One code a byte."""
    if weights.values.get("type") == "float":
        weights.require("num_bits", 8)
        codes = parts.require_codes("", FLOAT8S)
    else:
        weights.require("type", None, "int")
        weights.require("num_bits", 4, 8)
        codes = parts.require_codes("", [dtypes.INT8])
        if weights.values["num_bits"] == 4:
            codes = mapped(codes, dtypes.INT4, _in_four_bits)
    blocks = _blocks(weights, codes.shape)
    grid = grid_of(codes.shape, blocks)
    scale = parts.take("_scale", FLOATS, grid)
    zero_point = None
    if _has_zero_point(parts, weights):
        zero_point = parts.take("_zero_point", [dtypes.INT8, *FLOAT8S], grid)
    return in_blocks(METHOD, codes, scale, zero_point, blocks)


def _in_four_bits(codes: Array) -> Array:
    wrong = codes[(codes < -8) | (codes > 7)]
    if len(wrong):
        raise ModelError(f"the config calls for codes of 4 bits, but one is {wrong[0]}")
    return codes


def _packed_integers(parts: Parts, weights: Settings) -> Quantization:
    """Codes and zero points are made unsigned by adding half their range."""
    weights.require("type", None, "int")
    weights.require("num_bits", *UNSIGNED)
    bits = int(weights.values["num_bits"])
    words = parts.require_codes(".weight_packed", [dtypes.INT32])
    stated_shape = parts.take("_shape", [dtypes.INT64, dtypes.INT32], (len(words.shape),))
    shape = tuple(stated_shape.numpy().reshape(-1).tolist())
    if shape_fault(shape) or words.shape != (*shape[:-1], words_for(shape[-1], bits)):
        raise ModelError(
            f"its weight_shape is {shape_text(shape)}, but its {bits}-bit codes fill {shape_text(words.shape)} words"
        )
    blocks = _blocks(weights, shape)
    grid = grid_of(shape, blocks)
    scale = parts.take("_scale", FLOATS, grid)
    middle = 1 << (bits - 1)
    if not _has_zero_point(parts, weights):
        zero_point = tensor_of("zero point", np.uint8(middle))
    elif parts.take("_zero_point", [dtypes.INT32, dtypes.INT8]).dtype is dtypes.INT32:
        zero_point = _packed_zero_point(parts, grid, bits)
    else:
        signed = parts.take("_zero_point", [dtypes.INT8], grid)
        zero_point = mapped(signed, dtypes.INT16, lambda stored: stored.astype("int16") + middle)
    return in_blocks(METHOD, unpacked(words, bits, shape[-1]), scale, zero_point, blocks)


def _packed_zero_point(parts: Parts, grid: Shape, bits: int) -> Tensor:
    """These are packed down the rows."""
    *stack, rows, count = grid
    shape = (*stack, words_for(rows, bits), count)
    words = reshaped(parts.take("_zero_point", [dtypes.INT32], shape), shape)
    return swapped(unpacked(swapped(words), bits, rows))


def _has_zero_point(parts: Parts, weights: Settings) -> bool:
    if weights.values.get("symmetric") is True:
        parts.unused.pop("_zero_point", None)  # Early versions stored its zeros. Whatever they are, nothing reads them.
        return False
    return "_zero_point" in parts or weights.values.get("symmetric") is False


def _mxfp4(parts: Parts, weights: Settings) -> Quantization:
    codes, blocks = _four_bit_floats(parts, weights)
    scale = mxfp4.powers_of_two(parts.take("_scale", [dtypes.UINT8], grid_of(codes.shape, blocks)))
    return replace(in_blocks(f"{METHOD} mxfp4", codes, scale, None, blocks), palette=mxfp4.E2M1)


def _nvfp4(parts: Parts, weights: Settings) -> Quantization:
    """The scales are FP8, and all are divided by one number."""
    codes, blocks = _four_bit_floats(parts, weights)
    stored = parts.take("_scale", [dtypes.FLOAT8_E4M3FN], grid_of(codes.shape, blocks))
    divisor = parts.take("_global_scale", FLOATS, ()).numpy().astype(np.float32).reshape(())
    scale = mapped(stored, dtypes.FLOAT32, lambda scales: scales / divisor)
    return replace(in_blocks(f"{METHOD} nvfp4", codes, scale, None, blocks), palette=mxfp4.E2M1)


def _four_bit_floats(parts: Parts, weights: Settings) -> tuple[Tensor, Shape]:
    weights.require("group_size", 16, 32)
    words = parts.require_codes(".weight_packed", [dtypes.UINT8])
    codes = unpacked(words, 4, 2 * words.shape[-1])
    return codes, blocks_of(codes.shape, 1, int(weights.values["group_size"]))


def _blocks(weights: Settings, shape: Shape) -> Shape:
    rows, columns = shape[-2:]
    strategy = weights.values.get("strategy")
    if strategy == "tensor":
        return blocks_of(shape, rows, columns)
    if strategy == "channel":
        return blocks_of(shape, 1, columns)
    if strategy == "group":
        return blocks_of(shape, 1, positive(weights.values.get("group_size"), "the config's group_size"))
    if strategy == "block":
        return blocks_of(shape, *two_sizes(weights.values.get("block_structure"), "the config's block_structure"))
    raise weights.unknown("strategy", strategy)


def _with_groups(found: Quantization, parts: Parts) -> Quantization:
    groups = parts.take_groups("_g_idx", found.codes.shape[-1], found.grid[-1])
    if (parts.take("_g_idx", [groups.dtype]).numpy() == -1).all():
        return found  # It was never filled in, and the columns are in their own order.
    return replace(found, groups=groups)


_FORMATS: Mapping[str, Callable[[Parts, Settings], Quantization]] = {
    "float-quantized": _plain,
    "int-quantized": _plain,
    "naive-quantized": _plain,
    "pack-quantized": _packed_integers,
    "mxfp4-pack-quantized": _mxfp4,
    "nvfp4-pack-quantized": _nvfp4,
}
