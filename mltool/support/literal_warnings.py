"""Python warns of odd literals, such as "\\d", as it parses them. Those of a file are not the program's own."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_MESSAGES = r"(?s).*invalid (octal )?escape sequence|invalid \w+ literal"


@contextmanager
def literal_warnings_ignored() -> Iterator[None]:
    """`warnings.catch_warnings` swaps the list of filters, so threads that overlap put back each other's.

    This adds one entry to the list, and takes that entry out again.
    """
    filters: Any = warnings.filters
    entry = ("ignore", re.compile(_MESSAGES), Warning, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # Another thread has reset the filters.
            filters.remove(entry)
