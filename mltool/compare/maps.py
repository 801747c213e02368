"""Map files: in TOML, the user's own claims. They come before all others, and are final."""

from __future__ import annotations

import string
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mltool import limits
from mltool.compare.claims import Form
from mltool.compare.planner import Planner
from mltool.errors import MltoolError, PatternError
from mltool.files import urls
from mltool.files.text import read_text
from mltool.formulas.expr import Expr, FormulaError
from mltool.formulas.language import Formula
from mltool.support.regex import gap_matcher
from mltool.support.wording import did_you_mean, printable
from mltool.weights.inventory import Inventory, Weight

_KEYS = ("actual", "expected")
_EXAMPLE = """[[map]], then actual = "name" and expected = '"name".T'"""
_BRACES = "write {word} for text that varies, and {{ or }} for a brace itself"


def _pieces(template: str) -> list[tuple[str, str | None]]:
    """The literal texts, each with the word in braces after it: `h.{n}.w` gives ("h.", "n") and (".w", None)."""
    try:
        parsed = list(string.Formatter().parse(template))
    except ValueError:
        raise FormulaError(f"a brace has no partner; {_BRACES}") from None
    if any(word is not None and (not word.isidentifier() or style or how) for _, word, style, how in parsed):
        raise FormulaError(f"braces must hold one word; {_BRACES}")
    return [(text, word) for text, word, _, _ in parsed]


def _filled(template: str, words: Mapping[str, str]) -> str:
    filled = ""
    for text, word in _pieces(template):
        filled += text
        if word:
            filled += words[word]
    return filled


@dataclass(frozen=True)
class _Entry:
    """`actual` is a name that may have words in braces, which the names in `expected` share."""

    place: str  # For errors.
    actual: str
    expected: Formula

    def targets(self, actual: Inventory) -> Iterator[tuple[Weight, dict[str, str]]]:
        """The tensors that `actual` names, each with what its words in braces stand for."""
        pieces = _pieces(self.actual)
        words = [word for _, word in pieces if word]
        if not words:
            constants = actual.model.constants_named(_filled(self.actual, {}))
            yield from ((actual.weight_of[constant], {}) for constant in constants)
            return
        texts = [""]
        for text, word in pieces:
            texts[-1] += text
            if word:
                texts.append("")
        match = gap_matcher(texts)
        for weight in actual.weights:
            for found in filter(None, map(match, weight.own_names)):
                bound = dict(zip(words, found, strict=True))
                if [bound[word] for word in words] == list(found):  # A repeated word has one value.
                    yield weight, bound
                    break

    def has_its_sources(self, expected: Inventory, words: Mapping[str, str]) -> bool:
        return all(expected.model.constants_named(_filled(name, words)) for name, _ in self.expected.names())

    def form(self, expected: Inventory, words: Mapping[str, str]) -> Form:
        def find(template: str) -> Expr:
            name = _filled(template, words)
            if weight := expected.named(name):
                return weight.stored
            if expected.model.constants_named(name):
                raise FormulaError(f"several constants of EXPECTED are named {name}")
            known = (each for weight in expected.weights for each in weight.own_names)
            raise FormulaError(f"EXPECTED has no constant named {name}{did_you_mean(name, known, 1)}")

        expr = self.expected.build(find)
        weights = expected.weights_in(expr)
        lead = max(weights, key=lambda weight: weight.elements)
        return Form(expr, lead, tuple(weight for weight in weights if weight is not lead), "as the map says")


