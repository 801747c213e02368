"""What a file or a schema declares about values, apart from any node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from mltool.arrays.dtypes import DType

Size: TypeAlias = int | str | None  # A number, the name of a free size, or unknown.
PartialShape: TypeAlias = tuple[Size, ...]
Slot: TypeAlias = int | str  # An output's number, or its name where the file refers to it by that.


class Declaration(NamedTuple):
    """A value's name and type. What the file does not record is None."""

    name: str
    dtype: DType | None = None
    shape: PartialShape | None = None
    initial_shape: tuple[int, ...] | None = None  # The sizes that a runtime starts with, where some are free.


class Roles(NamedTuple):
    """What an op's schema calls each position. The lists may be shorter than a node's inputs and outputs."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    are_keywords: bool = False  # The op has no attributes to speak of: its settings are inputs, known by their roles.


@dataclass(frozen=True)
class PipelineStage:
    """One stage of an input pipeline, with what it declares about the items that it gives."""

    name: str
    op: str
    decorates: tuple[str, ...]
    shapes: tuple[tuple[int, ...] | None, ...] | None = None
    dtypes: tuple[str, ...] | None = None
    need_check_feed: tuple[bool, ...] | None = None


def shape_from(sizes: Sequence[int]) -> PartialShape:
    """Most formats write a free size as -1."""
    return tuple(int(size) if size >= 0 else None for size in sizes)


def without_names(shape: PartialShape | None) -> tuple[int | None, ...] | None:
    if shape is None:
        return None
    return tuple(size if isinstance(size, int) else None for size in shape)
