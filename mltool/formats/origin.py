"""What a reader is given."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mltool import limits
from mltool.errors import ModelError
from mltool.files.folders import Folder
from mltool.files.sources import Source
from mltool.formats.sample import Sample
from mltool.support.wording import byte_size


@dataclass(frozen=True)
class Origin:
    """The file to start from, and the folder in which the model's other files are."""

    path: str  # What the user called the model. It is for messages; files are opened through the folder.
    folder: Folder
    name: str  # Of the file, within the folder. Empty for bytes that came from no file.
    source: Source
    is_whole_folder: bool = False  # The user named the folder, and not a file in it.

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.source)

    def beside(self, name: str, label: str | None = None) -> Origin:
        return replace(self, name=name, source=self.folder.open(name, label))

    def text(self) -> str:
        """With Unix line ends, and without the last one."""
        data = self.whole_bytes().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return decode_text(data).removesuffix("\n")

    def whole_text(self) -> str:
        """With its last line end, which is part of a template."""
        return decode_text(self.whole_bytes()).replace("\r\n", "\n")

    def whole_bytes(self) -> bytes:
        if self.source.size > limits.TEXT_BYTES:
            raise ModelError(f"it is past the limit of {byte_size(limits.TEXT_BYTES)} for text; save it as binary")
        return self.source.read(0, self.source.size)


def decode_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ModelError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None


def parse_json(text: str, what: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries = dict(pairs)
        if len(entries) < len(pairs):
            seen: set[str] = set()
            for key, _ in pairs:
                if key in seen:
                    raise ModelError(f"{what} has the key {key} twice")
                seen.add(key)
        return entries

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except RecursionError:
        raise ModelError(f"{what} is nested too deeply") from None
    except ValueError as error:
        cause = f"{what} is not valid JSON: {error}"
        written = text.rstrip()
        if not written.endswith("}") or getattr(error, "pos", 0) >= len(written):
            cause += "; is it truncated?"
        raise ModelError(cause) from None
