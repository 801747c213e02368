"""What a diff gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from mltool.compare.comparison import Comparison
from mltool.errors import MltoolError
from mltool.model.graph import Constant

Status: TypeAlias = Literal["different", "missing", "extra", "converted", "close", "equal"]
STATUSES: tuple[Status, ...] = ("different", "missing", "extra", "converted", "close", "equal")  # Worst first.


@dataclass(frozen=True)
class FirstMismatch:
    index: tuple[int, ...]  # Coordinates in the expected tensor.
    expected: Any
    actual: Any


@dataclass(frozen=True, slots=True)
class Pair:
    """Two constants that belong together, or one that has no partner."""

    expected: str | None
    actual: str | None
    status: Status
    ok: bool
    elements: int
    reason: str | None = None
    transforms: tuple[str, ...] = ()
    paired_by: str | None = None
    mismatches: int | None = None
    first: FirstMismatch | None = None
    max_abs: float | None = None
    rel_l2: float | None = None
    cosine: float | None = None
    # For reports.
    _tensors: tuple[Constant | None, Constant | None] = field(default=(None, None), repr=False, compare=False)
    _comparison: Comparison | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Diff:
    """The pairs are in order, worst first."""

    pairs: Sequence[Pair]
    warnings: Sequence[str]
    op_changes: Mapping[str, tuple[int, int]]
    _errors: Sequence[MltoolError] = field(default=(), repr=False)

    @property
    def ok(self) -> bool:
        return not self._errors and all(pair.ok for pair in self.pairs)

    def __bool__(self) -> bool:
        raise TypeError("a diff is neither true nor false; test its .ok")
