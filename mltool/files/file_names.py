"""Names that Windows does not take for those of files."""

from __future__ import annotations

import os
import sys

_FORBIDDEN = frozenset('<>:"|?*').union(map(chr, range(32)))  # A colon would name a drive, or a stream within a file.


def is_file_name(name: str) -> bool:
    """Whether a file can have just this name, which has no folder in it."""
    if sys.platform != "win32":
        return True
    # Windows turns NUL or CON into a device, and drops a last dot or space. Its versions differ, so it is asked.
    path = f"C:\\{name}"
    return _FORBIDDEN.isdisjoint(name) and os.path.abspath(path) == path
