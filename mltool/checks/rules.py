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
        most = counted(self.most, "match", "matches")
        if self.fewest == self.most:
            return f"expected {most}"
        if self.fewest == 0:
            return f"expected at most {most}"
        return f"expected {self.fewest} to {most}"

    def _nearest_miss(self, model: Model) -> str:
        diagnosis = diagnose(self.query, model)
        misses = [f"closest is {miss.roots[0].name}: {miss.mismatch.explanation()}" for miss in diagnosis.misses[:1]]
        return "".join(f"; {note[0].lower()}{note[1:]}" for note in (*misses, *diagnosis.hints[:1]))


def read_rules(path: str | os.PathLike[str]) -> list[Rule]:
    return _RuleFile(os.fspath(path)).rules()


class _RuleFile:
    """Reads one file. Each error names its line."""

    def __init__(self, path: str) -> None:
        self._path = urls.shown(path)
        self._text = read_text(path)

    def rules(self) -> list[Rule]:
        try:
            document = tomllib.loads(self._text)
        except ValueError as error:
            raise MltoolError(f"{self._path}: it is not valid TOML: {error}{self._quote_for(error)}") from None
        except RecursionError:
            raise MltoolError(f"{self._path}: it is nested too deeply") from None
        for key in document.keys() - {"rule"}:
            raise self._error(None, key, f"unknown key {key}; each rule starts with [[rule]]")
        tables = document.get("rule")
        if not isinstance(tables, list) or not tables or not all(isinstance(table, dict) for table in tables):
            raise MltoolError(f"{self._path}: it has no rules; each starts with [[rule]], in double brackets")
        return [self._rule(index, table) for index, table in enumerate(tables)]

    def _quote_for(self, error: ValueError) -> str:
        """The end of the message for a TOML error: the line at fault, and advice if that has a pattern."""
        place = re.search(r"at line (\d+)", str(error))
        if place is None:
            return ""
        number = int(place[1])
        line = "".join(self._text.split("\n")[number - 1 : number]).strip()[:_LONGEST_QUOTE]
        if not line:
            return ""
        if "pattern" in line:
            return f": {line}; write a pattern that has quotes or backslashes in 'single quotes'"
        return f": {line}"

    def _rule(self, index: int, table: dict[str, Any]) -> Rule:
        for key, value in table.items():
            if key not in _KEYS:
                hint = did_you_mean(key, _KEYS, 1) or f"; the keys are {', '.join(_KEYS)}"
                raise self._error(index, key, f"unknown key {key}{hint}")
            if key in ("name", "pattern") and not isinstance(value, str):
                raise self._error(index, key, f"{key} must be a string")
            if key in ("count", "min", "max") and (type(value) is not int or value < 0):
                raise self._error(index, key, f"{key} must be a whole number from 0 up, without quotes")
        if "pattern" not in table:
            raise self._error(index, None, "it has no pattern")
        has_count = "count" in table
        has_bounds = "min" in table or "max" in table
        if has_count == has_bounds:
            raise self._error(index, None, "give either count, or min and max or one of those")
        fewest = table.get("count", table.get("min", 0))
        most = table.get("count", table.get("max"))
        if most is not None and fewest > most:
            raise self._error(index, "min", f"min {fewest} is more than max {most}")
        try:
            return Rule(table.get("name") or table["pattern"], compile_pattern(table["pattern"]), fewest, most)
        except PatternError as error:
            raise PatternError(str(self._error(index, "pattern", error.cause)), error.excerpt) from None

    def _error(self, index: int | None, key: str | None, cause: str) -> MltoolError:
        place = f"line {self._line_index(index, key) + 1}"
        if index is not None:
            place += f", rule {index + 1}"
        return MltoolError(f"{self._path}: {place}: {cause}")

    def _line_index(self, index: int | None, key: str | None) -> int:
        """That of the key, or else of the rule's header. tomllib keeps no places, so it is looked for in the text."""
        lines = self._text.split("\n")
        headers = [number for number, line in enumerate(lines) if re.match(_HEADER, line)]
        start = 0
        if index is not None and index < len(headers):
            start = headers[index]
        if key:
            # It may be quoted or dotted, and stand in a header or an inline table.
            spelt = re.compile(rf"""(^|[{{,])[\s\[]*["']?{re.escape(key)}["']?\s*[=.\]]""")
            for number in range(start, len(lines)):
                if spelt.search(lines[number]):
                    return number
        return start
