"""Rule files: in TOML, how often each pattern may match."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mltool.checks.findings import Finding
from mltool.checks.vacuous import why_vacuous
from mltool.errors import MltoolError, ModelError, PatternError, RemoteError
from mltool.files import urls
from mltool.files.text import read_text
from mltool.model.model import Model
from mltool.patterns.near_misses import diagnose
from mltool.patterns.parser import Query, compile_pattern
from mltool.patterns.search import find
from mltool.support.wording import counted, did_you_mean, listed

_KEYS = ("name", "pattern", "count", "min", "max")
_LONGEST_QUOTE = 80
_HEADER = r"""\s*\[\[\s*["']?rule["']?\s*\]\]"""


@dataclass(frozen=True)
class Rule:
    """How many matches of a pattern a model must have, and may have."""

    name: str
    query: Query
    fewest: int
    most: int | None

    def findings(self, model: Model, errors: list[ModelError]) -> Iterator[Finding]:
        earlier_errors = len(errors)
        try:
            names = [match.name for match in find(self.query.pattern, model, errors)]
        except RemoteError:
            raise
        except MltoolError as error:
            raise MltoolError(f"{model.path}: the rule {self.name}: {error}") from None
        if self.most is not None and len(names) > self.most:
            message = f"{self._expectation()} but found {len(names):,}: {listed(names)}"
            yield Finding(model.path, self.name, "error", names[0], message)
        elif len(names) < self.fewest and len(errors) == earlier_errors:
            message = f"{self._expectation()} but found {len(names):,}{self._nearest_miss(model)}"
            yield Finding(model.path, self.name, "error", None, message)
        elif self.most is not None:
            for cause in why_vacuous(self.query.pattern, model):
                yield Finding(model.path, "vacuous-rule", "warning", self.name, cause)

    def _expectation(self) -> str:
        if self.most is None:
            return f"expected at least {counted(self.fewest, 'match', 'matches')}"
        start = "" if self.fewest == self.most else f"{self.fewest} to " if self.fewest else "at most "
        return f"expected {start}{counted(self.most, 'match', 'matches')}"

    def _nearest_miss(self, model: Model) -> str:
        diagnosis = diagnose(self.query, model)
        misses = [f"closest is {miss.roots[0].name}: {miss.mismatch.explanation()}" for miss in diagnosis.misses[:1]]
        return "".join(f"; {note[0].lower()}{note[1:]}" for note in (*misses, *diagnosis.hints[:1]))


def read_rules(path: str | os.PathLike[str]) -> list[Rule]:
    return _RuleFile(os.fspath(path)).rules()


class _RuleFile:
    """Reads one file. Each error names its line."""

    def __init__(self, path: str) -> None:
        self._path, self._text = urls.shown(path), read_text(path)

    def rules(self) -> list[Rule]:
        try:
            document = tomllib.loads(self._text)
        except ValueError as error:
            line = self._line_of(error).strip()[:_LONGEST_QUOTE]
            cure = "; write a pattern that has quotes or backslashes in 'single quotes'" if "pattern" in line else ""
            raise MltoolError(f"{self._path}: it is not valid TOML: {error}{line and ': '}{line}{cure}") from None
        except RecursionError:
            raise MltoolError(f"{self._path}: it is nested too deeply") from None
        for key in document.keys() - {"rule"}:
            raise self._error(None, key, f"unknown key {key}; each rule starts with [[rule]]")
        tables = document.get("rule")
        if not isinstance(tables, list) or not tables or not all(isinstance(table, dict) for table in tables):
            raise MltoolError(f"{self._path}: it has no rules; each starts with [[rule]], in double brackets")
        return [self._rule(index, table) for index, table in enumerate(tables)]

    def _line_of(self, error: ValueError) -> str:
        line = re.search(r"at line (\d+)", str(error))
        return "".join(self._text.split("\n")[int(line[1]) - 1 : int(line[1])]) if line else ""

    def _rule(self, index: int, table: dict[str, Any]) -> Rule:
        for key, value in table.items():
            if key not in _KEYS:
                raise self._error(
                    index,
                    key,
                    f"unknown key {key}{did_you_mean(key, _KEYS, 1) or '; the keys are ' + ', '.join(_KEYS)}",
                )
            if key in ("name", "pattern") and not isinstance(value, str):
                raise self._error(index, key, f"{key} must be a string")
            if key in ("count", "min", "max") and (type(value) is not int or value < 0):
                raise self._error(index, key, f"{key} must be a whole number from 0 up, without quotes")
        if "pattern" not in table:
            raise self._error(index, None, "it has no pattern")
        if ("count" in table) == ("min" in table or "max" in table):
            raise self._error(index, None, "give either count, or min and max or one of those")
        fewest, most = table.get("count", table.get("min", 0)), table.get("count", table.get("max"))
        if most is not None and fewest > most:
            raise self._error(index, "min", f"min {fewest} is more than max {most}")
        try:
            return Rule(table.get("name") or table["pattern"], compile_pattern(table["pattern"]), fewest, most)
        except PatternError as error:
            raise PatternError(str(self._error(index, "pattern", error.cause)), error.excerpt) from None

    def _error(self, index: int | None, key: str | None, cause: str) -> MltoolError:
        """tomllib keeps no places, so the line is looked for in the text."""
        lines = self._text.split("\n")
        headers = [number for number, line in enumerate(lines) if re.match(_HEADER, line)]
        start = headers[index] if index is not None and index < len(headers) else 0
        spelt = re.compile(rf"""(^|[{{,])[\s\[]*["']?{re.escape(key or "")}["']?\s*[=.\]]""")
        line = next((number for number in range(start, len(lines)) if key and spelt.search(lines[number])), start)
        return MltoolError(f"{self._path}: line {line + 1}{'' if index is None else f', rule {index + 1}'}: {cause}")
