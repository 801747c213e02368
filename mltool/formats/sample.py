"""The parts of a file that tell what it is."""

from __future__ import annotations

import re
from functools import cached_property
from typing import TYPE_CHECKING

from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.formats.protobuf import fields_in_text
from mltool.formats.protobuf.wire import Probe

if TYPE_CHECKING:
    from mltool.formats.archives import Archive

_HEAD = 1 << 16
_TEXT_HEAD = 1 << 20  # What is searched for the fields of a message in text format.
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")
# The top-level fields that tell each format, in protobuf's text format.
_TEXT_FIELDS = {
    "graphdef": {"node", "library", "versions"},
    "metagraph": {"meta_info_def", "graph_def"},
    "savedmodel": {"meta_graphs", "saved_model_schema_version"},
    "nodedef": {"op", "attr"},
    "tensorproto": {"dtype", "tensor_shape", "tensor_content"},
}


class Sample:
    """The start of a file, and what can be told from it. Each is worked out once, for detection and the reader."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.head = source.peek(0, _HEAD)

    @cached_property
    def message(self) -> Probe:
        return Probe(self.source, 0, self.source.size)

    @property
    def is_zip(self) -> bool:
        return self.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))

    @cached_property
    def archive(self) -> Archive:
        from mltool.formats.archives import Archive

        return Archive(self.source)

    def has_member(self, pattern: str) -> bool:
        """Whether it is a zip archive with such a file. A damaged one is left to the last row that takes a zip."""
        try:
            return self.is_zip and any(re.fullmatch(pattern, member.filename) for member in self.archive.members)
        except ModelError:
            return False

    @cached_property
    def is_text(self) -> bool:
        return not _BINARY.search(self.head)

    @cached_property
    def text_format(self) -> str | None:
        if not self.is_text or self.is_json:
            return None
        text = b"\n".join(self.source.peek(0, _TEXT_HEAD).splitlines()).decode("utf-8-sig", "replace")
        for field in fields_in_text.top_level(text):
            for format, fields in _TEXT_FIELDS.items():
                if field in fields:
                    return format
        return None

    @property
    def is_json(self) -> bool:
        return bool(_JSON_OBJECT.match(self.head))

    def is_json_with(self, key: bytes) -> bool:
        """Only the start and the end of the file are searched."""
        if not self.is_json:
            return False
        return key in self.head or key in self.source.peek(max(0, self.source.size - _HEAD), _HEAD)
