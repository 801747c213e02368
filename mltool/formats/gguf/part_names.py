"""The names of the files of a split model, such as `NAME-00002-of-00003.gguf`."""

from __future__ import annotations

import re

_PART = re.compile(r"(?P<stem>.*)-(?P<number>[0-9]{5})-of-(?P<count>[0-9]{5})\.gguf", re.DOTALL)


def part_names(name: str) -> list[str]:
    """Of all the parts in order, if `name` is that of a part. Else none."""
    found = _PART.fullmatch(name)
    if not found or not 1 <= int(found["number"]) <= int(found["count"]):
        return []
    return [f"{found['stem']}-{number:05}-of-{found['count']}.gguf" for number in range(1, int(found["count"]) + 1)]


def split_model_of(name: str) -> str:
    """What the names of all parts of one model have in common. Any other name stands for itself."""
    found = _PART.fullmatch(name)
    if not found:
        return name
    return f"{found['stem']}/{found['count']}"
