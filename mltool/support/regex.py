"""Regular expressions from users. They are RE2, whose time is linear in the text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mltool.errors import OptionError
from mltool.support.wording import decode


def _compiled(expression: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(expression, options)
    except re2.error as error:
        cause = str(error)
        if isinstance(error.args[0], bytes):
            cause = decode(error.args[0])
        raise OptionError(f"the regular expression is not valid RE2: {cause}") from None


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "replace")


def full_matcher(expression: str) -> Callable[[str], bool]:
    compiled = _compiled(_bytes(expression))
    return lambda text: compiled.fullmatch(_bytes(text)) is not None


def gap_matcher(texts: Sequence[str]) -> Callable[[str], list[str] | None]:
    """For a name that is these texts with something between each two: what that is, each as short as can be."""
    import re2

    compiled = _compiled(b"(?s)" + b"(.+?)".join(re2.escape(_bytes(text)) for text in texts))

    def gaps(name: str) -> list[str] | None:
        found = compiled.fullmatch(_bytes(name))
        if found is None:
            return None
        return [decode(group) for group in found.groups()]

    return gaps
