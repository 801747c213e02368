"""Reading the text of a pattern file, a rule file or a map."""

from __future__ import annotations

from mltool import limits
from mltool.errors import MltoolError
from mltool.wording import byte_size


def read_text(path: str, limit: int = limits.RULE_FILE_BYTES) -> str:
    try:
        with open(0 if path == "-" else path, encoding="utf-8-sig", closefd=path != "-") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise MltoolError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise MltoolError(f"{path}: it is not UTF-8 text (UTF-16, perhaps); save it as UTF-8") from None
    if len(text) > limit:
        raise MltoolError(f"{path}: it is past the limit of {byte_size(limit)}")
    return text
