"""Cutting the large tensor payloads out of a protobuf file, so that protobuf's parser only gets the small rest."""

from __future__ import annotations

import os
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from mltool import limits
from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.formats.protobuf.schema import is_repeated
from mltool.formats.protobuf.wire import FIXED64, LENGTH, LONGEST_HEADER, read_field, varint
from mltool.support.wording import byte_size

LARGE = 1024
_WINDOW = 1 << 14
_KEY_FIELD = "cut_key"

# By the key left in a tensor message: the offset and size of each field that was cut out of it.
Cuts: TypeAlias = dict[int, dict[str, tuple[int, int]]]
_Part: TypeAlias = bytes | range  # Of the result. A long run of the file is only named, so that it is copied once.


class _Plan(NamedTuple):
    """What to do with a large field of one message type, by field number."""

    known: frozenset[int]  # A large field that our schema does not declare is dropped.
    enter: dict[int, Any]  # The messages that are skimmed in turn, with their types.
    cut: dict[int, str]  # The payloads that are left in the file, with their names.
    single: frozenset[int]  # protobuf merges these if they come twice, which a cut would defeat.
    plain_tags: frozenset[int]  # Small fields with these one-byte tags need no second look.
    key_tag: bytes  # The tag of `cut_key`, which only the types of tensors have.


@cache
def _plan(descriptor: Any) -> _Plan:
    key = descriptor.fields_by_name.get(_KEY_FIELD)
    messages = {field.number: field for field in descriptor.fields if field.message_type}
    enter, cut, key_tag = {}, {}, b""
    if key:
        # A tensor. What it holds in messages is compared by its bytes, and so stays whole.
        cut = {field.number: field.name for field in descriptor.fields if _is_payload(field)}
        key_tag = varint(key.number << 3 | FIXED64)
    else:
        enter = {number: field.message_type for number, field in messages.items()}
    single = frozenset(cut) | {number for number in enter if not is_repeated(messages[number])}
    plain_tags = frozenset(number << 3 | LENGTH for number in range(1, 16) if number not in single)
    return _Plan(frozenset(descriptor.fields_by_number), enter, cut, single, plain_tags, key_tag)


def _is_payload(field: Any) -> bool:
    if field.type == field.TYPE_BYTES:
        return not is_repeated(field)
    return is_repeated(field) and not field.message_type and field.name.endswith(("_val", "_data"))


def skim(source: Source, descriptor: Any) -> tuple[bytearray, Cuts]:
    """The file's message without its large payloads, and where those are."""
    skimmer = _Skimmer(source)
    parts = skimmer.message(0, source.size, descriptor, 0)
    skimmed = bytearray(sum(map(len, parts)))
    free = memoryview(skimmed)
    for part in parts:
        if isinstance(part, range):
            source.read_into(part.start, free[: len(part)])
        else:
            free[: len(part)] = part
        free = free[len(part) :]
    return skimmed, skimmer.cuts


def _past_small_fields(window: bytes, at: int, end: int, tags: frozenset[int]) -> int:
    """A wide graph is mostly small nodes. So sizes under 1024 are decoded here, with no call."""
    while at < end and window[at] in tags:
        size = window[at + 1]
        if size < 0x80:
            at += size + 2
        elif window[at + 2] < 8:
            at += (window[at + 2] << 7) + size - 0x80 + 3
        else:
            break
    return at


class _Skimmer:
    """One pass over one file. All that it keeps counts towards the limit on a model's structure."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.cuts: Cuts = {}
        self._kept = 0
        self._first_key = int.from_bytes(os.urandom(7)) + 1  # No file can hold a key of its own that passes for ours.

    def message(self, start: int, stop: int, descriptor: Any, depth: int) -> list[_Part]:
        if depth > limits.NESTING:
            raise ModelError(f"its messages are nested more than {limits.NESTING} deep")
        plan = _plan(descriptor)
        large = self._large_fields(start, stop, plan)
        parts: list[_Part] = []
        cuts = {}
        copied = start  # The bytes before this are in `parts`, or left out.
        for number, field_start, first, last in large:
            if number in plan.known and number not in plan.enter and number not in plan.cut:
                continue
            parts += self._keep(copied, field_start)
            copied = last
            if number in plan.enter:
                inner = self.message(first, last, plan.enter[number], depth + 1)
                parts += [varint(number << 3 | LENGTH), varint(sum(map(len, inner))), *inner]
            elif number in plan.cut:
                cuts[plan.cut[number]] = (first, last - first)
        parts += self._keep(copied, stop)
        if cuts:
            key = self._first_key + len(self.cuts)
            self.cuts[key] = cuts
            parts += [plan.key_tag, key.to_bytes(8, "little")]
        return parts

    def _large_fields(self, start: int, stop: int, plan: _Plan) -> list[tuple[int, int, int, int]]:
        """The number, start, content start and end of each large field that can be taken apart safely."""
        large = []
        seen: set[int] = set()
        repeated: set[int] = set()
        plain_tags = plan.plain_tags
        if LARGE < 1024:
            plain_tags = frozenset()  # The fast path below would pass over large fields.
        base = start
        while base < stop:
            window = self.source.read(base, min(_WINDOW, stop - base))
            end = len(window)
            if base + end != stop:
                end -= LONGEST_HEADER  # A header that may cross the edge is left to the next window.
            at = 0
            while (at := _past_small_fields(window, at, end - 2, plain_tags)) < end:
                number, kind, first, last = read_field(window, at)
                if number in plan.single:
                    if number in seen:
                        repeated.add(number)
                    seen.add(number)
                if kind == LENGTH and last - first >= LARGE:
                    large.append((number, base + at, base + first, base + last))
                at = last
            base += at
        if base > self.source.size == stop:
            raise ModelError(f"a field runs to byte {base}, but the file has {stop}; is it truncated?")
        if base > stop:
            raise ModelError(f"a field runs past the end of its message at byte {stop}; the file is corrupt")
        return [field for field in large if field[0] not in repeated]

    def _keep(self, start: int, stop: int) -> list[_Part]:
        self._kept += stop - start
        if self._kept > limits.STRUCTURE_BYTES:
            raise ModelError(f"without its tensors it is still past the limit of {byte_size(limits.STRUCTURE_BYTES)}")
        if stop <= start:
            return []
        if stop - start <= _WINDOW:
            return [self.source.read(start, stop - start)]  # It was just read, so a remote file still has it.
        return [range(start, stop)]
