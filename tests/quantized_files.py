"""Quantized layers, packed bit by bit from the descriptions of their layouts.

Each maker rounds a float matrix [out, in] plainly, and returns the tensors with the values that they stand for.
"""

import json
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tests.files import with_header

BF16, FP8 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
NF4 = np.array(
    [
        *(-1, -0.6962, -0.5251, -0.3949, -0.2844, -0.1848, -0.09105, 0),
        *(0.07958, 0.1609, 0.2461, 0.3379, 0.4407, 0.5626, 0.723, 1),
    ],
    np.float32,
)
FP4 = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3, 0, -0.0625, -8, -12, -4, -6, -2, -3], np.float32) / 12
_CODES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3"}
_CODES |= {"int64": "I64", "int32": "I32", "int8": "I8", "uint8": "U8"}


class Layer(NamedTuple):
    tensors: dict
    config: dict | None
    values: np.ndarray | None = None

    def changed(self, **tensors):
        """A tensor of None is dropped. Names are those after `m.`, with __ for a dot."""
        merged = self.tensors | {f"m.{name.replace('__', '.')}": array for name, array in tensors.items()}
        return self._replace(tensors={name: array for name, array in merged.items() if array is not None})

    def configured(self, **settings):
        return self._replace(config=self.config | settings)


def file_of(tensors):
    header, data = {}, b""
    for name, array in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": _CODES[array.dtype.name], "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    return with_header(json.dumps(header), data)


def saved(folder, layer):
    folder.mkdir(exist_ok=True)
    (folder / "model.safetensors").write_bytes(file_of(layer.tensors))
    if layer.config is not None:
        (folder / "config.json").write_text(json.dumps({"quantization_config": layer.config}))
    return folder


def weight(rows=16, columns=96, seed=0):
    """With one large value, as trained layers have."""
    values = np.random.default_rng(seed).normal(0, 0.05, (rows, columns))
    values[-1, -1] = 1
    return values.astype(BF16).astype(np.float32)


def words(codes, bits, order=None):
    """Along the last axis, from the lowest bits up. Field i holds the code order[i]."""
    count = 32 // bits
    padded = np.pad(codes.astype(np.uint32), [(0, 0), (0, -codes.shape[1] % count)]).reshape(len(codes), -1, count)
    return sum(padded[..., at] << np.uint32(bits * field) for field, at in enumerate(order or range(count))).view("i4")


def nearest(palette, values):
    return np.abs(values[..., None] - palette).argmin(-1).astype(np.uint8)


