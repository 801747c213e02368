"""The language of maps. A formula has the syntax of a Python expression, and is never evaluated as one."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator

from mltool import limits
from mltool.errors import PatternError
from mltool.formulas import arithmetic, moves, resizing
from mltool.formulas.expr import Expr, FormulaError, Number
from mltool.support.literal_warnings import literal_warnings_ignored
from mltool.support.wording import did_you_mean, printable

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.MatMult: "@"}
_NUMBERS = {"inf": math.inf, "nan": math.nan}
_USAGE = {
    "concat": "concat(a, b, axis=0)",
    "stack": "stack(a, b, axis=0)",
    "reshape": "reshape(a, (2, -1))",
    "transpose": "transpose(a, (1, 0, 2))",
    "take": "take(a, (2, 0, 1), axis=0)",
    "sum": "sum(a, axis=1, keepdims=True)",
    "clip": "clip(a, -1, 1)",
    "resize": "resize(a, 37, axis=1, cubic=-0.75)",
    "zeros": "zeros((2, 3))",
    **{name: f"{name}(a)" for name in arithmetic.FUNCTIONS if name != "-"},
}
_WITH_AN_AXIS = ("concat", "stack", "take", "sum", "resize")
_EXCERPT_WIDTH = 72
_MOST_GROWTH = 64  # A large result may have this many times the elements of its largest tensor.


class Formula:
    """A parsed formula. Its strings are names of tensors, which `build` is told how to find."""

    def __init__(self, text: str) -> None:
        if len(text) > limits.FORMULA_CHARACTERS:
            raise PatternError(f"the formula is past the limit of {limits.FORMULA_CHARACTERS:,} characters")
        self._text = " ".join(text.strip().splitlines()).replace("\t", " ")
        try:
            with literal_warnings_ignored():
                self._root = ast.parse(self._text, mode="eval").body
        except SyntaxError as error:
            start = len(self._text)
            if error.offset:
                start = min(max(error.offset - 1, 0), start)
            raise self._error_at(f"the formula cannot be read: {_cure(error, self._text)}", start, start + 1) from None
        except (RecursionError, MemoryError):
            raise self._too_deep() from None
        except ValueError:
            raise PatternError("the formula has a character that is not text") from None
        self._require_shallow()

    def _too_deep(self) -> PatternError:
        return PatternError(f"the formula is nested more than {limits.FORMULA_NESTING} deep")

    def _require_shallow(self) -> None:
        level: list[ast.AST] = [self._root]
        for _ in range(limits.FORMULA_NESTING):
            children = (child for node in level for child in ast.iter_child_nodes(node))
            level = [child for child in children if not isinstance(child, ast.expr_context)]
        if level:
            raise self._too_deep()

    def names(self) -> Iterator[tuple[str, ast.expr]]:
        nodes = (node for node in ast.walk(self._root) if isinstance(node, ast.Constant))
        return ((node.value, node) for node in nodes if isinstance(node.value, str))

    def error(self, cause: str, node: ast.expr | ast.keyword) -> PatternError:
        start, stop = (len(self._text.encode()[:byte].decode()) for byte in (node.col_offset, node.end_col_offset))
        return self._error_at(cause, start, stop)

    def _error_at(self, cause: str, start: int, stop: int) -> PatternError:
        first = max(0, min(start - _EXCERPT_WIDTH // 4, len(self._text) - _EXCERPT_WIDTH))
        last = first + _EXCERPT_WIDTH
        before = printable(self._text[first:start])
        marked = printable(self._text[start : min(stop, last)])
        after = printable(self._text[stop:last])
        if first:
            before = "..." + before
        if last < len(self._text):
            after += "..."
        return PatternError(cause, (before + marked + after, " " * len(before) + "^" * max(1, len(marked))))

    def build(self, find: Callable[[str], Expr]) -> Expr:
        """`find` raises a FormulaError for a name that it does not know."""
        return _Builder(self, find).expr(self._root)


def _cure(error: SyntaxError, text: str) -> str:
    if any(quote in text for quote in "\u2018\u2019\u201c\u201d"):
        return "these are typographic quotes; use straight ones"
    if '"' not in text and "'" not in text:
        return """a tensor's name needs quotes of its own, as in expected = '"layers.0.weight".T'"""
    return error.msg.partition(" (")[0].partition(". ")[0]


