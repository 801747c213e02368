"""Values as text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from mltool import limits
from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.arrays.dtypes import DType
from mltool.support.lazy import Array, np
from mltool.support.wording import printable

DEFAULT_MAX_VALUES = 30

_WRITTEN_IN_FULL = 1e16  # From here on Python writes an exponent.
# Bytes that are not UTF-8, as "surrogateescape" decodes them.
_BYTE_ESCAPES = {0xDC00 + byte: f"\\x{byte:02x}" for byte in range(128, 256)}
_ESCAPES = {ord("\\"): "\\\\", ord('"'): '\\"', **_BYTE_ESCAPES}


def python_values(values: Array, dtype: DType) -> list[Any]:
    """Each element as the bool, int, float, complex or bytes that equals it."""
    if not len(values):
        return []
    with np.errstate(invalid="ignore"):
        items: list[Any] = values.astype(dtype.widened).tolist()
    return items


def quoted(text: bytes | str) -> str:
    if isinstance(text, bytes):
        text = text.decode("utf-8", "surrogateescape")
    return '"' + printable(text.translate(_ESCAPES)) + '"'


def float_text(value: float, dtype: DType) -> str:
    """The fewest digits that give `value` back in `dtype`, unless those would read as another number."""
    if dtype is dtypes.FLOAT64 or not math.isfinite(value):
        return repr(value)
    if dtype.kind == "float" and dtype.bits <= 8:
        return float_text(value, dtypes.FLOAT32)  # Its steps are so wide that "300" would give 288 back.
    if dtype.kind == "float" and dtype.bits == 16 and value % 1 == 0 and abs(value) < _WRITTEN_IN_FULL:
        return repr(float(value))  # Zeros in place of its last digits would save nothing.
    if not dtype.from_ml_dtypes:
        return repr(float(np.format_float_scientific(dtype.numpy.type(value), unique=True)))
    # bfloat16 is left. A little more than the largest number still rounds to it, but is out of the type's range.
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return repr(next(text for text in candidates if abs(text) <= dtype.float_info.max and _in_bfloat16(text) == value))


def _in_bfloat16(number: float) -> float:
    info = dtypes.BFLOAT16.float_info
    step = max(math.ldexp(info.eps, math.frexp(number)[1] - 1), info.smallest_subnormal)
    return round(number / step) * step


def value_text(value: object, dtype: DType) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        if not dtype.is_inexact:
            dtype = dtypes.FLOAT64
        return float_text(value, dtype)
    if isinstance(value, complex):
        return _complex_text(value, dtype)
    if isinstance(value, bytes | str):
        return quoted(value)
    return str(value)


def _complex_text(value: complex, dtype: DType) -> str:
    part = dtypes.FLOAT32 if dtype is dtypes.COMPLEX64 else dtypes.FLOAT64
    imaginary = float_text(value.imag, part)
    if not imaginary.startswith("-"):
        imaginary = f"+{imaginary}"
    return f"{float_text(value.real, part)}{imaginary}j"


def _texts(values: Sequence[Any], dtype: DType) -> list[str]:
    if values and dtype is dtypes.FLOAT32:  # By far the most common, and here spared the questions about each value.
        return _float32_texts(np.array(values, np.float32))
    return [value_text(value, dtype) for value in values]


def _float32_texts(values: Array) -> list[str]:
    if np.get_printoptions()["legacy"]:  # The program that called us asked numpy for fewer digits.
        return [float_text(value, dtypes.FLOAT32) for value in values.tolist()]
    # numpy and Python disagree on where an exponent begins.
    return [repr(float(text)) if "e" in text else text for text in map(str, values)]


def debug_string(first_values: Sequence[Any] | None, dtype: DType, shape: Shape) -> str:
    """A tensor's first `python_values` in nested brackets. `...` appears once, exactly when some are left out."""
    if first_values is None:
        return f"<{dtype}>"
    if 0 in shape:
        return "[]"
    texts = _texts(first_values, dtype)
    if not shape and not texts:
        return "..."
    if not shape:
        return texts[0]
    if min(shape) < 0 or len(shape) > limits.RANK:
        return "[...]"
    if len(texts) > DEFAULT_MAX_VALUES:
        return _nested(texts, shape, 0)
    return _template(shape, len(texts)) % tuple(texts)


@lru_cache(maxsize=256)  # A model has many tensors of few shapes.
def _template(shape: Shape, count: int) -> str:
    return _nested(["%s"] * count, shape, 0)


def _nested(texts: list[str], shape: Shape, start: int) -> str:
    """The part of `shape` that begins at the element `start`."""
    stride = math.prod(shape[1:])
    stop = start + shape[0] * stride
    if len(shape) == 1:
        parts = texts[start:stop]
    else:
        parts = [_nested(texts, shape[1:], at) for at in range(start, min(stop, len(texts)), stride)]
    # Only one list is cut between two of its items; the others that are left open are cut inside one.
    if len(texts) < stop and (len(texts) - start) % stride == 0:
        parts.append("...")
    return f"[{', '.join(parts)}]"
