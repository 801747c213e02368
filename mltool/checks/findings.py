"""What a check gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    path: str
    rule: str
    severity: Severity
    name: str | None  # Of the node or constant.
    message: str
    _cause: str = field(default="", repr=False, compare=False)  # Findings that share it are shown as one group.