class _Builder:
    """Turns a syntax tree into an Expr. Each error points to the part at fault."""

    def __init__(self, formula: Formula, find: Callable[[str], Expr]) -> None:
        self._formula = formula
        self._find = find

    def expr(self, node: ast.expr) -> Expr:
        try:
            result = self._build(node)
        except FormulaError as error:
            raise self._formula.error(str(error), node) from None
        if len(result.shape) > limits.FORMULA_RANK:
            raise self._formula.error(f"its result has more than {limits.FORMULA_RANK} axes", node)
        if not isinstance(node, ast.Constant) and _is_blown_up(result):
            raise self._formula.error(f"its result has {result.elements:,} elements, far more than its tensors", node)
        return result

    def _build(self, node: ast.expr) -> Expr:
        if (number := _number_in(node)) is not None:
            return Number(number)
        match node:
            case ast.Constant(value=str(name)):
                return self._find(name)
            case ast.UnaryOp(op=ast.USub()):
                return arithmetic.Applied("-", self.expr(node.operand))
            case ast.BinOp(op=ast.MatMult()):
                return arithmetic.matmul(self.expr(node.left), self.expr(node.right))
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return arithmetic.combine(_OPERATORS[type(node.op)], self.expr(node.left), self.expr(node.right))
            case ast.Attribute(attr="T"):
                return moves.transpose(self.expr(node.value))
            case ast.Subscript():
                return self._subscript(self.expr(node.value), node.slice)
            case ast.Call(func=ast.Name(id=name)) if name in _USAGE:
                return self._call(name, node)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                raise FormulaError(f"this is no function of the language{_function_hint(name)}")
            case ast.Name() | ast.Attribute(value=ast.Name() | ast.Attribute()):
                raise FormulaError(f"""a tensor's name needs quotes of its own: '"{ast.unparse(node)}"'""")
        raise FormulaError("expected a quoted name, a number, + - * / ** @, .T, a slice or a function")

    def _call(self, name: str, node: ast.Call) -> Expr:
        keywords = {keyword.arg: keyword.value for keyword in node.keywords}
        axis = keepdims = method = None
        if name in _WITH_AN_AXIS:
            axis = keywords.pop("axis", None)
        if name == "sum":
            keepdims = keywords.pop("keepdims", None)
        if name == "resize":
            method = self._interpolation(keywords)
        misuse = f"{name} is used as in {_USAGE[name]}"
        if keywords:
            raise FormulaError(misuse)
        match name, node.args:
            case "concat" | "stack", [ast.List(elts=[_, *_] as parts) | ast.Tuple(elts=[_, *_] as parts)]:
                return self._join(name, parts, axis)
            case "concat" | "stack", [_, *_]:
                return self._join(name, node.args, axis)
            case "reshape", [operand, sizes]:
                return moves.reshape(self.expr(operand), self._integers(sizes))
            case "transpose", [operand]:
                return moves.transpose(self.expr(operand))
            case "transpose", [operand, order]:
                return moves.transpose(self.expr(operand), self._integers(order))
            case "take", [operand, indices] if axis:
                return moves.take(self.expr(operand), self._integers(indices), self._integer(axis))
            case "sum", [operand] if axis:
                return arithmetic.total(self.expr(operand), self._integers(axis), keepdims=self._flag(keepdims))
            case "clip", [operand, low, high]:
                return arithmetic.Clipped(self.expr(operand), self._number(low), self._number(high))
            case "resize", [operand, size] if axis and method:
                return resizing.resize(self.expr(operand), self._integer(size), self._integer(axis), method)
            case "zeros", [sizes] if min(self._integers(sizes), default=0) > 0:
                return Number(0, tuple(self._integers(sizes)))
            case _, [operand] if name in arithmetic.FUNCTIONS:
                return arithmetic.Applied(name, self.expr(operand))
        raise FormulaError(misuse)

    def _join(self, name: str, parts: list[ast.expr], axis: ast.expr | None) -> Expr:
        operands = [self.expr(part) for part in parts]
        along = self._optional_integer(axis) or 0
        if name == "concat":
            return moves.concat(operands, along)
        return moves.stack(operands, along)

    def _interpolation(self, keywords: dict[str | None, ast.expr]) -> resizing.Interpolation:
        """It takes its own keywords out."""
        cubic = keywords.pop("cubic", None)
        align_corners = self._flag(keywords.pop("align_corners", None))
        antialias = self._flag(keywords.pop("antialias", None))
        coefficient = self._number(cubic) if cubic else 0
        return resizing.Interpolation(coefficient, align_corners, antialias)

    def _subscript(self, expr: Expr, index: ast.expr) -> Expr:
        """As in numpy: None adds an axis, `...` stands for the axes not named, and a single index drops its axis."""
        items = [index]
        if isinstance(index, ast.Tuple):
            items = index.elts
        new_axes = sum(_is_constant(item, None) for item in items)
        ellipses = sum(_is_constant(item, ...) for item in items)
        unnamed_axes = len(expr.shape) - (len(items) - new_axes - ellipses)
        if unnamed_axes < 0 or ellipses > 1:
            raise FormulaError(f"the slice has more axes than the shape {list(expr.shape)}")
        axis = 0
        shape = []
        for item in items:
            if _is_constant(item, None):
                shape.append(1)
            elif _is_constant(item, ...):
                shape += expr.shape[axis : axis + unnamed_axes]
                axis += unnamed_axes
            else:
                extent = self._extent(item, expr.shape[axis])
                expr = moves.part(expr, axis, extent)
                axis += 1
                if isinstance(item, ast.Slice):
                    shape.append(len(extent))
        return moves.reshape(expr, (*shape, *expr.shape[axis:]))

    def _extent(self, item: ast.expr, size: int) -> range:
        if not isinstance(item, ast.Slice):
            at = self._integer(item)
            if not -size <= at < size:
                raise self._formula.error(f"this index lies outside an axis of length {size}", item)
            return range(at % size, at % size + 1)
        start, stop, step = map(self._optional_integer, (item.lower, item.upper, item.step))
        if step == 0 or not range(size)[start:stop:step]:
            raise self._formula.error(f"this slice takes nothing of an axis of length {size}", item)
        return range(size)[start:stop:step]

    def _number(self, node: ast.expr) -> float:
        number = _number_in(node)
        if number is None:
            raise self._formula.error("expected a number", node)
        return number

    def _integer(self, node: ast.expr) -> int:
        number = _number_in(node)
        if not isinstance(number, int):
            raise self._formula.error("expected a whole number", node)
        return number

    def _optional_integer(self, node: ast.expr | None) -> int | None:
        if node is None:
            return None
        return self._integer(node)

    def _integers(self, node: ast.expr) -> list[int]:
        if isinstance(node, ast.Tuple | ast.List):
            return [self._integer(item) for item in node.elts]
        return [self._integer(node)]

    def _flag(self, node: ast.expr | None) -> bool:
        if node is None:
            return False
        if not isinstance(node, ast.Constant) or not isinstance(node.value, bool):
            raise self._formula.error("expected True or False", node)
        return node.value


def _is_blown_up(result: Expr) -> bool:
    """A few bytes of text must not ask for hours of work, as a sum over a huge broadcast would."""
    if result.elements <= limits.FORMULA_ELEMENTS or isinstance(result, arithmetic.Multiplied):
        return False
    largest = max((leaf.elements for leaf in result.leaves()), default=0)
    return result.elements > largest * max(result.size, _MOST_GROWTH)


def _function_hint(name: str) -> str:
    if name in _USAGE:
        return f"; write {_USAGE[name]}"  # It was called as a method.
    return did_you_mean(name, _USAGE, 1) or f"; these are: {', '.join(_USAGE)}"


def _is_constant(node: ast.expr, value: object) -> bool:
    return isinstance(node, ast.Constant) and node.value is value


def _number_in(node: ast.expr) -> float | None:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            if isinstance(value, int) and value >= limits.ELEMENTS:
                return math.inf
            return value
        case ast.Name(id=name):
            return _NUMBERS.get(name)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() | ast.Name() as operand):
            size = _number_in(operand)
            if size is not None:
                return -size
    return None
