"""bitsandbytes: quant_map[code] * absmax in 4 bits, by blocks of the flat tensor; and code * SCB / 127 in 8 bits."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mltool.arrays import dtypes
from mltool.arrays.dequantization import dequantized
from mltool.arrays.quantization import Palette, Quantization
from mltool.arrays.storage import Mapped, Packed, Raw, Storage
from mltool.arrays.tensor import Tensor
from mltool.arrays.unused_range import unused_range
from mltool.errors import ModelError
from mltool.formats.origin import decode_text, parse_json
from mltool.formats.quantized.layer_tensors import STATE
from mltool.formats.quantized.packing import mapped, reshaped
from mltool.formats.quantized.parts import FLOATS, Parts, blocks_of, in_blocks
from mltool.formats.quantized.settings import Settings, positive, quoted, table, two_sizes
from mltool.support.lazy import Array, np

_FP4_SIZES = tuple(size / 12 for size in (0, 0.0625, 8, 12, 4, 6, 2, 3))
_PALETTES = {
    "nf4": (
        *(-1.0, -0.6961928, -0.5250731, -0.3949175, -0.2844414, -0.1847734, -0.0910500, 0.0),
        *(0.0795803, 0.1609302, 0.2461123, 0.3379152, 0.4407098, 0.5626170, 0.7229568, 1.0),
    ),
    "fp4": (*_FP4_SIZES, *(-size for size in _FP4_SIZES)),
}
_NESTED_ERROR = 0.0071  # Half the widest gap in the 8-bit palette of nested scales, which spans -1 to 1.
_LARGEST_BLOCK = 4096
_LONGEST_STATE = 1 << 16  # Bytes.
_LARGEST_OFFSET = 1e38  # It is added as a float32.
_INT8_END = 127


def decode(parts: Parts, settings: Settings) -> Quantization:
    """The tensors say it all, so the settings are not needed."""
    if parts.codes.dtype is dtypes.INT8 and ".absmax" not in parts:
        return _eight_bits(parts)
    if f"{STATE}fp4" in parts:
        return _four_bits(parts, "fp4")
    return _four_bits(parts, "nf4")


def needs_no_config(parts: Parts) -> bool:
    return "SCB" in parts or any(key.startswith(STATE) for key in parts.keys)


def _eight_bits(parts: Parts) -> Quantization:
    codes = parts.require_codes("weight", [dtypes.INT8], rank=2)
    if "weight_format" in parts:
        order = parts.take("weight_format", [dtypes.UINT8], ()).numpy().item()
        if order:
            raise Settings({"quant_method": "bitsandbytes"}).unknown("weight_format", order)
    largest = parts.take("SCB", FLOATS, codes.shape[:1])
    scale = mapped(largest, dtypes.FLOAT32, lambda sizes: sizes / _INT8_END)
    return in_blocks("bitsandbytes", codes, scale, None, blocks_of(codes.shape, 1, codes.shape[1]))


def _four_bits(parts: Parts, kind: str) -> Quantization:
    state = _state(parts, kind)
    shape = two_sizes(state.get("shape"), "the shape in its quant_state")
    block = _block_size(state, "blocksize")
    elements = math.prod(shape)
    codes = parts.codes.derived(dtypes.UINT4, shape, _nibbles(parts.codes, elements))
    count = -(-elements // block)
    if "nested_blocksize" in state:
        absmax, error = _nested_absmax(parts, state, count)
        layout = f"bitsandbytes nested {kind}"
    else:
        absmax = parts.take(".absmax", FLOATS, (count,))
        error = None
        layout = f"bitsandbytes {kind}"
    palette = _palette(parts, kind)
    flat = Quantization(absmax, None, codes=reshaped(codes, (elements,)), blocks=(block,), palette=palette)
    # A block may run on into the next row. It is then cut into pieces that do not, each with the block's numbers.
    piece = math.gcd(block, shape[1])
    pieces_per_block = block // piece
    pieces = elements // piece
    scale = _repeated(absmax, pieces_per_block, pieces)
    if error:
        error = _repeated(error, pieces_per_block, pieces)
    return replace(
        in_blocks(layout, codes, scale, None, blocks_of(shape, 1, piece)),
        palette=palette,
        scale_error=error,
        unused_range=_repeated(unused_range(flat), pieces_per_block, pieces),
    )


def _state(parts: Parts, kind: str) -> Mapping[str, Any]:
    stored = parts.take(STATE + kind, [dtypes.UINT8])
    if stored.elements > _LONGEST_STATE:
        raise ModelError(f"its quant_state has {stored.elements:,} bytes, past the limit of {_LONGEST_STATE:,}")
    state = table(parse_json(decode_text(stored.numpy().tobytes()), "its quant_state"))
    if state.get("quant_type") != kind:
        raise ModelError(
            f"its quant_state should have the quant_type {kind}, but has {quoted(state.get('quant_type'))}"
        )
    return state


def _block_size(state: Mapping[str, Any], key: str) -> int:
    size = positive(state.get(key), f"the {key} in its quant_state")
    if size > _LARGEST_BLOCK:
        raise ModelError(f"the {key} in its quant_state should be at most {_LARGEST_BLOCK}, but is {size}")
    return size


def _nibbles(stored: Tensor, elements: int) -> Storage:
    """The high nibble comes first. The bytes may be stored under any dtype."""
    size = stored.storage.stored_bytes
    needed = -(-elements // 2)
    if size != needed or stored.storage.place is None:
        raise ModelError(f"its {elements:,} codes need {needed:,} bytes, but {size:,} are stored")
    data = Raw(*stored.storage.place, size, dtypes.UINT8)
    return Packed(Mapped(data, lambda pairs: (pairs << 4) | (pairs >> 4)), dtypes.UINT4)


def _palette(parts: Parts, kind: str) -> Palette:
    """The library's kernels have their own copy. A file with another one does not run as it reads."""
    stored = parts.take(".quant_map", FLOATS, (16,)).numpy().astype(np.float64).reshape(-1)
    if not np.allclose(stored, _PALETTES[kind], rtol=2**-8, atol=0):
        raise ModelError(f"its quant_map is not the palette of {kind}")
    return Palette(tuple(stored.tolist()))


