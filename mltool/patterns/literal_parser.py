"""The parts of a pattern that are values: literals, and comparisons of a field with them."""

from __future__ import annotations

import ast
import itertools
import math
from typing import Any, NamedTuple

from mltool import limits
from mltool.errors import OptionError
from mltool.patterns.fields import CONSTANT_FIELDS, NODE_FIELDS, Field, attribute_test
from mltool.patterns.literals import Anything, Exactly, ListOf, Near, OneOf, Ordered, Regex, Wanted
from mltool.patterns.logic import Both, Pattern
from mltool.patterns.syntax import PatternText

_NUMBERS = {"inf": math.inf, "nan": math.nan}
_SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_MIRRORED = str.maketrans("<>", "><")
_LARGEST_INTEGER = 10**308  # A larger one may not fit a float, and counts as infinity.


class _FieldName(NamedTuple):
    """The side of a comparison that is no literal."""

    name: str
    forced: bool  # It is written `attr.name`, and so is the attribute even if there is a field of that name.


def operands(node: ast.expr, operator: type[ast.operator]) -> list[ast.expr]:
    """The terms of `a | b | c`, found without recursion, since an allow-list may be long."""
    terms = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, operator):
        terms.append(node.right)
        node = node.left
    return [node, *reversed(terms)]


def called(node: ast.expr) -> str | None:
    """The `f` of `f(...)`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id
    return None


def number_in(node: ast.expr) -> Any:
    """The number that `node` spells, or None."""
    match node:
        case ast.Constant(value=int() as whole) if whole >= _LARGEST_INTEGER:
            return math.inf
        case ast.Constant(value=int() | float() | complex() as value):
            return value
        case ast.Name(id=name):
            return _NUMBERS.get(name)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=ast.Constant() | ast.Name() as operand):
            size = number_in(operand)
            if size is not None and isinstance(sign, ast.USub):
                return -size
            return size
    return None


class LiteralParser:
    """Reads the values and comparisons of one pattern's text. Each error points to the part at fault."""

    def __init__(self, source: PatternText) -> None:
        self.source = source

    def value(self, node: ast.expr, depth: int = 0) -> Wanted:
        if depth > limits.PATTERN_NESTING:
            raise self.source.too_deep(node)
        if (number := number_in(node)) is not None:
            return Exactly(number)
        match node:
            case ast.Constant(value=str() | None as text):
                return Exactly(text)
            case ast.Name(id="_"):
                return Anything()
            case ast.Name(id="true" | "false" as word):
                raise self.source.error(f'write {word.title()}, or "{word}" for the string', node)
            case ast.Name() | ast.Attribute() | ast.BinOp(op=ast.Div()):
                bare = self.source.text_of(node)
                raise self.source.error(
                    f'a string needs quotes: "{bare}"; in a shell, put the whole pattern in single quotes', node
                )
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return ListOf([self._list_item(item, depth + 1) for item in items])
            case ast.BinOp(op=ast.BitOr()):
                return OneOf([self.value(term, depth + 1) for term in operands(node, ast.BitOr)])
            case ast.Call() if called(node) == "re":
                return self.regex(node)
            case ast.Call(args=[argument], keywords=[]) if called(node) == "near":
                return Near(self._real_number(argument, "near takes one number"))
        raise self.source.error("expected a value: a number, a string, a list, _, re(...) or near(...)", node)

    def _list_item(self, node: ast.expr, depth: int) -> Wanted | None:
        if is_ellipsis(node):
            return None
        return self.value(node, depth)

    def regex(self, node: ast.Call) -> Regex:
        expression = None
        if len(node.args) == 1 and not node.keywords:
            expression = self.source.raw_string(node.args[0])
        if expression is None:
            raise self.source.error('re takes one quoted string, as in re("block1/.*")', node)
        try:
            return Regex(expression)
        except OptionError as error:
            raise self.source.error(str(error), node.args[0]) from None

    def _real_number(self, node: ast.expr, otherwise: str) -> float:
        number = number_in(node)
        if not isinstance(number, int | float):
            raise self.source.error(otherwise, node)
        return number

    def comparison(self, node: ast.Compare, *, in_const: bool) -> Pattern:
        terms = [node.left, *node.comparators]
        for term in terms:
            if _joins_comparisons(term, len(terms)):
                raise self.source.error("& and | bind tighter than a comparison; use commas: (a > 1, b < 0)", term)
        named = [term for term in terms if _field_in(term)]
        # `nan` and `inf` are numbers beside another name, and otherwise fields.
        fields = [term for term in named if number_in(term) is None] or named
        if not fields or len(terms) > 3 or (len(terms) == 3 and fields[0] is not terms[1]):
            raise self.source.error("compare one field with literals, as in group > 1 or 2 <= ndim <= 3", node)
        field = _field_in(fields[0])
        assert field is not None
        tests = []
        for operator, (left, right) in zip(node.ops, itertools.pairwise(terms), strict=True):
            symbol = _SYMBOLS.get(type(operator))
            if symbol is None:
                raise self.source.error('the comparisons are == != < <= > >=; for a choice write k="a" | "b"', node)
            if left is fields[0]:
                other = right
            else:
                other = left
                symbol = symbol.translate(_MIRRORED)
            if symbol in ("==", "!="):
                wanted = self.value(other)
            else:
                wanted = Ordered(symbol, self._real_number(other, f"{symbol} needs a number on its other side"))
            test = field_test(field.name, wanted, in_const=in_const, forced=field.forced, negated=symbol == "!=")
            test.span = self.source.span(node)
            tests.append(test)
        if len(tests) == 1:
            return tests[0]
        return Both(tests)


def is_ellipsis(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is ...


def is_field(name: str, *, in_const: bool) -> bool:
    return name in NODE_FIELDS or (in_const and name in CONSTANT_FIELDS)


def field_test(name: str, wanted: Wanted, *, in_const: bool, forced: bool = False, negated: bool = False) -> Pattern:
    if not forced and is_field(name, in_const=in_const):
        return Field(name, wanted, negated=negated)
    return attribute_test(name, wanted, negated=negated)


def _field_in(node: ast.expr) -> _FieldName | None:
    match node:
        case ast.Name(id=name) if name != "_":
            return _FieldName(name, forced=False)
        case ast.Attribute(value=ast.Name(id="attr"), attr=name):
            return _FieldName(name, forced=True)
        case ast.Subscript(value=ast.Name(id="attr"), slice=ast.Constant(value=str(name))):
            return _FieldName(name, forced=True)
    return None


def _joins_comparisons(term: ast.expr, terms: int) -> bool:
    if not isinstance(term, ast.BinOp) or not isinstance(term.op, ast.BitAnd | ast.BitOr):
        return False
    return isinstance(term.op, ast.BitAnd) or terms > 2