@dataclass(frozen=True)
class Map:
    """Its entries are known to be well formed, but have not met the models yet."""

    entries: list[_Entry]

    def place(self, planner: Planner) -> None:
        plan = planner.plan
        for entry in self.entries:
            targets = list(entry.targets(plan.actual))
            if not targets:
                known = (name for weight in plan.actual.weights for name in weight.own_names)
                hint = did_you_mean(entry.actual, known, 1) or "; `actual` names a tensor of the second model"
                raise MltoolError(f"{entry.place}: no constant of ACTUAL fits {entry.actual}{hint}")
            # A tensor that is stored once for several weights may be named once for each.
            free = [(target, words) for target, words in targets if not words or not plan.claims_on(target)]
            if not free:
                raise MltoolError(f"{entry.place}: an earlier entry has claimed all that fits {entry.actual}")
            complete = [(target, words) for target, words in free if entry.has_its_sources(plan.expected, words)]
            # If none has its sources in EXPECTED, building the first raises the error that says which name is wrong.
            for target, words in complete or free:
                try:
                    planner.accept(entry.form(plan.expected, words), target, "map")
                except PatternError as error:
                    raise PatternError(f"{entry.place}, for {target.name}: {error.cause}", error.excerpt) from None


def read_map(path: str) -> Map:
    text = read_text(path, limits.MAP_FILE_BYTES)
    path = urls.shown(path)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _toml_error(path, text, error) from None
    except (RecursionError, ValueError):
        raise MltoolError(f"{path}: it has a value that is too long, or nested too deeply") from None
    entries = document.pop("map", None)
    if document:
        raise MltoolError(f"{path}: {next(iter(document))} has no meaning here; each entry is {_EXAMPLE}")
    if not entries or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise MltoolError(f"{path}: it has no entry; each is {_EXAMPLE}")
    return Map([_entry(f"{path}: entry {number}", entry) for number, entry in enumerate(entries, 1)])


def _toml_error(path: str, text: str, error: tomllib.TOMLDecodeError) -> MltoolError:
    """tomllib gives the place only in its message."""
    cause, _, place = str(error).rpartition(" (at line ")
    if not cause:
        return MltoolError(f"{path}: it is not TOML: {error}")
    row, column = (int(number) for number in place.removesuffix(")").split(", column "))
    line = text.split("\n")[row - 1]
    start = max(0, column - 40)
    before = printable(line[start : column - 1])
    cure = _cure(line, line[column - 1 : column])
    excerpt = before + printable(line[column - 1 : column + 30]), " " * len(before) + "^"
    return PatternError(f"{path}: line {row} is not TOML: {cause[0].lower()}{cause[1:]}{cure}", excerpt)


def _cure(line: str, culprit: str) -> str:
    if not culprit.isascii() and culprit.isspace():
        return "; this is no ordinary space, so type it again"
    if any(quote in line for quote in "\u2018\u2019\u201c\u201d"):
        return "; these are typographic quotes, so use straight ones"
    if "expected" in line:
        return "; put a formula in single quotes, and the names in it in double ones"
    return ""


def _entry(place: str, table: dict[str, Any]) -> _Entry:
    for key in table:
        if key not in _KEYS:
            raise MltoolError(
                f"{place}: {key} is no key{did_you_mean(key, _KEYS, 1) or '; these are actual and expected'}"
            )
    for key in _KEYS:
        if not isinstance(table.get(key), str) or not table[key].strip():
            raise MltoolError(f"{place}: it needs {key} as a string; each entry is {_EXAMPLE}")
    try:
        words = {word for _, word in _pieces(table["actual"])}
        if len(table["actual"]) > limits.MAP_NAME_CHARACTERS:
            raise FormulaError(f"it is past the limit of {limits.MAP_NAME_CHARACTERS:,} characters")
    except FormulaError as error:
        raise MltoolError(f"{place}: in actual, {error}") from None
    try:
        formula = Formula(table["expected"])
        _require_bound(formula, words)
    except PatternError as error:
        raise PatternError(f"{place}: {error.cause}", error.excerpt) from None
    return _Entry(place, table["actual"], formula)


def _require_bound(formula: Formula, words: set[str | None]) -> None:
    names = list(formula.names())
    if not names:
        formula.build(lambda _: NotImplemented)  # It raises a better error if a name lacks its quotes.
        raise PatternError("the formula names no tensor of EXPECTED")
    for name, node in names:
        try:
            unbound = [word for _, word in _pieces(name) if word and word not in words]
        except FormulaError as error:
            raise formula.error(str(error), node) from None
        if unbound:
            raise formula.error(f"{{{unbound[0]}}} is not in actual, so nothing says what it stands for", node)
