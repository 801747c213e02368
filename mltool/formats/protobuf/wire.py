"""The protobuf wire format, as far as finding fields goes. Nothing here needs the protobuf package."""

from __future__ import annotations

import re

from mltool.errors import ModelError
from mltool.files.sources import Source

VARINT, FIXED64, LENGTH, FIXED32 = 0, 1, 2, 5
LONGEST_HEADER = 20

_FIXED_SIZES = {FIXED64: 8, FIXED32: 4}
_PROBED_FIELDS = 64
_WORD = re.compile(rb"[A-Za-z_][ -~]*")


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and the position after it."""
    value = 0
    for shift, byte in enumerate(data[at : at + 10]):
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
        self.kinds: dict[int, int] = {}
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

    def child(self, number: int) -> Probe:
        start, stop = self._places[number] if self.kinds.get(number) == LENGTH else (0, 0)
        return Probe(self._source, start, stop)

    def number(self, number: int) -> int:
        return read_varint(self._source.peek(self._places[number][0], 10), 0)[0]

    def is_word(self, number: int) -> bool:
        """Whether the field is a short text that starts with a letter, as the name of an op does."""
        start, stop = self._places[number] if self.kinds.get(number) == LENGTH else (0, 0)
        return stop - start <= 1024 and bool(_WORD.fullmatch(self._source.peek(start, stop - start)))
