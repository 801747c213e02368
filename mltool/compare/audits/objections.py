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
    """What the audits have found so far. A claim keeps only its first fault and its first doubt."""

    faults: dict[Claim, Fault] = field(default_factory=dict)
    doubts: dict[Claim, str] = field(default_factory=dict)
    settled: set[Claim] = field(default_factory=set)  # Names show that it could not be in another's place.
    in_their_modules: set[Claim] = field(default_factory=set)  # Names show the module, but not the place within it.
    settled_by_name: frozenset[Claim] = frozenset()  # Settled by their own consumers' names, not by a neighbour.

    def fault(self, claim: Claim, cause: str, reason: str) -> None:
        self.faults.setdefault(claim, Fault(cause, reason))

    def doubt(self, claim: Claim, text: str) -> None:
        self.doubts.setdefault(claim, text)
