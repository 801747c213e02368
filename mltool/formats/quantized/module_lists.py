"""Lists of modules in a `quantization_config`: those that are quantized, and those that are left out."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property

from mltool.errors import MltoolError
from mltool.support.regex import full_matcher

_CLASS = re.compile(r"[A-Z]\w*")
_MOST_REGEXES = 1000


def names_in(value: object) -> list[str]:
    if not isinstance(value, list):
        return []
    return [each for each in value if isinstance(each, str)]


class ModuleList:
    """As compressed-tensors reads one: whole names, `re:` and a regex for the start of a name, and classes."""

    def __init__(self, entries: object) -> None:
        self.names = set(names_in(entries))
        self._regexes = [name.removeprefix("re:") for name in self.names if name.startswith("re:")]
        self._readable = [regex for regex in self._regexes[:_MOST_REGEXES] if _is_readable(regex)]

    def names_module(self, module: str) -> bool:
        return module in self.names or (bool(self._readable) and self._matches(module))

    @cached_property
    def is_open(self) -> bool:
        """It may mean modules that it does not name: a file does not record classes, and RE2 has no look-arounds."""
        return len(self._readable) < len(self._regexes) or any(map(_CLASS.fullmatch, self.names))

    @cached_property
    def _matches(self) -> Callable[[str], bool]:
        return full_matcher("|".join(f"(?:{regex}).*" for regex in self._readable))


def _is_readable(regex: str) -> bool:
    try:
        full_matcher(f"(?:{regex}).*")
    except MltoolError:
        return False
    return True
