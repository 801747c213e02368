"""The two spellings of each element type: that of attributes, and that of ports."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType

NF4 = "nf4"  # Codes of four bits, which pick from a fixed palette.

# An attribute's spelling, a port's precision, and our name.
_TYPES = (
    ("boolean", "BOOL", "bool"),
    ("f16", "FP16", "float16"),
    ("f32", "FP32", "float32"),
    ("f64", "FP64", "float64"),
    ("bf16", "BF16", "bfloat16"),
    ("f4e2m1", "F4E2M1", "float4_e2m1fn"),
    ("f8e4m3", "F8E4M3", "float8_e4m3fn"),
    ("f8e5m2", "F8E5M2", "float8_e5m2"),
    ("f8e8m0", "F8E8M0", "float8_e8m0fnu"),
    (NF4, "NF4", "uint4"),
    ("string", "STRING", "string"),
    ("u1", "BIN", "uint1"),
    *((f"i{bits}", f"I{bits}", f"int{bits}") for bits in (4, 8, 16, 32, 64)),
    *((f"u{bits}", f"U{bits}", f"uint{bits}") for bits in (1, 2, 3, 4, 6, 8, 16, 32, 64)),
)
_BY_SPELLING: dict[str | None, DType] = {
    spelling: dtypes.BY_NAME[name] for *spellings, name in _TYPES for spelling in spellings
}


def dtype_named(spelling: str | None) -> DType | None:
    """None for a type that is left open, or that is in no table."""
    return _BY_SPELLING.get(spelling)
