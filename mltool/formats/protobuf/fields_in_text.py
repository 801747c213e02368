"""The field names in a text protobuf. protobuf's parser stops at the first that it does not know, or names none."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

# Comments and strings are matched only so that the names and brackets in them are passed over.
_TOKEN = re.compile(
    r"""
    \#[^\n]*+ | "(?:[^"\\\n]++|\\.)*+"? | '(?:[^'\\\n]++|\\.)*+'?
    | (?P<name>[A-Za-z_]\w*+)(?=(?:\s++|\#[^\n]*+)*+[:{<\[]) | \w++
    | (?P<open>[{<]) | (?P<close>[}>])
    """,
    re.VERBOSE,
)


def _fields(text: str) -> Iterator[tuple[int, str, int]]:
    """The depth, name and position of every field."""
    depth = 0
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "name":
            yield depth, token["name"], token.start()
        elif token.lastgroup == "open":
            depth += 1
        elif token.lastgroup == "close":
            depth = max(0, depth - 1)


def is_deeper_than(text: str, most: int) -> bool:
    return any(depth > most for depth, _, _ in _fields(text))


def top_level(text: str) -> Iterator[str]:
    return (name for depth, name, _ in _fields(text) if depth == 0)


def unknown(text: str, descriptor: Any) -> Iterator[tuple[str, int, Any]]:
    """The name and line of each field that the schema lacks, and the message type that it stands in."""
    types = [descriptor]  # The message type at each depth. None within a field that has none, or is unknown.
    line, counted_to = 1, 0
    for depth, name, position in _fields(text):
        del types[depth + 1 :]
        if len(types) == depth + 1 and types[depth] is not None:
            field = types[depth].fields_by_name.get(name)
            types.append(field and field.message_type)
            if field is None:
                line += text.count("\n", counted_to, position)
                counted_to = position
                yield name, line, types[depth]
