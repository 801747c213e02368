"""Results as JSON, which has no words for NaN, complex numbers or bytes."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping

from mltool.support.wording import decode

_encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode


def json_line(row: Mapping[str, object]) -> str:
    try:
        text = _encode(row)
        if "\\ud" not in text:  # That may be a lone surrogate.
            return text + "\n"
    except (TypeError, ValueError):
        pass  # It has one of the values that need another spelling.
    return _encode(_representable(row)) + "\n"


def _representable(value: object) -> object:
    if isinstance(value, str):
        if value.isascii():
            return value
        return value.encode("utf-8", "backslashreplace").decode()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, list | tuple):
        return [_representable(item) for item in value]
    if isinstance(value, dict):
        return {key: _representable(item) for key, item in value.items()}
    if isinstance(value, complex):
        return _representable([value.real, value.imag])
    if isinstance(value, bytes):
        return decode(value)
    return value
