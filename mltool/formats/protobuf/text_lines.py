"""A text protobuf as short lines. protobuf's tokenizer takes some 400 bytes for each escape of a string.

The format joins strings that follow each other, so a long one is cut into many, each on a line of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

LONG = 1024

_COMMENT_OR_STRING = re.compile(r"""\#.*|"(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|\s++""")
# Some characters and whole escapes. Few, since protobuf's time for a run of backslashes is quadratic.
_PART = re.compile(r"(?:[^\\]{1,64}+|\\(?:[0-7]{1,3}+|x\w{1,2}+|u\w{4}|U\w{8}|.?)){1,256}+")


class Line(NamedTuple):
    """What the parser is given, and where it stands in the file. Rows count from 1."""

    text: str
    row: int
    shift: int = 0  # Added to a column of `text`, it gives the column in the file.


def short_lines(text: str) -> Iterator[Line]:
    start, row = 0, 1
    while start < len(text):
        stop = text.find("\n", start)
        if stop < 0:
            stop = len(text)
        if stop - start <= LONG:
            yield Line(text[start:stop], row)
        else:
            yield from (Line(part, row, at - start) for part, at in _parts(text, start, stop))
        start = stop + 1
        row += 1


def _parts(text: str, start: int, stop: int) -> Iterator[tuple[str, int]]:
    """Of one line, each with its place in the text."""
    for token in _COMMENT_OR_STRING.finditer(text, start, stop):
        first, last = token.span()
        if last - first < LONG:
            continue
        yield text[start:first], start
        start = last
        if text[first] in "\"'":
            yield from _strings(text, first, last)
    yield text[start:stop], start


def _strings(text: str, first: int, last: int) -> Iterator[tuple[str, int]]:
    """The last one keeps the end that the file gave it, so a string without a closing quote is still an error."""
    quote = text[first]
    for part in _PART.finditer(text, first + 1, last):
        closing = quote if part.end() < last else ""
        yield f"{quote}{part[0]}{closing}", part.start() - 1
