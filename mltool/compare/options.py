"""What a user asks of diff-const."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias, get_args

from mltool.compare.elements.tolerance import Tolerance
from mltool.errors import OptionError

Pairing: TypeAlias = Literal["auto", "name"]
Order: TypeAlias = Literal["error", "name", "stored"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each is a flag of the command, and an argument of `mltool.diff`."""

    names: Sequence[str] = ()
    exclude: Sequence[str] = ()
    regex: bool = False
    tolerance: Tolerance = field(default_factory=Tolerance)
    allow_converted: bool = False
    strict: bool = False
    common: bool = False
    pair: Pairing = "auto"
    map: str | None = None
    sort: Order = "error"
    lora: str | None = None

    @classmethod
    def of(
        cls,
        names: str | Sequence[str] = (),
        *,
        exclude: str | Sequence[str] = (),
        map: str | os.PathLike[str] | None = None,
        lora: str | os.PathLike[str] | None = None,
        **others: Any,
    ) -> Options:
        """From arguments as `mltool.diff` takes them."""
        numbers = {each.name: others.pop(each.name) for each in fields(Tolerance) if each.name in others}
        others |= {name: os.fspath(path) for name, path in (("map", map), ("lora", lora)) if path is not None}
        return cls(names=_listed(names), exclude=_listed(exclude), tolerance=Tolerance(**numbers), **others)

    def __post_init__(self) -> None:
        for name, given, known in (("pair", self.pair, get_args(Pairing)), ("sort", self.sort, get_args(Order))):
            if given not in known:
                raise OptionError(f"{name} must be {', '.join(known[:-1])} or {known[-1]}, not {given!r}")

    @property
    def audits(self) -> bool:
        """Whether it matters which op reads a tensor. Without one of these flags, only names and values do."""
        return self.allow_converted or self.strict

    @property
    def asks_only_for_values(self) -> bool:
        """Whether all constants are to be compared as they are stored, with no selection, map, adapter or audit."""
        return not (self.audits or self.map or self.lora or self.names or self.exclude)


def _listed(names: str | Sequence[str]) -> list[str]:
    if isinstance(names, str):
        return [names]
    return list(names)
