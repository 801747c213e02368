"""Text that the user wrote: a pattern, a rule file or a map."""

from __future__ import annotations

import io
import json

from mltool import limits
from mltool.errors import MltoolError, ModelError
from mltool.files import urls
from mltool.support.wording import byte_size


def read_text(path: str, limit: int = limits.RULE_FILE_BYTES) -> str:
    """From a path, a URL or standard input. A byte order mark, such as PowerShell writes, tells the encoding."""
    label = urls.shown(path)
    try:
        data = _first_bytes(path, limit + 1)
    except OSError as error:
        raise MltoolError(f"{label}: {error.strerror}") from None
    except ModelError as error:
        raise MltoolError(f"{label}: {error.cause}") from None
    if len(data) > limit:
        raise MltoolError(f"{label}: it is past the limit of {byte_size(limit)}")
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError:
        raise MltoolError(f"{label}: it is not UTF-8 text; save it as UTF-8") from None


def _first_bytes(path: str, count: int) -> bytes:
    if path == "-":
        with open(0, "rb", closefd=False) as file:
            return file.read(count)
    if not urls.is_url(path):
        with open(path, "rb") as file:
            return file.read(count)
    from mltool.files.remote.opening import locate

    folder, name = locate(path)
    if name is None:
        raise ModelError("it is a folder")
    return folder.open(name, "the file").peek(0, count)
