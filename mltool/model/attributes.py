"""The values of node attributes: plain Python values, tuples of them, and the few types here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from mltool.model.tensor import Tensor


class Float32(float):
    """A number that the file holds as a float32. Literals are rounded to that before they are compared with it."""


class Symbol(str):
    """An enum value or a type, which also answers to the format's own spellings of it."""

    spellings: tuple[str | int, ...]

    def __new__(cls, name: str, *spellings: str | int) -> Symbol:
        self = super().__new__(cls, name)
        self.spellings = (name, *spellings)
        return self


@dataclass(frozen=True)
class Unrecorded:
    """An attribute that is there, but whose value the file does not give or mltool does not decode."""

    description: str


Attribute: TypeAlias = "bool | int | float | complex | str | Tensor | Unrecorded | tuple[Attribute, ...] | None"
