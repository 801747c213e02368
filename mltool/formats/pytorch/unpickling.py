"""The pickle machine, with imports and calls only written down. Python's `pickletools` describes the opcodes.

`pickletools.genops` is not used, since it reads every byte string whole, and those may be a model's arrays.
"""

from __future__ import annotations

import codecs
import struct
from collections.abc import Callable
from typing import Any

from mltool import limits
from mltool.errors import ModelError
from mltool.files.sources import Source, Window
from mltool.formats.pytorch.inert import DICT, SET, Call, Name, StoredBytes, StoredText
from mltool.support.literal_warnings import literal_warnings_ignored
from mltool.support.wording import decode

_BUFFER = 1 << 16
_LONGEST_HELD_TEXT = 1024
_LONGEST_INTEGER = 256  # In bytes.
_NEWEST_PROTOCOL = 5
_STOP = ord(".")


class Ledger:
    """What all the pickles of one file have named, and how large they were."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        self.opcodes = 0
        self.text_bytes = 0


class Machine:
    """Reads one pickle. `resolve` gives the value of a persistent id, which is how torch refers to a storage."""

    def __init__(self, source: Source, start: int, ledger: Ledger, resolve: Callable[[Any], Any]) -> None:
        self.position = start
        self.calls: list[Call] = []  # Also those whose result the pickle throws away.
        self._source, self._ledger, self._resolve = source, ledger, resolve
        self._buffer = b""
        self._buffer_start = start
        self._stack: list[Any] = []
        self._stacks_below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def load(self) -> Any:
        while True:
            start = self.position
            opcode = self.take(1)[0]
            self._ledger.opcodes += 1
            if self._ledger.opcodes > limits.PICKLE_OPCODES:
                raise ModelError(f"its pickle is past the limit of {limits.PICKLE_OPCODES:,} opcodes")
            try:
                if opcode == _STOP:
                    return self.pop()
                if opcode in _VALUES:
                    self.push(_VALUES[opcode](self))
                elif opcode in _ACTIONS:
                    _ACTIONS[opcode](self)
                else:
                    raise _Damage(f"0x{opcode:02x} is no opcode")
            except _Damage as damage:
                raise ModelError(f"its pickle is damaged at byte {start:,}: {damage}") from None

    # Bytes.

    def take(self, size: int) -> bytes:
        start = self.position - self._buffer_start
        if start + size > len(self._buffer):
            self._require(size)
            self._buffer = self._source.peek(self.position, max(size, _BUFFER))
            self._buffer_start = self.position
            start = 0
        self.position += size
        return self._buffer[start : start + size]

    def skip(self, size: int) -> Source:
        self._require(size)
        self.position += size
        return Window(self._source, self.position - size, size, "its byte string")

    def _require(self, size: int) -> None:
        if self.position + size > self._source.size:
            raise ModelError(f"its pickle breaks off after {self._source.size:,} bytes; is it truncated?")

    def unsigned(self, width: int) -> int:
        return int.from_bytes(self.take(width), "little")

    def line(self) -> bytes:
        line = bytearray()
        while (byte := self.take(1)) != b"\n":
            line += byte
            if len(line) > _BUFFER:
                raise _Damage("a line does not end")
        return bytes(line)

    # Numbers and strings.

    def integer(self, size: int) -> int:
        if size > _LONGEST_INTEGER:
            raise _Damage(f"an integer has {size:,} bytes")
        return int.from_bytes(self.take(size), "little", signed=True)

    def written(self, parse: Callable[[bytes], Any]) -> Any:
        """Protocol 0 has each value as a line of text."""
        line = self.line()
        try:
            with literal_warnings_ignored():
                return parse(line)
        except ValueError:
            raise _Damage(f"{decode(line[:20])} is not the number or string that its opcode calls for") from None

    def text(self, size: int) -> str | StoredText:
        self._ledger.text_bytes += size
        if size > _LONGEST_HELD_TEXT:
            return StoredText(self.skip(size))
        return decode(self.take(size))

    def python2_string(self, size: int) -> str | StoredBytes:
        """It may be text or bytes."""
        if size > _LONGEST_HELD_TEXT:
            return StoredBytes(self.skip(size))
        data = self.take(size)
        if data.isascii():
            return data.decode()
        return StoredBytes(Window(self._source, self.position - size, size, "its byte string"))

    # The stack and the memo.

    def push(self, value: Any) -> None:
        self._stack.append(value)

    def top(self) -> Any:
        if not self._stack:
            raise _Damage("it uses a value that it has not made")
        return self._stack[-1]

    def pop(self) -> Any:
        self.top()  # It raises if there is none.
        return self._stack.pop()

    def pop_several(self, count: int) -> list[Any]:
        return [self.pop() for _ in range(count)][::-1]

    def discard(self) -> None:
        if self._stack:
            self.pop()
        else:
            self.pop_to_mark()

    def mark(self) -> None:
        self._stacks_below_marks.append(self._stack)
        self._stack = []

    def pop_to_mark(self) -> list[Any]:
        if not self._stacks_below_marks:
            raise _Damage("it ends a group that it has not begun")
        values = self._stack
        self._stack = self._stacks_below_marks.pop()
        return values

    def remember(self, key: int | None = None) -> None:
        if key is None:
            key = len(self._memo)
        self._memo[key] = self.top()

    def recall(self, key: int) -> Any:
        if key not in self._memo:
            raise _Damage(f"it refers to value {key}, which it has not made")
        return self._memo[key]

    # Containers and objects.

    def extend(self, items: list[Any]) -> None:
        target = self.top()
        if isinstance(target, list):
            target.extend(items)
        else:
            self._object().items.extend(items)

    def update(self, keys_and_values: list[Any]) -> None:
        self._object().entries.extend(_pairs(keys_and_values))

    def set_state(self) -> None:
        state = self.pop()
        target = self._object()
        if target.state is not None:
            raise _Damage("it sets the state of an object twice")
        target.state = state

    def _object(self) -> Call:
        target = self.top()
        if not isinstance(target, Call):
            raise _Damage("it puts values into something that is no object")
        return target

    def name(self, module: Any, attribute: Any) -> Name:
        if not isinstance(module, str) or not isinstance(attribute, str):
            raise _Damage("it imports something whose name is no short string")
        name = Name.of(module, attribute)
        self._ledger.names[name.text] = None
        return name

    def written_name(self) -> Name:
        return self.name(decode(self.line()), decode(self.line()))

    def call(self, callee: Any, arguments: Any, keywords: Any = None) -> Call:
        if not isinstance(arguments, tuple):
            raise _Damage("the arguments of a call are no tuple")
        call = Call(callee, arguments)
        if isinstance(keywords, Call) and keywords.entries:
            call.items.append(keywords)
        self.calls.append(call)
        return call

    def instance(self) -> Call:
        self.top()  # It raises if there is no callee.
        callee, *arguments = self.pop_to_mark()
        return self.call(callee, tuple(arguments))

    def persistent(self, identifier: Any) -> Any:
        return self._resolve(identifier)

    def require_protocol(self) -> None:
        if (protocol := self.unsigned(1)) > _NEWEST_PROTOCOL:
            raise _Damage(f"protocol {protocol} is not known")


class _Damage(Exception):
    """What is wrong with one opcode. `Machine.load` makes a ModelError of it, which also says where."""


def _pairs(values: list[Any]) -> list[tuple[Any, Any]]:
    if len(values) % 2:
        raise _Damage("a key of a dict has no value")
    return list(zip(values[::2], values[1::2], strict=True))


def _written_integer(line: bytes) -> int:
    if line in (b"00", b"01"):  # False and True, before protocol 2.
        return line == b"01"
    if len(line) > 2 * _LONGEST_INTEGER:
        raise ValueError
    return int(line.removesuffix(b"L"))


def _written_string(line: bytes) -> str:
    return codecs.decode(line[1:-1], "unicode_escape")


def _written_unicode(line: bytes) -> str:
    return line.decode("raw_unicode_escape").encode("utf-8", "backslashreplace").decode()


def _outside_buffer(machine: Machine) -> None:
    raise ModelError("its pickle refers to buffers that were saved apart from it; save it without a buffer_callback")


def _by_opcode(table: dict[str, Callable[[Machine], Any]]) -> dict[int, Callable[[Machine], Any]]:
    return {ord(character): action for character, action in table.items()}


# The opcodes that push one value.
_VALUES = _by_opcode(
    {
        "N": lambda m: None,  # NONE
        "\x88": lambda m: True,  # NEWTRUE
        "\x89": lambda m: False,  # NEWFALSE
        "I": lambda m: m.written(_written_integer),  # INT
        "L": lambda m: m.written(_written_integer),  # LONG
        "J": lambda m: m.integer(4),  # BININT
        "K": lambda m: m.unsigned(1),  # BININT1
        "M": lambda m: m.unsigned(2),  # BININT2
        "\x8a": lambda m: m.integer(m.unsigned(1)),  # LONG1
        "\x8b": lambda m: m.integer(m.unsigned(4)),  # LONG4
        "F": lambda m: m.written(float),  # FLOAT
        "G": lambda m: struct.unpack(">d", m.take(8))[0],  # BINFLOAT
        "S": lambda m: m.written(_written_string),  # STRING
        "T": lambda m: m.python2_string(m.unsigned(4)),  # BINSTRING
        "U": lambda m: m.python2_string(m.unsigned(1)),  # SHORT_BINSTRING
        "V": lambda m: m.written(_written_unicode),  # UNICODE
        "\x8c": lambda m: m.text(m.unsigned(1)),  # SHORT_BINUNICODE
        "X": lambda m: m.text(m.unsigned(4)),  # BINUNICODE
        "\x8d": lambda m: m.text(m.unsigned(8)),  # BINUNICODE8
        "C": lambda m: StoredBytes(m.skip(m.unsigned(1))),  # SHORT_BINBYTES
        "B": lambda m: StoredBytes(m.skip(m.unsigned(4))),  # BINBYTES
        "\x8e": lambda m: StoredBytes(m.skip(m.unsigned(8))),  # BINBYTES8
        "\x96": lambda m: StoredBytes(m.skip(m.unsigned(8))),  # BYTEARRAY8
        ")": lambda m: (),  # EMPTY_TUPLE
        "\x85": lambda m: (m.pop(),),  # TUPLE1
        "\x86": lambda m: tuple(m.pop_several(2)),  # TUPLE2
        "\x87": lambda m: tuple(m.pop_several(3)),  # TUPLE3
        "t": lambda m: tuple(m.pop_to_mark()),  # TUPLE
        "]": lambda m: [],  # EMPTY_LIST
        "l": Machine.pop_to_mark,  # LIST
        "}": lambda m: Call(DICT),  # EMPTY_DICT
        "d": lambda m: Call(DICT, entries=_pairs(m.pop_to_mark())),  # DICT
        "\x8f": lambda m: Call(SET),  # EMPTY_SET
        "\x91": lambda m: Call(SET, items=m.pop_to_mark()),  # FROZENSET
        "2": Machine.top,  # DUP
        "g": lambda m: m.recall(m.written(int)),  # GET
        "h": lambda m: m.recall(m.unsigned(1)),  # BINGET
        "j": lambda m: m.recall(m.unsigned(4)),  # LONG_BINGET
        "c": Machine.written_name,  # GLOBAL
        "\x93": lambda m: m.name(*m.pop_several(2)),  # STACK_GLOBAL
        "\x82": lambda m: m.name("copyreg", f"extension {m.unsigned(1)}"),  # EXT1
        "\x83": lambda m: m.name("copyreg", f"extension {m.unsigned(2)}"),  # EXT2
        "\x84": lambda m: m.name("copyreg", f"extension {m.unsigned(4)}"),  # EXT4
        "R": lambda m: m.call(*m.pop_several(2)),  # REDUCE
        "\x81": lambda m: m.call(*m.pop_several(2)),  # NEWOBJ
        "\x92": lambda m: m.call(*m.pop_several(3)),  # NEWOBJ_EX
        "i": lambda m: m.call(m.written_name(), tuple(m.pop_to_mark())),  # INST
        "o": Machine.instance,  # OBJ
        "P": lambda m: m.persistent(decode(m.line())),  # PERSID
        "Q": lambda m: m.persistent(m.pop()),  # BINPERSID
    }
)
# The opcodes that push nothing.
_ACTIONS = _by_opcode(
    {
        "\x80": Machine.require_protocol,  # PROTO
        "\x95": lambda m: m.take(8),  # FRAME
        "(": Machine.mark,  # MARK
        "0": Machine.discard,  # POP
        "1": Machine.pop_to_mark,  # POP_MARK
        "p": lambda m: m.remember(m.written(int)),  # PUT
        "q": lambda m: m.remember(m.unsigned(1)),  # BINPUT
        "r": lambda m: m.remember(m.unsigned(4)),  # LONG_BINPUT
        "\x94": Machine.remember,  # MEMOIZE
        "a": lambda m: m.extend([m.pop()]),  # APPEND
        "e": lambda m: m.extend(m.pop_to_mark()),  # APPENDS
        "\x90": lambda m: m.extend(m.pop_to_mark()),  # ADDITEMS
        "s": lambda m: m.update(m.pop_several(2)),  # SETITEM
        "u": lambda m: m.update(m.pop_to_mark()),  # SETITEMS
        "b": Machine.set_state,  # BUILD
        "\x97": _outside_buffer,  # NEXT_BUFFER
        "\x98": Machine.top,  # READONLY_BUFFER
    }
)
