"""The table of formats, and telling them apart by content. No reader is imported until its format is found."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from mltool.errors import ModelError
from mltool.formats.origin import Origin
from mltool.formats.protobuf import fields_in_text
from mltool.formats.protobuf.wire import LENGTH, VARINT, Probe
from mltool.model.sources import Source

if TYPE_CHECKING:
    from mltool.model.model import Model

TABLE_MAGIC = bytes.fromhex("57fb808b247547db")

_HEAD = 1 << 16
_PROGRAM_DESC = re.compile(rb"\x0a[\x80-\xff]{0,9}[\x00-\x7f]\x08\x00\x10\xff{9}\x01")
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_TEXT_FIELDS = {
    "graphdef": {"node", "library", "versions"},
    "metagraph": {"meta_info_def", "graph_def"},
    "savedmodel": {"meta_graphs", "saved_model_schema_version"},
    "nodedef": {"op", "attr"},
    "tensorproto": {"dtype", "tensor_shape", "tensor_content"},
}


class Sample:
    """The parts of a file that tell its format."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.head = source.peek(0, _HEAD)

    @cached_property
    def message(self) -> Probe:
        return Probe(self.source, 0, self.source.size)

    @cached_property
    def is_text(self) -> bool:
        return not _BINARY.search(self.head)

    @cached_property
    def text_format(self) -> str | None:
        if self.is_text and not _JSON_OBJECT.match(self.head):
            text = b"\n".join(self.source.peek(0, 16 * _HEAD).splitlines()).decode("utf-8-sig", "replace")
            for field in fields_in_text.top_level(text):
                if found := next((name for name, fields in _TEXT_FIELDS.items() if field in fields), None):
                    return found
        return None

    def is_json_with(self, key: bytes) -> bool:
        tail = self.source.peek(max(0, self.source.size - _HEAD), _HEAD)
        return bool(_JSON_OBJECT.match(self.head)) and (key in self.head or key in tail)


def _is_safetensors(sample: Sample) -> bool:
    length = int.from_bytes(sample.head[:8], "little")
    return 2 <= length <= sample.source.size - 8 and sample.head[8:40].lstrip().startswith(b"{")


def _is_graph(message: Probe) -> bool:
    return message.child(1).is_word(2) or message.child(2).child(1).child(1).is_word(1)


def _is_meta_graph(message: Probe) -> bool:
    return message.kinds.get(1, LENGTH) == LENGTH and message.child(2).child(1).is_word(2)


def _is_saved_model(message: Probe) -> bool:
    return message.kinds.keys() <= {1, 2} and message.kinds.get(1) != LENGTH and _is_meta_graph(message.child(2))


def _is_onnx_model(message: Probe) -> bool:
    kinds = message.kinds
    if kinds.get(7) != LENGTH or kinds.get(1) == LENGTH or kinds.get(2, LENGTH) != LENGTH:
        return False
    # A TensorFlow tensor of integers has the same fields, but none of these.
    return 8 in kinds or message.is_word(2) or message.child(7).child(1).is_word(4) or not is_tensorflow_tensor(message)


def is_onnx_tensor(message: Probe) -> bool:
    kinds = message.kinds
    holds_data = kinds.keys() & {4, 5, 6, 7, 8, 9, 10, 11, 13} or 1 in kinds
    return kinds.get(2) == VARINT and 0 < message.number(2) < 64 and max(kinds) <= 16 and bool(holds_data)


def is_tensorflow_tensor(message: Probe) -> bool:
    kinds, shape = message.kinds, message.child(2)
    if not message.valid or kinds.get(1) != VARINT or not 0 < message.number(1) < 64 or max(kinds) > 18:
        return False
    shaped = kinds.get(2, LENGTH) == LENGTH and shape.valid and shape.kinds.items() <= {(2, LENGTH), (3, VARINT)}
    return shaped and kinds.get(3, VARINT) == VARINT and len(kinds) > 1


def _is_onnx(sample: Sample) -> bool:
    message = sample.message
    return not sample.is_text and (_is_onnx_model(message) or (message.valid and is_onnx_tensor(message)))


@dataclass(frozen=True)
class Format:
    function: str  # module:name, under this package
    recognises: Callable[[Sample], object]
    messages: tuple[str, ...] = ()  # The protobuf messages that are this format in memory.

    def reader(self) -> Callable[[Model, Origin], None]:
        module, name = self.function.split(":")
        reader: Callable[[Model, Origin], None] = getattr(import_module(f"{__package__}.{module}"), name)
        return reader


# In the order of testing: the surest signs come first. A TFLite file may end in a zip archive.
FORMATS = {
    "tflite": Format("tflite.reader:read", lambda s: s.head[4:8] == b"TFL3"),
    "gguf": Format("gguf.reader:read", lambda s: s.head.startswith(b"GGUF")),
    "npy": Format("npy:read", lambda s: s.head.startswith(b"\x93NUMPY")),
    "safetensors": Format("safetensors:read", lambda s: _is_safetensors(s) or s.is_json_with(b'"weight_map"')),
    "npz": Format("npz:read", lambda s: s.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))),
    "checkpoint": Format("tensorflow.checkpoint:read", lambda s: s.source.peek(s.source.size - 8, 8) == TABLE_MAGIC),
    "paddle": Format("paddle.reader:read", lambda s: _PROGRAM_DESC.match(s.head) or s.is_json_with(b'"base_code"')),
    "savedmodel": Format(
        "tensorflow.reader:read_saved_model", lambda s: _is_saved_model(s.message), ("tensorflow.SavedModel",)
    ),
    "metagraph": Format(
        "tensorflow.reader:read_meta_graph", lambda s: _is_meta_graph(s.message), ("tensorflow.MetaGraphDef",)
    ),
    "graphdef": Format(
        "tensorflow.reader:read_graph",
        lambda s: _is_graph(s.message),
        ("tensorflow.GraphDef", "mltool.tensorflow.Graph"),
    ),
    "onnx": Format("onnx.reader:read", _is_onnx, ("onnx.ModelProto", "onnx.TensorProto")),
    "nodedef": Format(
        "tensorflow.reader:read_node",
        lambda s: s.message.valid and s.message.kinds.get(1, LENGTH) == LENGTH and s.message.is_word(2),
        ("tensorflow.NodeDef", "mltool.tensorflow.Node"),
    ),
    "tensorproto": Format(
        "tensorflow.reader:read_tensor", lambda s: is_tensorflow_tensor(s.message), ("tensorflow.TensorProto",)
    ),
}


def recognise(sample: Sample) -> str | None:
    return next((name for name, row in FORMATS.items() if row.recognises(sample)), None) or sample.text_format


def detect(origin: Origin) -> str:
    sample = Sample(origin.source)
    if name := recognise(sample):
        return name
    from mltool.formats.impostors import describe

    raise ModelError(describe(sample.head, sample.is_text, origin.file_name, sample.source.size))
