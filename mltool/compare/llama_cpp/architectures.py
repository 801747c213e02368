"""The rows of converter.toml."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

from mltool.errors import PatternError
from mltool.formulas.expr import Expr, FormulaError
from mltool.formulas.language import Formula

OWN = "w"  # In a formula the weight itself, and as a key the tensor that the gguf package names.


@dataclass(frozen=True, eq=False)
class Row:
    """What becomes of the weights whose names fit one of the globs in `source`."""

    source: str
    gives: Mapping[str, str]  # The formula for each GGUF tensor that is made of the weight.
    back: str  # The formula that makes the weight of those tensors again.
    note: str = ""
    doubt: str | None = None

    def fits(self, name: str) -> bool:
        return any(fnmatchcase(name, glob) for glob in self.source.split())


RENAMED = Row("*", {OWN: f'"{OWN}"'}, f'"{OWN}"')


class Architecture(NamedTuple):
    """The model types of config.json that become it, and what is done to their weights."""

    model_types: Sequence[str]
    rows: Sequence[Row]


@cache
def _table() -> dict[str, Any]:
    # Not by importlib.resources, whose import takes a tenth of a short run.
    with open(os.path.join(os.path.dirname(__file__), "converter.toml"), "rb") as file:
        return tomllib.load(file)


def rows_of(steps: str) -> list[Row]:
    return [*(Row(**row) for step in steps.split() for row in _table()["steps"][step]), RENAMED]


def architecture_named(name: str) -> Architecture | None:
    found = _table()["architectures"].get(name)
    if not found:
        return None
    return Architecture(found["types"].split(), rows_of(found.get("steps", "")))


def worked_out(formula: str, operands: Mapping[str, Expr]) -> Expr:
    try:
        return Formula(formula).build(operands.__getitem__)
    except PatternError as error:
        raise FormulaError(error.cause) from None
