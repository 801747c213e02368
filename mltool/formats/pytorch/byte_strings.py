"""The ways in which a pickle spells bytes, each as a source that leaves them in the file."""

from __future__ import annotations

import bisect
import threading

from mltool.errors import ModelError
from mltool.files.sources import Memory, Source
from mltool.formats.pytorch.inert import Call, StoredBytes, StoredText

_BLOCK = 1 << 17
_FIRST_OF_TWO_BYTES = (b"\xc2", b"\xc3")  # In UTF-8, of the characters from 128 to 255.
_NOT_LATIN1 = "the text that stands for its bytes is damaged"


def source_of(value: object, size: int | None = None) -> Source | None:
    """None if the value is no byte string. `size` is what it should have, and saves counting."""
    if isinstance(value, Call) and value.name == "builtins.bytearray" and len(value.arguments) == 1:
        value = value.arguments[0]
    match value:
        case StoredBytes():
            return value.source
        case Call(name="builtins.bytes" | "builtins.bytearray", arguments=()):
            return Memory(b"")
        case Call(name="_codecs.encode", arguments=(StoredText() as text, "latin1")):
            return _Latin1(text.source, size)
        case Call(name="_codecs.encode", arguments=(str(text), "latin1")) | str(text):  # Python 2's str is bytes.
            return Memory(_latin1(text.encode()))
    return None


def _latin1(utf8: bytes) -> bytes:
    try:
        return utf8.decode().encode("latin1")
    except UnicodeError:
        raise ModelError(_NOT_LATIN1) from None


class _Latin1(Source):
    """Protocol 2 writes a byte as a character, of one or two bytes. Blocks are found as reading reaches them."""

    label = "its byte string"

    def __init__(self, text: Source, size: int | None) -> None:
        self._text = text
        self._lock = threading.Lock()
        self._text_starts = [0]  # Where each block starts in the text,
        self._starts = [0]  # and in the bytes that the text stands for.
        if size is None or not text.size / 2 <= size <= text.size:
            self._find_blocks(text.size)
            size = self._starts[-1]
        self.size = size

    def _find_blocks(self, stop: int) -> None:
        with self._lock:
            while self._starts[-1] <= stop and self._text_starts[-1] < self._text.size:
                data = self._text.peek(self._text_starts[-1], _BLOCK)
                if len(data) == _BLOCK and data.endswith(_FIRST_OF_TWO_BYTES):
                    data = data[:-1]
                size = len(_latin1(data))
                self._text_starts.append(self._text_starts[-1] + len(data))
                self._starts.append(self._starts[-1] + size)

    def _read(self, offset: int, size: int) -> bytes:
        if not size:
            return b""
        stop = offset + size
        self._find_blocks(stop)
        found = self._starts[-1]
        if found < stop or (stop == self.size and found > stop):
            raise ModelError(f"its byte string should have {self.size:,} bytes, and does not")
        first = bisect.bisect_right(self._starts, offset) - 1
        last = bisect.bisect_left(self._starts, stop)
        text = self._text.read(self._text_starts[first], self._text_starts[last] - self._text_starts[first])
        skipped = offset - self._starts[first]
        return _latin1(text)[skipped : skipped + size]
