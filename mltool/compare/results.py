"""What a diff gives: plain data that holds no file open."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Status: TypeAlias = Literal["different", "missing", "extra", "converted", "close", "equal"]
STATUSES: tuple[Status, ...] = ("different", "missing", "extra", "converted", "close", "equal")  # Worst first.
# The doubts that are also counted in a warning.
PLACED_BY_VALUE = "placed by value alone"
ORIENTED_BY_VALUE = "oriented by value alone"


@dataclass(frozen=True)
class FirstMismatch:
    """`index` has coordinates in the expected tensor."""

    index: tuple[int, ...]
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
    formula: str | None = None
    doubt: str | None = None
    cause: str | None = None
    alias: str | None = None  # The expected tensor's familiar name, where its stored one is another.


@dataclass(frozen=True)
class Diff:
    """The pairs are in the order that was asked for: worst first, unless another was."""

    pairs: Sequence[Pair]
    warnings: Sequence[str]
    op_changes: Mapping[str, tuple[int, int]]

    @property
    def ok(self) -> bool:
        return all(pair.ok for pair in self.pairs)

    def __bool__(self) -> bool:
        raise TypeError("a diff is neither true nor false; test its .ok")
