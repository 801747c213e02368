"""Small pieces of text that messages and reports share."""

from __future__ import annotations

import itertools
import operator
import re
import sys
from collections.abc import Collection, Iterable, Sequence

_MOST_SUGGESTED = 3
_SUGGESTION_POOL = 1000
_SUGGESTION_LENGTH = 300
_LEAST_SIMILARITY = 0.7
_ROUNDS_TO_1000 = 999.95  # With one decimal.


def decode(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")


def printable(text: str) -> str:
    """`text` with line breaks, terminal escapes and other invisible characters spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shell_word(text: str) -> str:
    """`text` as one argument of a command to paste. On Windows that is into cmd or PowerShell."""
    if sys.platform != "win32":
        import shlex

        return shlex.quote(text)
    if re.fullmatch(r"[\w./\\:=+-]+", text):
        return text
    # cmd knows only double quotes. Within them a backslash is doubled only where a quote follows it.
    escaped = re.sub(r'(\\*)"', r'\1\1""', text)
    escaped = re.sub(r"(\\+)\Z", r"\1\1", escaped)
    return f'"{escaped}"'


def counted(count: int, noun: str, plural: str | None = None) -> str:
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {plural or noun + 's'}"


def listed(words: Sequence[str], most: int = 5) -> str:
    text = ", ".join(words[:most])
    if len(words) > most:
        text += f" and {len(words) - most:,} more"
    return text


def byte_size(count: float) -> str:
    if count < 1024:
        return f"{count:.0f} B"
    for unit in ("KiB", "MiB", "GiB"):
        count /= 1024
        if count < 1024:
            return f"{count:.1f} {unit}"
    return f"{count / 1024:,.1f} TiB"


def short_count(count: float) -> str:
    if count < _ROUNDS_TO_1000:
        return f"{count:.0f}"
    for unit in ("K", "M", "G"):
        count /= 1000
        if count < _ROUNDS_TO_1000:
            return f"{count:.1f} {unit}"
    return f"{count / 1000:,.1f} T"


def shape_text(shape: Iterable[int | str | None] | None) -> str:
    if shape is None:
        return "?"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def closest(word: str, known: Iterable[str], most: int = 3) -> list[str]:
    """The known names that `word` was probably meant to be, best first."""
    import difflib

    wanted = word.lower()
    by_lower = {name.lower(): name for name in known}
    if wanted in by_lower:
        return [by_lower[wanted]]
    endings = (f".{wanted}", f"/{wanted}")
    found = [name for name in by_lower if name.endswith(endings)][:most]
    if not found and len(wanted) <= _SUGGESTION_LENGTH:
        # difflib is slow, so it only sees the names that share the most at both ends.
        pool = sorted(by_lower, key=lambda name: -_shared(name, wanted) - _shared(name[::-1], wanted[::-1]))
        pool = pool[:_SUGGESTION_POOL]
        found = difflib.get_close_matches(wanted, pool, most, cutoff=_LEAST_SIMILARITY)
    if not found:
        found = [name for name in by_lower if wanted in name][:most]
    return [by_lower[name] for name in found]


def _shared(left: str, right: str) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(operator.eq, left, right)))


def did_you_mean(word: str, known: Iterable[str], most: int = _MOST_SUGGESTED) -> str:
    """A clause to end a message with, or nothing if no name is close."""
    names = closest(word, known, most)
    if not names:
        return ""
    return f"; did you mean {' or '.join(names)}?"


def name_hint(word: str, known: Collection[str]) -> str:
    """As `did_you_mean`, where a glob is allowed. For a part of many names, that is what was wanted."""
    count = sum(word in name for name in known)
    if count > _MOST_SUGGESTED and len(word) > 2 and not set(word) & set("*?["):
        return f"; {shell_word(f'*{word}*')} selects the {count:,} names that contain it"
    return did_you_mean(word, known)