def integers(w, bits, groups, symmetric=False):
    """Unsigned codes, and float16 scales and zero points of [out, groups]. `groups` has each column's."""
    low, high = (np.stack([end(w[:, groups == at], 1) for at in np.unique(groups)], 1) for end in (np.min, np.max))
    top = 2**bits - 1
    scale = ((2 * np.maximum(high, -low) if symmetric else high - low) / top).astype(np.float16)
    zero = np.full(scale.shape, (top + 1) // 2) if symmetric else np.round(-low / scale).clip(1, top).astype(int)
    codes = (np.round(w / scale[:, groups]) + zero[:, groups]).clip(0, top).astype(int)
    return codes, scale, zero, (codes - zero[:, groups]) * scale[:, groups].astype(float)


def _groups(w, reordered=False):
    groups = np.arange(w.shape[1], dtype=np.int32) // 32
    return np.random.default_rng(1).permutation(groups) if reordered else groups


def gptq(w, bits=4, version="gptq", reordered=False, symmetric=True):
    groups = _groups(w, reordered)
    codes, scale, zero, values = integers(w, bits, groups, symmetric)
    zeros = words(zero.T - (version == "gptq"), bits)
    tensors = {"m.qweight": words(codes, bits).T, "m.qzeros": zeros, "m.scales": scale.T, "m.g_idx": groups}
    config = {"quant_method": "gptq", "bits": bits, "group_size": 32, "desc_act": reordered}
    return Layer(tensors, config | {"checkpoint_format": version}, values)


def awq(w):
    codes, scale, zero, values = integers(w, 4, _groups(w))
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    tensors = {"m.qweight": words(codes.T, 4, order), "m.qzeros": words(zero.T, 4, order), "m.scales": scale.T}
    return Layer(tensors, {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}, values)


def compressed(format, **weights):
    return {"quant_method": "compressed-tensors", "format": format, "config_groups": {"a": {"weights": weights}}}


def packed(w, bits=4, symmetric=True, reordered=False):
    groups = _groups(w, reordered)
    codes, scale, zero, values = integers(w, bits, groups, symmetric)
    tensors = {"m.weight_packed": words(codes, bits), "m.weight_scale": scale, "m.weight_shape": np.array(w.shape)}
    if not symmetric:
        tensors["m.weight_zero_point"] = words(zero.T, bits).T
    if reordered:
        tensors["m.weight_g_idx"] = groups
    settings = {"num_bits": bits, "symmetric": symmetric, "actorder": "group" if reordered else None}
    return Layer(tensors, compressed("pack-quantized", strategy="group", group_size=32, **settings), values)


def int8(w, bits=8, symmetric=True):
    codes, scale, zero, values = integers(w, bits, np.zeros(w.shape[1], int), symmetric)
    middle = 2 ** (bits - 1)
    tensors = {"m.weight": (codes - middle).astype(np.int8), "m.weight_scale": scale}
    if not symmetric:
        tensors["m.weight_zero_point"] = (zero - middle).astype(np.int8)
    return Layer(tensors, compressed("int-quantized", num_bits=bits, strategy="channel", symmetric=symmetric), values)


def _float8(w, rows, columns):
    starts = range(0, w.shape[0], rows), range(0, w.shape[1], columns)
    scale = np.array([[abs(w[i : i + rows, j : j + columns]).max() / 448 for j in starts[1]] for i in starts[0]], "f4")
    spread = scale.repeat(rows, 0).repeat(columns, 1)[: w.shape[0], : w.shape[1]]
    codes = (w / spread).astype(FP8)
    return codes, scale, codes.astype(float) * spread


def fp8(w):
    """Its blocks do not divide the matrix."""
    codes, scale, values = _float8(w, 12, 64)
    config = {"quant_method": "fp8", "weight_block_size": [12, 64]}
    return Layer({"m.weight": codes, "m.weight_scale_inv": scale}, config, values)


def compressed_fp8(w, strategy):
    blocks = {"tensor": w.shape, "channel": (1, w.shape[1]), "block": (12, 64)}[strategy]
    codes, scale, values = _float8(w, *blocks)
    config = compressed("float-quantized", type="float", num_bits=8, strategy=strategy, block_structure=blocks)
    return Layer({"m.weight": codes, "m.weight_scale": scale}, config, values)


def mxfp4(w, extra_exponent=0):
    """The scale is rounded down, so values between 6 and 8 are clipped."""
    blocks = w.reshape(len(w), -1, 32)
    exponent = np.floor(np.log2(abs(blocks).max(-1))) - 2 + extra_exponent
    scale = 2.0 ** exponent[..., None]
    codes = nearest(E2M1, blocks / scale)
    data = (codes[..., ::2] | codes[..., 1::2] << 4).reshape(len(w), -1)
    tensors = {"m.weight_packed": data, "m.weight_scale": (exponent + 127).astype(np.uint8)}
    return Layer(tensors, compressed("mxfp4-pack-quantized", group_size=32), (E2M1[codes] * scale).reshape(w.shape))


def nvfp4(w):
    blocks, divisor = w.reshape(len(w), -1, 16), np.float32(448 * 6 / abs(w).max())
    stored = (abs(blocks).max(-1) / 6 * divisor).astype(FP8)
    scale = (stored.astype(np.float32) / divisor)[..., None]
    codes = nearest(E2M1, blocks / scale)
    data = (codes[..., ::2] | codes[..., 1::2] << 4).reshape(len(w), -1)
    tensors = {"m.weight_packed": data, "m.weight_scale": stored, "m.weight_global_scale": np.array([divisor])}
    return Layer(tensors, compressed("nvfp4-pack-quantized", group_size=16), (E2M1[codes] * scale).reshape(w.shape))


def gpt_oss(stack):
    """Of [experts, in, out]."""
    experts, columns, rows = stack.shape
    flat = mxfp4(stack.swapaxes(1, 2).reshape(-1, columns))
    blocks = flat.tensors["m.weight_packed"].reshape(experts, rows, -1, 16)
    tensors = {"m.up_blocks": blocks, "m.up_scales": flat.tensors["m.weight_scale"].reshape(experts, rows, -1)}
    return Layer(tensors, {"quant_method": "mxfp4"}, flat.values.reshape(experts, rows, columns).swapaxes(1, 2))


def state_of(**state):
    return np.frombuffer(json.dumps(state).encode(), np.uint8)


def bnb4(w, kind="nf4", nested=False, widen=1):
    """Its blocks of 64 run on from one row of 96 into the next."""
    palette, blocks = {"nf4": NF4, "fp4": FP4}[kind], w.reshape(-1, 64)
    absmax = (abs(blocks).max(1) * widen).astype(np.float32)
    codes = nearest(palette, blocks / absmax[:, None]).reshape(-1)
    tensors = {"m.weight": (codes[::2] << 4 | codes[1::2])[:, None], "m.weight.quant_map": palette}
    tensors["m.weight.absmax"], state = absmax, {"quant_type": kind, "blocksize": 64, "shape": w.shape}
    if nested:
        entries, offset = np.linspace(-1, 1, 256, dtype=np.float32), absmax.mean()
        centred = (absmax - offset).reshape(-1, 8)
        outer = abs(centred).max(1)
        inner = nearest(entries, centred / outer[:, None])
        absmax = (entries[inner] * outer[:, None] + offset).reshape(-1)
        tensors |= {"m.weight.absmax": inner.reshape(-1), "m.weight.nested_absmax": outer}
        tensors["m.weight.nested_quant_map"] = entries
        state |= {"nested_blocksize": 8, "nested_offset": float(offset)}
    tensors[f"m.weight.quant_state.bitsandbytes__{kind}"] = state_of(**state)
    return Layer(tensors, {"quant_method": "bitsandbytes"}, (palette[codes] * absmax.repeat(64)).reshape(w.shape))


def bnb8(w):
    largest = abs(w).max(1)
    codes = np.round(w * 127 / largest[:, None]).astype(np.int8)
    tensors = {"m.weight": codes, "m.SCB": largest, "m.weight_format": np.array(0, np.uint8)}
    return Layer(tensors, {"quant_method": "bitsandbytes"}, codes * largest[:, None] / 127)


W = weight()
LAYERS = {
    "gptq": gptq(W),
    "gptq, 2 bits": gptq(W, 2),
    "gptq, 8 bits": gptq(W, 8, symmetric=False),
    "gptq v2": gptq(W, version="gptq_v2", symmetric=False),
    "gptq, reordered": gptq(W, reordered=True, symmetric=False),
    "awq": awq(W),
    "packed": packed(W),
    "packed, 8 bits": packed(W, 8),
    "packed, asymmetric": packed(W, symmetric=False),
    "packed, reordered": packed(W, symmetric=False, reordered=True),
    "int8": int8(W),
    "int8, asymmetric": int8(W, symmetric=False),
    "int4 in bytes": int8(W, 4),
    "fp8": fp8(W),
    **{f"fp8 by {strategy}": compressed_fp8(W, strategy) for strategy in ("tensor", "channel", "block")},
    "mxfp4": mxfp4(W),
    "nvfp4": nvfp4(W),
    "nf4": bnb4(W),
    "nf4, nested": bnb4(W, nested=True),
    "fp4": bnb4(W, "fp4"),
    "bitsandbytes int8": bnb8(W),
}
