"""From pattern text to pattern objects."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeVar

from mltool import limits
from mltool.arrays import dtypes
from mltool.patterns.base import Condition
from mltool.patterns.edges import CtrlDeps, Inputs, NodeWith, Slot, constant_of_value, gathered
from mltool.patterns.fields import Attr, Field
from mltool.patterns.input_lists import ValueList
from mltool.patterns.literal_parser import LiteralParser, called, field_test, is_ellipsis, is_field, number_in, operands
from mltool.patterns.logic import Both, Capture, Either, Not, Omitted, Out, Pattern
from mltool.patterns.node_tests import AssignedDevice, ConstantValue, HasKind, IsOutput, Name, Op, op_pattern
from mltool.patterns.syntax import PatternText
from mltool.patterns.walks import Feeds, Through, Upstream

_Part = TypeVar("_Part", bound=Condition)

_NODES: dict[str, Callable[[], Pattern]] = {
    "_": NodeWith,
    "ANY": NodeWith,
    "Const": lambda: HasKind("constant", "Const"),
    "Input": lambda: HasKind("input", "Input"),
    "Output": IsOutput,
}
# How each word is used. None of them stands alone.
_WORDS = {
    "NodeWith": 'NodeWith(Op("Add"))',
    "Op": 'Op("Add")',
    "Name": 'Name("add")',
    "AssignedDevice": 'AssignedDevice("/device:CPU:0")',
    "ConstantValue": "ConstantValue([1, 2])",
    "Attr": 'Attr("T", "float32")',
    "Inputs": "Inputs(p, q)",
    "CtrlDeps": "CtrlDeps(p, q)",
    "Out": "Out(1, p)",
    "Through": "Through(Identity, p)",
    "Feeds": "Feeds(p)",
    "Upstream": "Upstream(p)",
    "re": 're("Fused.*")',
    "near": "near(1.414)",
}
_NO_OPS = {*dtypes.BY_NAME, "float", "double", "half", "int", "true", "false"}
# After these keywords a bare name is an op. They are what Core ML calls the inputs that take tensors.
_TENSOR_INPUTS = {
    *("x", "y", "a", "b", "cond", "pred", "input", "data", "values", "indices", "updates", "loop_vars"),
    *("weight", "weights", "weight_ih", "weight_hh", "bias", "gamma", "beta", "mean", "variance"),
    *("query", "key", "value", "attn_mask", "initial_h", "initial_c"),
}
_OF_ONE_VALUE: dict[str, Callable[[Any], Pattern]] = {
    "Op": Op,
    "Name": Name,
    "AssignedDevice": AssignedDevice,
    "ConstantValue": ConstantValue,
}


@dataclass(frozen=True, eq=False)
class Query:
    """A pattern and, if it was parsed, its text."""

    pattern: Pattern
    source: PatternText | None = None


def compile_pattern(pattern: str | Pattern) -> Query:
    if isinstance(pattern, Pattern):
        return Query(pattern)
    if not isinstance(pattern, str):
        raise TypeError(f"a pattern is text or a pattern object, not a {type(pattern).__name__}")
    source = PatternText(pattern)
    return Query(_Parser(source).pattern(source.expression()), source)


class _Parser:
    """Builds one pattern, in the order of its text. With `in_const`, the fields of a constant can be named too."""

    def __init__(self, source: PatternText) -> None:
        self._source = source
        self._literals = LiteralParser(source)
        self._bound: frozenset[str] = frozenset()  # The names bound on every way to this point.
        self._depth = 0

    def pattern(self, node: ast.expr, *, in_const: bool = False) -> Pattern:
        self._depth += 1
        if self._depth > limits.PATTERN_NESTING:
            raise self._source.too_deep(node)
        pattern = self._build(node, in_const)
        self._depth -= 1
        return self._placed(pattern, node)

    def _placed(self, pattern: _Part, node: ast.expr | ast.keyword) -> _Part:
        """Give the place to the pattern, and to the parts that were made along with it."""
        if pattern.span is None:
            pattern.span = self._source.span(node)
            for part in pattern.parts:
                self._placed(part, node)
        return pattern

    def _build(self, node: ast.expr, in_const: bool) -> Pattern:
        if number_in(node) is not None or isinstance(node, ast.List) or called(node) == "near":
            return constant_of_value(self._literals.value(node))
        match node:
            case ast.Name(id=name):
                return self._name(name, node)
            case ast.Constant(value=str(op)):
                return op_pattern(op)
            case ast.Constant(value=None):
                return Omitted()
            case ast.Attribute():
                return op_pattern(self._dotted(node))
            case ast.NamedExpr(target=ast.Name(id=name)):
                return self._capture(name, node)
            case ast.UnaryOp(op=ast.Invert()):
                return Not(self._sealed(node.operand, in_const))
            case ast.BinOp(op=ast.BitAnd()):
                return Both([self.pattern(term, in_const=in_const) for term in operands(node, ast.BitAnd)])
            case ast.BinOp(op=ast.BitOr()):
                return self._either(operands(node, ast.BitOr), in_const)
            case ast.Subscript():
                return Out(self._slot_number(node.slice), self.pattern(node.value))
            case ast.Compare():
                return self._literals.comparison(node, in_const=in_const)
            case ast.Call():
                return self._call(node)
        raise self._source.error(_why_not_a_pattern(node), node)

    def _name(self, name: str, node: ast.expr) -> Pattern:
        if name in self._bound:
            return Capture(name, NodeWith())
        if name in _NODES:
            return _NODES[name]()
        if name in _WORDS:
            raise self._source.error(
                f'{name} is used as in {_WORDS[name]}; for an op of that name write "{name}"', node
            )
        if len(name) == 1:
            raise self._source.error(
                f"{name} is not bound; write {name} := _ earlier, on every branch, outside ~", node
            )
        return op_pattern(name)

    def _dotted(self, node: ast.expr) -> str:
        words = []
        while isinstance(node, ast.Attribute):
            words.append(node.attr)
            node = node.value
        if not isinstance(node, ast.Name):
            raise self._source.error("only the name of an op can have dots in it", node)
        return ".".join([node.id, *reversed(words)])

    def _capture(self, name: str, node: ast.NamedExpr) -> Pattern:
        if name in _NODES or name in _WORDS or name in ("inf", "nan"):
            raise self._source.error(f"{name} is a word of the language; give the capture another name", node.target)
        capture = Capture(name, self.pattern(node.value))
        self._bound |= {name}
        return capture

    def _sealed(self, node: ast.expr, in_const: bool = False) -> Pattern:
        """A pattern whose captures do not escape."""
        before = self._bound
        pattern = self.pattern(node, in_const=in_const)
        self._bound = before
        return pattern

    def _either(self, terms: list[ast.expr], in_const: bool) -> Pattern:
        """Afterwards, a name is bound only if every branch has bound it."""
        before = self._bound
        parts = []
        bound = []
        for term in terms:
            self._bound = before
            parts.append(self.pattern(term, in_const=in_const))
            bound.append(self._bound)
        self._bound = frozenset.intersection(*bound)
        return Either(parts)

    def _slot_number(self, node: ast.expr) -> int:
        slot = number_in(node)
        if type(slot) is not int or slot < 0:
            raise self._source.error("an output slot is a number from 0, as in Split[1]", node)
        return slot

    def _call(self, node: ast.Call) -> Pattern:
        word = called(node)
        if word == "re":
            return op_pattern(self._literals.regex(node))
        if word in _WORDS and word != "NodeWith":
            return self._word(word, node)
        if word in ("NodeWith", "_", "ANY"):
            parts = self._arguments(node, in_const=False)
        elif node.args or node.keywords:
            parts = [self.pattern(node.func), *self._arguments(node, in_const=word == "Const")]
        else:
            op = self._source.text_of(node.func)
            raise self._source.error(f"write {op} for any inputs, or {op}(Inputs()) for none", node)
        pattern = Both(parts)
        pattern.is_test = False
        return pattern

    def _word(self, word: str, node: ast.Call) -> Pattern:
        misuse = f"{word} is used as in {_WORDS[word]}"
        if node.keywords:
            raise self._source.error(misuse, node)
        match word, node.args:
            case ("Inputs", arguments):
                return self._list(Inputs(), arguments)
            case ("CtrlDeps", arguments):
                return self._list(CtrlDeps(), arguments)
            case (_, [argument]) if word in _OF_ONE_VALUE:
                return _OF_ONE_VALUE[word](self._literals.value(argument))
            case ("Attr", [ast.Constant(value=str(name)), *rest]) if len(rest) < 2:
                return Attr(name, *map(self._literals.value, rest))
            case ("Out", [slot, inner]):
                return Out(self._slot_number(slot), self.pattern(inner))
            case ("Through", [skipped, target]):
                return Through(self._sealed(skipped), self.pattern(target))
            case ("Feeds", [inner]):
                return Feeds(self.pattern(inner))
            case ("Upstream", [inner]):
                return Upstream(self.pattern(inner))
        raise self._source.error(misuse, node)

    def _list(self, result: ValueList, nodes: Sequence[ast.expr]) -> ValueList:
        if len(nodes) == 1 and isinstance(nodes[0], ast.Set):
            result.any_order = True
            nodes = nodes[0].elts
        result.set_items([self._list_item(node) for node in nodes])
        if nodes:
            result.span = self._span_over(nodes[0], nodes[-1])
        return result

    def _list_item(self, node: ast.expr) -> Pattern | None:
        if is_ellipsis(node):
            return None
        return self.pattern(node)

    def _span_over(self, first: ast.expr, last: ast.expr) -> tuple[int, int]:
        start, _ = self._source.span(first)
        _, stop = self._source.span(last)
        return start, stop

    def _arguments(self, call: ast.Call, *, in_const: bool) -> list[Pattern]:
        arguments = [self._argument(node, in_const) for node in call.args]
        inputs = [at for at, argument in enumerate(arguments) if argument is ... or not argument.is_test]
        unordered = next((node for node in call.args if isinstance(node, ast.Set)), None)
        if unordered and (inputs or sum(isinstance(node, ast.Set) for node in call.args) > 1):
            raise self._source.error(
                "{} holds the whole input list; put the other inputs, or ..., inside it", unordered
            )
        parts = gathered(arguments)
        if inputs:
            first, last = inputs[0], inputs[-1]
            parts[first].span = self._span_over(call.args[first], call.args[last])
            for at in range(first, last):
                between = arguments[at]
                if between is not ... and between.is_test and not between.closed:
                    raise self._source.error("a test with captures goes before or after all the inputs", call.args[at])
        seen = set()
        for keyword in call.keywords:
            if keyword.arg is None or keyword.arg in seen:
                raise self._source.error("give each keyword once, by name; for a choice write k=a | b", keyword)
            seen.add(keyword.arg)
            parts.append(self._placed(self._keyword(keyword.arg, keyword, in_const), keyword))
        return parts

    def _argument(self, node: ast.expr, in_const: bool) -> Pattern | EllipsisType:
        if is_ellipsis(node):
            return ...
        if isinstance(node, ast.Set):
            return self._list(Inputs(), [node])
        if isinstance(node, ast.BoolOp) and isinstance(node.values[0], ast.Compare):
            raise self._source.error("join comparisons with commas, or as in (a > 1) | (b < 0)", node)
        if in_const and (_is_value(node) or not isinstance(node, ast.Compare | ast.Call | ast.BinOp | ast.UnaryOp)):
            return self._placed(Field("value", self._literals.value(node)), node)
        return self.pattern(node, in_const=in_const)

    def _keyword(self, name: str, keyword: ast.keyword, in_const: bool) -> Pattern:
        """A field or an attribute; in Paddle and Core ML, also a named input."""
        node = keyword.value
        items = node.elts if isinstance(node, ast.List) else [node]
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert) and _is_value(node.operand):
            raise self._source.error(f"write {name} != {self._source.text_of(node.operand)}", keyword)
        if not _is_value(node) and not is_field(name, in_const=in_const) and not self._lost_quotes(name, items):
            return self._list(Slot(name, None), items)
        test = self._placed(field_test(name, self._literals.value(node), in_const=in_const), keyword)
        reads_as_input = not any(isinstance(inner, ast.Tuple) for inner in ast.walk(node))
        # `Y=0.5` and `Filter=_` are slots in Paddle, and `T="float32"` and `N=_` attributes elsewhere.
        if name[0].isupper() and reads_as_input:
            return self._list(Slot(name, test), items)
        return test

    def _lost_quotes(self, keyword: str, items: list[ast.expr]) -> bool:
        """A bare name is an op only after a keyword that looks like an input's. Else the shell unquoted a string."""
        terms = (term for item in items for term in operands(item, ast.BitOr))
        names = [term.id for term in terms if isinstance(term, ast.Name) and term.id not in (*self._bound, *_NODES)]
        takes_an_op = keyword[0].isupper() or keyword in _TENSOR_INPUTS
        return any(not takes_an_op or name in _NO_OPS or name.startswith("DT_") for name in names)


def _is_value(node: ast.expr) -> bool:
    """Whether it can be read as a literal value."""
    if isinstance(node, ast.List | ast.Tuple):
        return all(map(_is_value, node.elts))
    terms = operands(node, ast.BitOr)
    if len(terms) > 1:
        return all(map(_is_value, terms))
    if isinstance(node, ast.Name) and node.id == "_":
        return True
    return isinstance(node, ast.Constant) or number_in(node) is not None or called(node) in ("re", "near")


def _why_not_a_pattern(node: ast.expr) -> str:
    match node:
        case ast.Dict():
            return "{} needs patterns in it, as in Add({p, q}); for no inputs write Inputs()"
        case ast.Set():
            return "{} is the whole input list of an op, as in Add({p, q}); for a choice write p | q"
        case ast.Starred():
            return "write ... for any run of inputs"
        case ast.Constant(value=value) if value is ...:
            return "... stands only among inputs and in lists; `_` is any one node"
        case ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
            return "write & for and, | for or, and ~ for not"
        case ast.Tuple():
            return "a pattern is one expression; join alternatives with |"
        case ast.BinOp():
            return 'patterns have no arithmetic; name the op, as in Add(p, q), or a node, as in _(name="a/b")'
    return "this is Python, but no pattern"
