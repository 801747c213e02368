"""The values that a pattern can ask for: numbers, strings, `near`, `re`, `_`, alternatives and lists."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.printing import quoted
from mltool.model.attributes import Float32, Symbol
from mltool.support.regex import full_matcher
from mltool.support.wording import decode

NEAR = 1e-3  # The relative tolerance of `near`.
UNKNOWN_SIZE = -1  # Of a dimension. A pattern may also write None.
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

_LARGEST_FLOAT32 = 3.4028235677973362e38  # Anything larger rounds to infinity.


class Wanted:
    """A test of one value that was found: a field, an attribute or an element. Its `str` is its text in a pattern."""

    def accepts(self, found: Any, dtype: DType | None = None) -> bool:
        """`dtype` is the type that `found` is stored in, if it came from a tensor."""
        if isinstance(found, Symbol):
            return any(self.accepts_plain(spelling, None) for spelling in found.spellings)
        if isinstance(found, bytes):
            found = decode(found)
        if isinstance(found, Float32):
            dtype = dtypes.FLOAT32
        return self.accepts_plain(found, dtype)

    def accepts_plain(self, found: Any, dtype: DType | None) -> bool:
        raise NotImplementedError


class Anything(Wanted):
    """`_`."""

    def accepts_plain(self, found: Any, dtype: DType | None) -> bool:
        return True

    def __str__(self) -> str:
        return "_"


class Exactly(Wanted):
    """A string, or a number as the type of the found value would store it. NaN equals NaN."""

    def __init__(self, literal: complex | str | None) -> None:
        self.literal = literal

    def accepts_plain(self, found: Any, dtype: DType | None) -> bool:
        literal = self.literal
        if literal is None:
            return bool(found is None or found == UNKNOWN_SIZE)
        if isinstance(literal, str) or not isinstance(found, int | float | complex):
            return isinstance(found, str) and found == literal
        if dtype is dtypes.COMPLEX64:
            return found == complex(rounded(literal.real, dtypes.FLOAT32), rounded(literal.imag, dtypes.FLOAT32))
        if dtype and dtype.kind == "complex":
            return found == complex(literal)
        if isinstance(literal, complex):
            return found == literal
        return found == rounded(literal, dtype) or (found != found and literal != literal)

    def __str__(self) -> str:
        if isinstance(self.literal, str):
            return quoted(self.literal)
        return repr(self.literal)


class Near(Wanted):
    """`near(x)`: within `NEAR` of x, or equal to x once it is rounded to the type of the found value."""

    def __init__(self, number: float) -> None:
        self.number = number

    def accepts_plain(self, found: Any, dtype: DType | None) -> bool:
        if not isinstance(found, int | float):
            return False
        is_close = math.isfinite(self.number) and abs(found - self.number) <= NEAR * abs(self.number)
        return is_close or found == rounded(self.number, dtype)

    def __str__(self) -> str:
        return f"near({self.number})"


class Ordered(Wanted):
    """A real number on one side of a bound. `symbol` is one of `ORDERINGS`."""

    def __init__(self, symbol: str, number: float) -> None:
        self.symbol = symbol
        self.number = number

    def accepts_plain(self, found: Any, dtype: DType | None) -> bool:
        bound = self.number
        # A whole number is meant exactly: in bfloat16, 65504 would round to 65536.
        if bound % 1 != 0 or dtype is dtypes.FLOAT32:
            bound = rounded(bound, dtype)
        return isinstance(found, int | float) and bool(ORDERINGS[self.symbol](found, bound))

    def __str__(self) -> str:
        return f"{self.symbol} {self.number}"


class Regex(Wanted):
    """`re(...)`: a string that matches as a whole."""

    def __init__(self, expression: str) -> None:
        self.expression = expression
        self.matches = full_matcher(expression)

    def accepts_plain(self, found: Any, dtype: DType | None) -> bool:
        return isinstance(found, str) and self.matches(found)

    def __str__(self) -> str:
        return f're("{self.expression}")'


class OneOf(Wanted):
    """`a | b`. None of its choices is a `OneOf` itself."""

    def __init__(self, choices: Sequence[Wanted]) -> None:
        self.choices: list[Wanted] = []
        for choice in choices:
            self.choices += choices_of(choice)

    def accepts_plain(self, found: Any, dtype: DType | None) -> bool:
        return any(choice.accepts_plain(found, dtype) for choice in self.choices)

    def __str__(self) -> str:
        return " | ".join(map(str, self.choices))


def choices_of(wanted: Wanted) -> list[Wanted]:
    if isinstance(wanted, OneOf):
        return wanted.choices
    return [wanted]


class NoneOf(Wanted):
    """What `!=` asks of each element of a tensor."""

    def __init__(self, choices: Sequence[Wanted]) -> None:
        self.choices = choices

    def accepts_plain(self, found: Any, dtype: DType | None) -> bool:
        return not any(choice.accepts_plain(found, dtype) for choice in self.choices)

    def __str__(self) -> str:
        return f"other than {OneOf(self.choices)}"


class ListOf(Wanted):
    """A list whose elements match the items, in order. None among the items is `...`: any run of elements."""

    shape: tuple[int, ...] | None = None  # Of the array that it came from, which an empty list does not show.

    def __init__(self, items: Sequence[Wanted | None]) -> None:
        self.items = items
        self._segments: list[list[Wanted]] = [[]]  # What stands between one `...` and the next.
        for item in items:
            if item is None:
                self._segments.append([])
            else:
                self._segments[-1].append(item)

    def accepts_plain(self, found: Any, dtype: DType | None) -> bool:
        if not isinstance(found, Sequence) or isinstance(found, str):
            return False

        def fits(segment: list[Wanted], start: int) -> bool:
            return all(item.accepts(found[at], dtype) for at, item in enumerate(segment, start))

        return _segments_fit(self._segments, len(found), fits)

    def __str__(self) -> str:
        return "[" + ", ".join("..." if item is None else str(item) for item in self.items) + "]"


def _segments_fit(segments: list[list[Wanted]], length: int, fits: Callable[[list[Wanted], int], bool]) -> bool:
    """The first and last segments are tied to the ends. Each between them takes the earliest place that it can."""
    head, tail = segments[0], segments[-1]
    if len(segments) == 1:
        return len(head) == length and fits(head, 0)
    start, stop = len(head), length - len(tail)
    if start > stop or not fits(head, 0) or not fits(tail, stop):
        return False
    for segment in segments[1:-1]:
        at = next((at for at in range(start, stop - len(segment) + 1) if fits(segment, at)), None)
        if at is None:
            return False
        start = at + len(segment)
    return True


def wanted_from(value: object) -> Wanted:
    """What a plain Python value, or an array, asks for."""
    if isinstance(value, Wanted):
        return value
    if isinstance(value, bytes):
        return Exactly(decode(value))
    if isinstance(value, str):
        return Exactly(str(value))
    if hasattr(value, "numpy") and callable(value.numpy):
        value = value.numpy()
    if hasattr(value, "tolist") and not isinstance(value, type):
        wanted = wanted_from(value.tolist())
        if isinstance(wanted, ListOf):
            wanted.shape = getattr(value, "shape", None)
        return wanted
    if isinstance(value, list | tuple):
        return ListOf([None if item is ... else wanted_from(item) for item in value])
    if value is None or isinstance(value, int | float | complex):
        return Exactly(value)
    raise TypeError(f"a pattern cannot compare with a {type(value).__name__}; give numbers, strings or lists of them")


def rounded(number: float, dtype: DType | None) -> float:
    """`number` as `dtype` would store it. One that is out of its range stays as it is, and so equals nothing there."""
    if dtype is None or not dtype.is_inexact or dtype is dtypes.FLOAT64:
        return number
    if dtype is dtypes.FLOAT32 or dtype.kind == "block":
        if abs(number) <= _LARGEST_FLOAT32:
            return float(struct.unpack("f", struct.pack("f", number))[0])
        return number
    info = dtype.float_info
    if abs(number) < info.max * (1 + info.eps / 4):  # Up to half a step past the largest value rounds down to it.
        return float(dtype.numpy.type(float(number)))
    return number
