"""The tables that the scripts in protos/ generate from the frameworks' schemas."""

from __future__ import annotations

import os
from functools import cache
from typing import Any


@cache
def table(name: str) -> Any:
    """`name` is the table's path under this package."""
    import json

    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return json.load(file)
