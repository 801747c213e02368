"""The table of element types."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Literal, NamedTuple

from mltool.support.lazy import np

Kind = Literal["bool", "int", "float", "complex", "string", "opaque", "block"]

BY_NAME: dict[str, DType] = {}

_LARGEST_BLOCK = 256  # A block type has a fractional number of bits, but this many elements have a whole number.


class FloatInfo(NamedTuple):
    """What numpy's `finfo` says of a float type."""

    max: float
    eps: float
    smallest_subnormal: float


# For the types of language models, so that no import of ml_dtypes is needed to ask.
_FLOAT_INFOS = {
    "bfloat16": FloatInfo(255 * 2.0**120, 2.0**-7, 2.0**-133),
    "float8_e4m3fn": FloatInfo(448.0, 2.0**-3, 2.0**-9),
    "float8_e5m2": FloatInfo(57344.0, 2.0**-2, 2.0**-16),
}


def _unpickled(name: str, kind: Kind, bits: float) -> DType:
    """The table's own object, since dtypes are compared by identity."""
    return BY_NAME.get(name) or DType(name, kind, bits)


class DType(str):
    """An element type. It is its own name, and also equals the numpy dtype of that name."""

    kind: Kind
    bits: float
    from_ml_dtypes: bool

    def __new__(cls, name: str, kind: Kind, bits: float = 0, from_ml_dtypes: bool = False) -> DType:
        self = super().__new__(cls, name)
        self.kind = kind
        self.bits = bits
        self.from_ml_dtypes = from_ml_dtypes
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (str(self), self.kind, self.bits)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return str.__eq__(self, other)
        return isinstance(other, type | np.dtype) and str.__eq__(self, np.dtype(other).name)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of the arrays that reading gives: a whole byte for narrower types, `bytes` objects for strings."""
        if self.from_ml_dtypes:
            import ml_dtypes

            narrow: np.dtype[Any] = np.dtype(getattr(ml_dtypes, self))
            return narrow
        if self.kind == "int" and self.bits < 8:
            return np.dtype("uint8")  # No library has a type of this width.
        if self.kind in ("string", "opaque"):
            return np.dtype(object)
        if self.kind == "block":
            return np.dtype("float32")
        return np.dtype(str(self))

    @cached_property
    def is_held_as_bits(self) -> bool:
        """Whether it is a float that numpy lacks."""
        return self.from_ml_dtypes and self.kind == "float"

    @cached_property
    def held_as(self) -> np.dtype[Any]:
        """As `numpy`, but for a float that numpy lacks it is the integer type of its bits."""
        if self.is_held_as_bits:
            return np.dtype(f"u{self.item_size}")
        return self.numpy

    @cached_property
    def is_real(self) -> bool:
        return self.kind in ("int", "float", "block")

    @cached_property
    def fits_float32(self) -> bool:
        """Whether it is float32 or a narrower float."""
        return self.kind == "float" and self.bits <= 32

    @cached_property
    def is_inexact(self) -> bool:
        return self.kind in ("float", "complex", "block")

    @cached_property
    def item_size(self) -> int:
        return max(1, int(self.bits) // 8)

    @cached_property
    def widened(self) -> np.dtype[Any]:
        """The smallest of numpy's fast types that holds every value."""
        if self.kind == "float" and self.bits < 32:
            return np.dtype("float32")
        if self.from_ml_dtypes:
            return np.dtype("int8")
        return self.numpy

    @cached_property
    def float_info(self) -> FloatInfo:
        if self in _FLOAT_INFOS:
            return _FLOAT_INFOS[self]
        if self.from_ml_dtypes:
            import ml_dtypes

            info = ml_dtypes.finfo(self.numpy)
        else:
            info = np.finfo(self.numpy)
        return FloatInfo(float(info.max), float(info.eps), float(info.smallest_subnormal))

    def size_of(self, elements: int) -> int:
        """The bytes that `elements` values take when packed densely."""
        return -(-elements * self._bits_of_a_block // (8 * _LARGEST_BLOCK))

    @cached_property
    def _bits_of_a_block(self) -> int:
        return round(self.bits * _LARGEST_BLOCK)


def _define(name: str, kind: Kind, bits: int = 0, *, narrow: bool = False) -> DType:
    BY_NAME[name] = DType(name, kind, bits, narrow)
    return BY_NAME[name]


BOOL = _define("bool", "bool", 8)
INT2 = _define("int2", "int", 2, narrow=True)
INT4 = _define("int4", "int", 4, narrow=True)
INT8 = _define("int8", "int", 8)
INT16 = _define("int16", "int", 16)
INT32 = _define("int32", "int", 32)
INT64 = _define("int64", "int", 64)
UINT1 = _define("uint1", "int", 1)
UINT2 = _define("uint2", "int", 2, narrow=True)
UINT3 = _define("uint3", "int", 3)
UINT4 = _define("uint4", "int", 4, narrow=True)
UINT5 = _define("uint5", "int", 5)
UINT6 = _define("uint6", "int", 6)
UINT7 = _define("uint7", "int", 7)
UINT8 = _define("uint8", "int", 8)
UINT16 = _define("uint16", "int", 16)
UINT32 = _define("uint32", "int", 32)
UINT64 = _define("uint64", "int", 64)
FLOAT4_E2M1FN = _define("float4_e2m1fn", "float", 4, narrow=True)
FLOAT6_E2M3FN = _define("float6_e2m3fn", "float", 6, narrow=True)
FLOAT6_E3M2FN = _define("float6_e3m2fn", "float", 6, narrow=True)
FLOAT8_E4M3B11FNUZ = _define("float8_e4m3b11fnuz", "float", 8, narrow=True)
FLOAT8_E4M3FN = _define("float8_e4m3fn", "float", 8, narrow=True)
FLOAT8_E4M3FNUZ = _define("float8_e4m3fnuz", "float", 8, narrow=True)
FLOAT8_E5M2 = _define("float8_e5m2", "float", 8, narrow=True)
FLOAT8_E5M2FNUZ = _define("float8_e5m2fnuz", "float", 8, narrow=True)
FLOAT8_E8M0FNU = _define("float8_e8m0fnu", "float", 8, narrow=True)
BFLOAT16 = _define("bfloat16", "float", 16, narrow=True)
FLOAT16 = _define("float16", "float", 16)
FLOAT32 = _define("float32", "float", 32)
FLOAT64 = _define("float64", "float", 64)
COMPLEX64 = _define("complex64", "complex", 64)
COMPLEX128 = _define("complex128", "complex", 128)
STRING = _define("string", "string")
RESOURCE = _define("resource", "opaque")
VARIANT = _define("variant", "opaque")


def name_of(dtype: Any) -> str:
    """Of a dtype as a caller gives it: a name, a numpy type, or a framework's dtype."""
    if dtype is str or dtype is bytes or dtype is object:
        return "string"
    if isinstance(dtype, str):
        return str(dtype)
    name = getattr(dtype, "name", None)
    if isinstance(name, str):
        return str(name)
    return str(np.dtype(dtype).name)


def unknown(code: object) -> DType:
    """The dtype of a tensor whose type code is not in any table. Its values cannot be read."""
    return DType(f"unknown({code})", "opaque")


def of_parts(dtype: DType) -> DType:
    """The type of a complex number's real and imaginary parts. Any other type is its own."""
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def integer_range(dtype: DType) -> tuple[int, int]:
    """The lowest and the highest value."""
    count = 1 << int(dtype.bits)
    if dtype.startswith("u"):
        return 0, count - 1
    return -count // 2, count // 2 - 1