def _nested_absmax(parts: Parts, state: Mapping[str, Any], count: int) -> tuple[Tensor, Tensor]:
    """nested_quant_map[byte] * nested_absmax + nested_offset, and how far that may be from the true absmax."""
    block = _block_size(state, "nested_blocksize")
    offset = state.get("nested_offset")
    if not isinstance(offset, int | float) or not abs(offset) < _LARGEST_OFFSET:
        raise ModelError(f"the nested_offset in its quant_state should be a number, but is {quoted(offset)}")
    codes = reshaped(parts.take(".absmax", [dtypes.UINT8], (count,)), (count,))
    entries = parts.take(".nested_quant_map", FLOATS, (256,)).numpy().astype(np.float64).reshape(-1)
    scale = parts.take(".nested_absmax", FLOATS, (-(-count // block),))
    nested = Quantization(scale, None, codes=codes, blocks=(block,), palette=Palette(tuple(entries.tolist())))
    absmax = mapped(dequantized(codes, nested), dtypes.FLOAT32, lambda centred: centred + np.float32(offset))
    error = mapped(scale, dtypes.FLOAT32, lambda sizes: np.abs(sizes) * _NESTED_ERROR)
    return absmax, _repeated(error, block, count)


def _repeated(numbers: Tensor, times: int, count: int) -> Tensor:
    if times == 1:
        return numbers
    return numbers.derived(numbers.dtype, (count,), _Repeated(numbers.storage, times))


class _Repeated(Storage):
    """Each element of another storage, several times in a row."""

    def __init__(self, inner: Storage, times: int) -> None:
        self._inner = inner
        self._times = times
        self.stored_bytes = inner.stored_bytes
        self.fault = inner.fault

    def read(self, start: int, stop: int) -> Array:
        first = start // self._times
        values = self._inner.read(first, -(-stop // self._times))
        return values.take(np.arange(start, stop) // self._times - first)
