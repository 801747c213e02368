"""What a diff of two models gives: plain data that holds no file open."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from mltool.compare.results import Pair

Kind: TypeAlias = Literal["metadata", "signature", "wire", "attribute", "quantization", "constant", "nodes"]


@dataclass(frozen=True)
class Change:
    """One difference. `expected` and `actual` name what it concerns; `before` and `after` are its values."""

    kind: Kind
    expected: tuple[str, ...]
    actual: tuple[str, ...]
    key: str | int | None
    before: Any
    after: Any
    label: str  # Its kind, key and ops, without names. Changes with one label have one group.
    group: int = 0
    index: int | None = None  # Of the first element of a metadata array that differs.
    pair: Pair | None = None  # Of a constant.


@dataclass(frozen=True)
class ModelDiff:
    """The likeliest mistakes come first. `notes` tell of differences that do not count."""

    changes: Sequence[Change]
    notes: Sequence[str]
    warnings: Sequence[str]

    @property
    def ok(self) -> bool:
        return not self.changes

    def __bool__(self) -> bool:
        raise TypeError("a diff is neither true nor false; test its .ok")
