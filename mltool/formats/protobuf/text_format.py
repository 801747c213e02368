"""Parsing the protobuf text format."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from typing import Any

from google.protobuf import text_format

from mltool import limits
from mltool.errors import ModelError
from mltool.formats.protobuf import fields_in_text
from mltool.formats.protobuf.schema import Message, message_class
from mltool.formats.protobuf.text_lines import short_lines
from mltool.support.literal_warnings import literal_warnings_ignored
from mltool.support.wording import did_you_mean

_TOO_DEEP = f"its messages are nested more than {limits.NESTING} deep"
_MOST_WARNINGS = 10
_LONGEST_CAUSE = 160


def parse_text(text: str, name: str, warn: Callable[[str], None] | None = None) -> Message:
    """Unknown fields are skipped. `warn` hears of them, for messages that our schema declares in full."""
    if fields_in_text.is_deeper_than(text, limits.NESTING):
        raise ModelError(_TOO_DEEP)
    if warn is None:
        return _parse(text, name, lenient=True)
    try:
        return _parse(text, name, lenient=False)
    except ModelError:
        message = _parse(text, name, lenient=True)
    first_uses: dict[str, tuple[int, Any]] = {}
    for field, line, holder in fields_in_text.unknown(text, message.DESCRIPTOR):
        first_uses.setdefault(field, (line, holder))
    for field, (line, holder) in list(first_uses.items())[:_MOST_WARNINGS]:
        warn(f"line {line}: skipped the unknown field {field}{did_you_mean(field, holder.fields_by_name, 1)}")
    if not 0 < len(first_uses) <= _MOST_WARNINGS:
        warn(f"skipped other unknown fields: {', '.join(list(first_uses)[_MOST_WARNINGS:]) or 'extensions'}")
    return message


def _parse(text: str, name: str, *, lenient: bool) -> Message:
    message = message_class(name)()
    lines = (line.text for line in short_lines(text))
    try:
        with literal_warnings_ignored():
            text_format.ParseLines(lines, message, allow_unknown_field=lenient)  # type: ignore[attr-defined]
    except RecursionError:
        raise ModelError(_TOO_DEEP) from None
    except text_format.ParseError as error:
        raise ModelError(_syntax_error(error, text)) from None
    except (ValueError, TypeError, OverflowError) as error:
        raise ModelError(f"a value in it is not valid: {str(error)[:_LONGEST_CAUSE]}") from None
    return message


def _syntax_error(error: Any, text: str) -> str:
    cause = re.sub(r"^\d+(:\d+)? : ", "", str(error)).replace("mltool.tensorflow.", "")
    if error.GetLine() is None:
        return f"syntax error: {cause[:_LONGEST_CAUSE]}"
    given = next(itertools.islice(short_lines(text), error.GetLine() - 1, None))
    line = given.row
    column = given.shift + error.GetColumn()
    # protobuf quotes the whole line, which may hold megabytes of tensor.
    quote = cause.rfind("': ")
    if cause.startswith("'") and quote > 0:
        cause = cause[quote + 3 :]
    content = text.rstrip()
    message = f"syntax error at line {line}, column {column}: {cause[:_LONGEST_CAUSE].rstrip('.')}"
    if line > content.count("\n") and not content.endswith(("}", ">")):
        return f"{message}; is it truncated?"
    return message
