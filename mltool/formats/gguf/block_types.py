"""GGUF's block types: each block holds a few scales, and the small codes that they apply to."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Storage
from mltool.formats.gguf.package import gguf_package
from mltool.support.lazy import Array, np


def _half(blocks: Array, at: int) -> Array:
    """The float16 at this byte of each block."""
    return blocks[:, at : at + 2].view("<f2").astype(np.float32)


def _fields(data: Array, bits: int, run: int) -> Array:
    """Each `run` of bytes gives its lowest `bits` bits first, then the next, and so on."""
    # numpy is slow on short rows. So the bytes are worked on as one long row, and moved a whole run at a time.
    whole_run = np.dtype(f"V{run}")
    packed = np.ascontiguousarray(data.view(whole_run)).view(np.uint8).reshape(-1)
    fields = np.empty((len(packed) // run, 8 // bits), whole_run)
    for place, shift in enumerate(range(0, 8, bits)):
        fields[:, place] = ((packed >> shift) & ((1 << bits) - 1)).view(whole_run)
    return fields.view(np.uint8).reshape(len(data), -1)


def _signed(codes: Array, offset: int) -> Array:
    return codes.view(np.int8) - np.int8(offset)


def _grouped(scales: Array, codes: Array, minimums: Array | None = None) -> Array:
    """scale * code - minimum. Each scale, and each minimum, applies to an equal share of a block's codes."""
    values = np.repeat(scales, codes.shape[1] // scales.shape[1], axis=1)
    values *= codes
    values = values.reshape(*scales.shape, -1)
    if minimums is not None:
        values -= minimums[:, :, None]
    return values


def _five_bits(blocks: Array, at: int) -> Array:
    """Four bytes hold the top bit of each code, and the rest of the block the low four."""
    codes: Array = _fields(blocks[:, at + 4 :], 4, 16) | _fields(blocks[:, at : at + 4], 1, 1) << 4
    return codes


def _q2_k(blocks: Array) -> Array:
    scales = blocks[:, :16]
    codes = _fields(blocks[:, 16:80], 2, 32)
    return _grouped(_half(blocks, 80) * (scales & 15), codes, _half(blocks, 82) * (scales >> 4))


def _q3_k(blocks: Array) -> Array:
    scales = _fields(blocks[:, 96:104], 4, 8) | _fields(blocks[:, 104:108], 2, 4) << 4
    codes = _fields(blocks[:, 32:96], 2, 32) | _fields(blocks[:, :32], 1, 32) << 2
    return _grouped(_half(blocks, 108) * _signed(scales, 32), _signed(codes, 4))


def _with_six_bit_scales(blocks: Array, codes: Array) -> Array:
    """Twelve bytes hold eight scales and eight minimums.

    The first four of each are the low six bits of `first` and `second`. The last four have their low bits in `third`,
    and their top two in the bits that `first` and `second` have left.
    """
    first, second, third = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    scales = np.hstack([first & 63, third & 15 | first >> 6 << 4])
    minimums = np.hstack([second & 63, third >> 4 | second >> 6 << 4])
    return _grouped(_half(blocks, 0) * scales, codes, _half(blocks, 2) * minimums)


def _q5_k(blocks: Array) -> Array:
    return _with_six_bit_scales(blocks, _fields(blocks[:, 48:], 4, 32) | _fields(blocks[:, 16:48], 1, 32) << 4)


def _q6_k(blocks: Array) -> Array:
    codes = _fields(blocks[:, :128], 4, 64) | _fields(blocks[:, 128:192], 2, 32) << 4
    return _grouped(_half(blocks, 208) * blocks[:, 192:208].view(np.int8), _signed(codes, 32))


def _q8_k(blocks: Array) -> Array:
    scale = np.ascontiguousarray(blocks[:, :4]).view("<f4")
    values: Array = scale * blocks[:, 4:260].view(np.int8)  # The rest are sums, which only speed up dot products.
    return values


def _q1_0(blocks: Array) -> Array:
    scale = _half(blocks, 0)
    return np.where(_fields(blocks[:, 2:], 1, 1), scale, -scale)


class BlockType(NamedTuple):
    """A block of `size` bytes holds `elements` values. `decode` turns rows of bytes, a block each, to float32."""

    dtype: DType
    elements: int
    size: int
    decode: Callable[[Array], Array]


def _type(name: str, elements: int, size: int, decode: Callable[[Array], Array]) -> BlockType:
    return BlockType(DType(name, "block", 8 * size / elements), elements, size, decode)


def _looked_up(name: str, elements: int, size: int) -> BlockType:
    """A type whose codes stand for entries of a table. The gguf package has those tables."""

    def decode(blocks: Array) -> Array:
        gguf = gguf_package()
        one_row = blocks.reshape(1, -1)  # The package would loop over rows, a few at a time.
        values: Array = gguf.dequantize(one_row, gguf.GGMLQuantizationType[name.upper()])
        return values

    return _type(name, elements, size, decode)


# By type code. The sizes are ggml's, and not the gguf package's, which lacks q2_0 and is wrong about q8_1.
BLOCK_TYPES = {
    2: _type("q4_0", 32, 18, lambda b: _grouped(_half(b, 0), _signed(_fields(b[:, 2:], 4, 16), 8))),
    3: _type("q4_1", 32, 20, lambda b: _half(b, 0) * _fields(b[:, 4:], 4, 16) + _half(b, 2)),
    6: _type("q5_0", 32, 22, lambda b: _grouped(_half(b, 0), _signed(_five_bits(b, 2), 16))),
    7: _type("q5_1", 32, 24, lambda b: _half(b, 0) * _five_bits(b, 4) + _half(b, 2)),
    8: _type("q8_0", 32, 34, lambda b: _grouped(_half(b, 0), b[:, 2:].view(np.int8))),
    9: _type("q8_1", 32, 36, lambda b: _half(b, 0) * b[:, 4:].view(np.int8)),
    10: _type("q2_k", 256, 84, _q2_k),
    11: _type("q3_k", 256, 110, _q3_k),
    12: _type("q4_k", 256, 144, lambda b: _with_six_bit_scales(b, _fields(b[:, 16:], 4, 32))),
    13: _type("q5_k", 256, 176, _q5_k),
    14: _type("q6_k", 256, 210, _q6_k),
    15: _type("q8_k", 256, 292, _q8_k),
    16: _looked_up("iq2_xxs", 256, 66),
    17: _looked_up("iq2_xs", 256, 74),
    18: _looked_up("iq3_xxs", 256, 98),
    19: _looked_up("iq1_s", 256, 50),
    20: _looked_up("iq4_nl", 32, 18),
    21: _looked_up("iq3_s", 256, 110),
    22: _looked_up("iq2_s", 256, 82),
    23: _looked_up("iq4_xs", 256, 136),
    29: _looked_up("iq1_m", 256, 56),
    34: _looked_up("tq1_0", 256, 54),
    35: _looked_up("tq2_0", 256, 66),
    39: _looked_up("mxfp4", 32, 17),
    40: _looked_up("nvfp4", 64, 36),
    41: _type("q1_0", 128, 18, _q1_0),
    42: _type("q2_0", 64, 18, lambda b: _half(b, 0) * _signed(_fields(b[:, 2:], 2, 1), 1)),
}


class Blocks(Storage):
    """The values of a tensor in blocks. A read decodes only the blocks that it touches."""

    def __init__(self, data: Storage, kind: BlockType) -> None:
        self._data, self._kind = data, kind
        self.stored_bytes, self.fault = data.stored_bytes, data.fault
        self.parts = (data,)
        if not data.fault:
            self.encoded = data

    def read(self, start: int, stop: int) -> Array:
        _, elements, size, decode = self._kind
        first = start // elements
        last = -(-stop // elements)  # Rounded up.
        blocks = self._data.read(first * size, last * size).reshape(-1, size)
        if not len(blocks):
            return np.empty(0, np.float32)
        with np.errstate(all="ignore"):
            return decode(blocks).reshape(-1)[start - first * elements : stop - first * elements]
