"""What a pickle becomes here: numbers, strings, lists and tuples as themselves, and all else as a description."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from mltool.files.sources import Source
from mltool.support.wording import decode

# Protocol 2 spells these modules as Python 2 did, and numpy 2 renamed its core.
_SPELLINGS = {
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "numpy.core.multiarray": "numpy._core.multiarray",
    "numpy.core.numeric": "numpy._core.numeric",
}


@dataclass(frozen=True, slots=True)
class Name:
    """A class or a function that Python would import."""

    text: str

    @classmethod
    def of(cls, module: str, attribute: str) -> Name:
        return cls(f"{_SPELLINGS.get(module, module)}.{attribute}")


@dataclass(eq=False, slots=True, repr=False)
class Call:
    """An object that Python would make by calling `callee`, with all that the pickle then puts into it."""

    callee: Any
    arguments: tuple[Any, ...] = ()
    state: Any = None
    items: list[Any] = field(default_factory=list)
    # Keys are never hashed, since hashing a deeply nested tuple overflows the interpreter's stack.
    entries: list[tuple[Any, Any]] = field(default_factory=list)

    @property
    def name(self) -> str:
        if isinstance(self.callee, Name):
            return self.callee.text
        return "the result of another call"


@dataclass(frozen=True, eq=False, slots=True)
class StoredBytes:
    """A byte string, which stays in the file."""

    source: Source


@dataclass(frozen=True, eq=False, slots=True)
class StoredText:
    """A long string, which stays in the file as UTF-8. At protocol 2, an array's bytes are such a string."""

    source: Source

    def read(self) -> str:
        return decode(self.source.read(0, self.source.size))


DICT = Name("builtins.dict")
SET = Name("builtins.set")

_MAPPINGS = {"builtins.dict", "collections.OrderedDict", "collections.defaultdict"}
_MOST_INTEGERS = 1024


def is_mapping(value: object) -> bool:
    return isinstance(value, Call) and value.name in _MAPPINGS


def fields_of(value: object) -> dict[str, Any]:
    """The entries of a dict whose keys are strings. Anything else has none."""
    if not isinstance(value, Call):
        return {}
    return {key: item for key, item in value.entries if isinstance(key, str)}


def integers(value: object) -> tuple[int, ...] | None:
    """A shape or strides, which may be a torch.Size."""
    if isinstance(value, Call) and value.name == "torch.Size" and len(value.arguments) == 1:
        value = value.arguments[0]
    if isinstance(value, tuple | list) and len(value) <= _MOST_INTEGERS and all(type(item) is int for item in value):
        return tuple(value)
    return None
