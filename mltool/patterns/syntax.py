"""Pattern text as a Python syntax tree, with the way back to places in the text. Nothing is ever evaluated."""

from __future__ import annotations

import ast
import itertools
import keyword
import re

from mltool import limits
from mltool.errors import PatternError
from mltool.patterns.long_rows import in_short_runs, restore_operators
from mltool.support.literal_warnings import literal_warnings_ignored
from mltool.support.wording import printable

Span = tuple[int, int]

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
_TOKEN = re.compile(rf"#[^\n]*|(?P<regex>\bre\s*\(\s*r?{_STRING})|{_STRING}|(?P<bracket>[][(){{}}])")
# A string that is never closed takes the rest of its line, so no character is looked at twice.
_COMMENT_OR_STRING = re.compile(rf"""#[^\n]*|(?P<string>{_STRING}|["'][^\n]*)""")
_RAW_STRING = re.compile(rf"r?({_STRING})")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_EXCERPT_WIDTH = 74
_FIRST_LINE = 2  # Python's number for the pattern's first line, which follows the line of an opening bracket.
_CUT = "..."


class PatternText:
    """The text of a pattern. A place in it is a span of characters."""

    def __init__(self, text: str) -> None:
        self.text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        self._line_starts = list(itertools.accumulate((len(line) + 1 for line in self.text.split("\n")), initial=0))
        self._lines = _COMMENT_OR_STRING.sub(lambda token: token["string"] or "", self.text).split("\n")  # No comments.

    def expression(self) -> ast.expr:
        if sum(len(line.strip()) for line in self._lines) > limits.PATTERN_CHARACTERS:
            raise PatternError(
                f"the pattern is past the limit of {limits.PATTERN_CHARACTERS:,} characters, "
                "not counting comments and indentation"
            )
        if odd := re.search(r"[\0\ud800-\udfff]", self.text):
            raise self.error("the pattern has a character that is not text; save or type it as UTF-8", odd.span())
        self._check_brackets()
        text = _TOKEN.sub(_without_escapes, self.text)
        shallow = in_short_runs(text, _COMMENT_OR_STRING.sub(lambda token: " " * len(token[0]), text))
        try:
            with literal_warnings_ignored():
                # As the item of a list, it may have line breaks and a bare `:=`.
                tree = ast.parse(f"[\n{shallow}\n]", mode="eval").body
        except SyntaxError as error:
            raise self._syntax_error(error) from None
        except (RecursionError, MemoryError):
            raise PatternError("the pattern is nested too deeply") from None
        if shallow != text:
            restore_operators(tree)
        if not isinstance(tree, ast.List):
            raise self.error("this is Python, but no pattern", (0, len(self.text)))
        if not tree.elts:
            raise PatternError("the pattern is empty; `_` matches any node")
        if len(tree.elts) > 1:
            raise self.error("a pattern is one expression; join alternatives with |", tree.elts[1])
        return tree.elts[0]

    def _check_brackets(self) -> None:
        opened: list[re.Match[str]] = []
        for token in _TOKEN.finditer(self.text):
            if token["regex"] or token["bracket"] in _CLOSERS:
                opened.append(token)
                if len(opened) > limits.PATTERN_NESTING:
                    raise self.too_deep(token.span())
            elif token["bracket"]:
                if not opened or _closer_of(opened[-1]) != token[0]:
                    raise self.error(f"this {token[0]} closes nothing; remove it, or open it earlier", token.span())
                opened.pop()
        # A string that is never closed may have taken the bracket with it, and is the better thing to report.
        if opened and not re.search("[\"']", _TOKEN.sub("", self.text)):
            raise self.error(f"this is never closed; add {_closer_of(opened[-1])}", opened[-1].span())

    def too_deep(self, place: ast.expr | Span) -> PatternError:
        return self.error(f"the pattern is nested more than {limits.PATTERN_NESTING} deep", place)

    def _syntax_error(self, error: SyntaxError) -> PatternError:
        row = max((error.lineno or 0) - _FIRST_LINE, 0)
        if row < len(self._lines):
            column = min(max((error.offset or 1) - 1, 0), len(self._lines[row]))
        else:  # Python stumbled over the closing bracket, so the pattern ends too soon.
            row = len(self._lines) - 1
            column = len(self._lines[row])
        start = self._line_starts[row] + column
        cure = _cure(error.msg, _TOKEN.sub(_without_text, self.text))
        return self.error(f"the pattern cannot be read: {cure}", (start, start + 1))

    def span(self, node: ast.expr | ast.keyword) -> Span:
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def _offset(self, line_number: int, byte: int) -> int:
        """Python counts columns in bytes of UTF-8."""
        row = line_number - _FIRST_LINE
        line = self._lines[row]
        if line.isascii():
            return self._line_starts[row] + byte
        return self._line_starts[row] + len(line.encode()[:byte].decode())

    def text_of(self, node: ast.expr | ast.keyword) -> str:
        return self.text[slice(*self.span(node))]

    def raw_string(self, node: ast.expr) -> str | None:
        literal = _RAW_STRING.fullmatch(self.text_of(node))
        if not literal:
            return None
        return literal[1][1:-1]

    def error(self, cause: str, place: ast.expr | ast.keyword | Span) -> PatternError:
        if not isinstance(place, tuple):
            place = self.span(place)
        return PatternError(cause, self.excerpt(place))

    def excerpt(self, span: Span, width: int = _EXCERPT_WIDTH) -> tuple[str, str]:
        """The line that holds the place, cut to `width`, and carets under the place."""
        start, stop = span
        line_start = self.text.rfind("\n", 0, start) + 1
        line = self.text[line_start:].partition("\n")[0].replace("\t", " ")
        cuts = (0, start - line_start, stop - line_start, len(line))
        before, marked, after = (printable(line[a:b]) for a, b in itertools.pairwise(cuts))
        if len(line) > width:
            marked = marked[: width // 2]
            after = printable(line[start - line_start :])[len(marked) :]
            # What stands before the place gets half of the rest, or more if little follows.
            room = max((width - len(marked)) // 2, width - len(marked) - len(after))
            if len(before) > room:
                before = _CUT + before[len(_CUT) - room :]
            room = width - len(before) - len(marked)
            if len(after) > room:
                after = after[: room - len(_CUT)] + _CUT
        return before + marked + after, " " * len(before) + "^" * max(1, len(marked))


def _closer_of(opening: re.Match[str]) -> str:
    if opening["regex"]:
        return ")"
    return _CLOSERS[opening["bracket"]]


def _without_text(token: re.Match[str]) -> str:
    """A string shrinks to one quote, and a comment to nothing."""
    if token["bracket"]:
        return token["bracket"]
    if token["regex"]:
        return 're("'
    if token[0].startswith("#"):
        return ""
    return '"'


def _cure(message: str, code: str) -> str:
    """`code` is the pattern with its strings and comments taken out."""
    if "follows keyword" in message:
        return "inputs and comparisons go before the keywords; move them, or write k == v for k=v"
    if re.search("[\\u2018\\u2019\\u201c\\u201d]", code):
        return "these are typographic quotes; use straight ones"
    if "unterminated" in message:
        return "this string has no closing quote"
    if re.search(r"""(=|\b(Name|Op|AssignedDevice)\()\s*(/|\w+/|[,)])|\bre\([^"]""", code):
        return "a string needs quotes; in a shell, put the whole pattern in single quotes"
    if re.search(r"[~|&=]\s*\w+\s*:=", code):
        return "put the capture in parentheses, as in (x := p)"
    if re.search(r"attr\b[^=,()]*=[^=]", code):
        return "compare attr.name with ==, as in attr.shape == [1]"
    for word in re.findall(r"\w+", code):
        if keyword.iskeyword(word) and word.islower():
            return f'{word} is a reserved word; write "{word}" for an op, attr["{word}"] for an attribute'
    first_sentence = re.split(r"[.?] | [(]", message)[0]
    return f"{first_sentence}; a pattern looks like Relu(Add(_, Const))"


def _without_escapes(token: re.Match[str]) -> str:
    """The string of `re` is read raw, so Python must not see its backslashes. Every place stays where it is."""
    if not token["regex"]:
        return token[0]
    return re.sub(r"""\\["'\\]?""", lambda escape: "_" * len(escape[0]), token[0])
