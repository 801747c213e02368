"""The values of node attributes: plain Python values, tuples of them, and the few types here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from mltool.arrays.tensor import Tensor


class Float32(float):
    """A number that the file holds as a float32. Literals are rounded to that before they are compared with it."""


class Symbol(str):
    """An enum value or a type, which also answers to the format's own spellings of it."""

    spellings: tuple[str | int, ...]

    def __new__(cls, name: str, *spellings: str | int) -> Symbol:
        self = super().__new__(cls, name)
        self.spellings = (name, *spellings)
        return self


class TypeCode(Symbol):
    """A type that the file holds in a plain integer attribute. Its last spelling is that number."""


@dataclass(frozen=True)
class Unrecorded:
    """An attribute that is there, but whose value the file does not give or mltool does not decode."""

    description: str
    digest: str | None = None  # Of the bytes that were not decoded, so that two such values can be compared.

    def __str__(self) -> str:
        if self.digest:
            return f"<{self.description}, {self.digest}>"
        return f"<{self.description}>"


def undecoded(blocks: Iterable[bytes], description: str = "a value that mltool does not decode") -> Unrecorded:
    import hashlib

    total = hashlib.sha256()
    for block in blocks:
        total.update(block)
    return Unrecorded(description, total.hexdigest()[:16])


Attribute: TypeAlias = "bool | int | float | complex | str | Tensor | Unrecorded | tuple[Attribute, ...] | None"
