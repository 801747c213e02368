"""Regular expressions from users. They are RE2, whose time is linear in the text."""

from __future__ import annotations

from collections.abc import Callable

from mltool.errors import OptionError
from mltool.wording import decode


def full_matcher(expression: str) -> Callable[[str], bool]:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(expression.encode("utf-8", "replace"), options)
    except re2.error as error:
        cause = decode(error.args[0]) if isinstance(error.args[0], bytes) else error
        raise OptionError(f"the regular expression is not valid RE2: {cause}") from None
    return lambda text: compiled.fullmatch(text.encode("utf-8", "replace")) is not None
