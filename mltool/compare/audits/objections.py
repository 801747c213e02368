"""What the audits have against claims whose values may well agree."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from mltool.compare.claims import Claim


class Fault(NamedTuple):
    """`cause` is a word for scripts, and `reason` a clause for people."""

    cause: str | None
    reason: str


@dataclass
class Findings:
    """Of several about one claim, the first counts."""

    faults: dict[Claim, Fault] = field(default_factory=dict)
    doubts: dict[Claim, str] = field(default_factory=dict)
    settled: set[Claim] = field(default_factory=set)  # Names show that it could not be in another's place.
    in_their_modules: set[Claim] = field(default_factory=set)  # They could only be in that of one in the same module.
    settled_by_name: frozenset[Claim] = frozenset()  # Those of them whose own consumers' names do.

    def fault(self, claim: Claim, cause: str, reason: str) -> None:
        self.faults.setdefault(claim, Fault(cause, reason))

    def doubt(self, claim: Claim, text: str) -> None:
        self.doubts.setdefault(claim, text)
