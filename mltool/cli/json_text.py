"""Results as JSON, which has no words for NaN, complex numbers or bytes."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping

from mltool.wording import decode


def json_line(row: Mapping[str, object]) -> str:
    return json.dumps(_representable(row), allow_nan=False) + "\n"


def _representable(value: object) -> object:
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-8", "backslashreplace").decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return [_representable(item) for item in value]
    if isinstance(value, dict):
        return {key: _representable(item) for key, item in value.items()}
    if isinstance(value, complex):
        return _representable([value.real, value.imag])
    return decode(value) if isinstance(value, bytes) else value
