"""The protobuf wire format, as far as finding fields goes. Nothing here needs the protobuf package."""

from __future__ import annotations

import re

from mltool.errors import ModelError
from mltool.files.sources import Source

VARINT, FIXED64, LENGTH, FIXED32 = 0, 1, 2, 5
LONGEST_VARINT = 10
LONGEST_HEADER = 2 * LONGEST_VARINT  # A tag and a length.

_FIXED_SIZES = {FIXED64: 8, FIXED32: 4}
_PROBED_FIELDS = 64
_LONGEST_WORD = 1024
_WORD = re.compile(rb"[A-Za-z_][ -~]*")


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and the position after it."""
    value = 0
    for shift, byte in enumerate(data[at : at + LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * shift
        if byte < 0x80:
            return value, at + shift + 1
    raise ModelError("a number is cut short or too long; is the file truncated or corrupt?")


def varint(value: int) -> bytes:
    groups = bytearray()
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(groups) + bytes([value])


def read_field(data: bytes, at: int) -> tuple[int, int, int, int]:
    """The number and wire type of the field at `at`, and where its content starts and stops."""
    tag, start = read_varint(data, at)
    number, kind = tag >> 3, tag & 7
    if kind == LENGTH and number:
        size, start = read_varint(data, start)
        return number, kind, start, start + size
    if kind == VARINT and number:
        return number, kind, start, read_varint(data, start)[1]
    if kind in _FIXED_SIZES and number:
        return number, kind, start, start + _FIXED_SIZES[kind]
    raise ModelError("it has bytes that are no protobuf field; the file is corrupt")


class Probe:
    """The first few fields of what may be a message, even a truncated one."""

    def __init__(self, source: Source, start: int, stop: int) -> None:
        self._source = source
        self._places: dict[int, tuple[int, int]] = {}
        self.kinds: dict[int, int] = {}  # The wire type of each field, by its number.
        self.valid = True
        for _ in range(_PROBED_FIELDS):
            if start >= min(stop, source.size):
                break
            try:
                number, kind, first, last = read_field(source.peek(start, min(LONGEST_HEADER, stop - start)), 0)
            except ModelError:
                self.valid = False
                break
            self.kinds.setdefault(number, kind)
            self._places.setdefault(number, (start + first, start + last))
            start += last

    def _content(self, number: int) -> tuple[int, int]:
        """Where a message or a string starts and stops. It is empty if the field is missing, or of another type."""
        if self.kinds.get(number) != LENGTH:
            return 0, 0
        return self._places[number]

    def child(self, number: int) -> Probe:
        return Probe(self._source, *self._content(number))

    def number(self, number: int) -> int:
        return read_varint(self._source.peek(self._places[number][0], LONGEST_VARINT), 0)[0]

    def is_word(self, number: int) -> bool:
        """Whether the field is a short text that starts with a letter, as the name of an op does."""
        start, stop = self._content(number)
        return stop - start <= _LONGEST_WORD and bool(_WORD.fullmatch(self._source.peek(start, stop - start)))
