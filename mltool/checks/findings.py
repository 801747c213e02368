"""What a check gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from mltool.checks.catalogue import ADVICE
from mltool.model.graph import Constant
from mltool.support.wording import listed

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    """One fault, or one suspicion. An error is certain; a warning may be harmless."""

    path: str
    rule: str
    severity: Severity
    name: str | None  # Of the node or constant.
    message: str
    _cause: str = field(default="", repr=False, compare=False)  # Findings that share it are shown as one group.
    index: tuple[int, ...] | None = None  # Of the first element at fault.

    @property
    def advice(self) -> str | None:
        """Why it matters, and what to try. A user's own rule has none."""
        if (self.rule, self.severity) == ("bad-scale", "warning"):
            return None  # Its scales could not be read, so nothing is known to be wrong.
        return ADVICE.get(self.rule)


def about_constant(
    constant: Constant, rule: str, severity: Severity, cause: str, index: tuple[int, ...] | None = None
) -> Finding:
    message = cause
    if index:
        message += f", first at {list(index)}"
    if consumers := [f"{node.name} ({node.op})" for node in constant.node.consumers]:
        message += f"; used by {listed(consumers, 2)}"
    return Finding(constant.node.graph.path, rule, severity, constant.name, message, cause, index)
