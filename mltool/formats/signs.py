"""What the first bytes of each format look like. No reader is needed to tell."""

from __future__ import annotations

import codecs
import re

from mltool.formats.protobuf.wire import LENGTH, VARINT, Probe
from mltool.formats.sample import Sample

TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
PROGRAM_DESC = re.compile(rb"\x0a[\x80-\xff]{0,9}[\x00-\x7f]\x08\x00\x10\xff{9}\x01")
PADDLE_PARAMETERS = re.compile(rb"\x00{16}.\x00\x00\x00\x08", re.DOTALL)
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_SHARDS_OF_PYTORCH = re.compile(rb'"weight_map"\s*:\s*\{\s*"[^"]*"\s*:\s*"[^"]*\.(bin|pt|pth)"')
_SHARDS_OF_KERAS = re.compile(rb'"weight_map"\s*:\s*\{\s*"[^"]*"\s*:\s*(\[\s*)?"[^"]*\.h5"')
_KERAS_CONFIG = re.compile(rb'"class_name"\s*:\s*"[^"]*"\s*,\s*"config"\s*:\s*\{')
_NET = re.compile(rb"<(net[\s>]|!DOCTYPE\s+net\b)")
_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<")
CHECKPOINT_STATE = re.compile(rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*+(all_)?model_checkpoint_path")


def is_safetensors(sample: Sample) -> bool:
    if sample.is_json_with(b'"weight_map"'):
        return not is_pytorch(sample) and not is_keras(sample)
    length = int.from_bytes(sample.head[:8], "little")
    return 2 <= length <= sample.source.size - 8 and sample.head[8:40].lstrip().startswith(b"{")


def is_pytorch(sample: Sample) -> bool:
    if sample.is_json:
        return bool(_SHARDS_OF_PYTORCH.search(sample.head))
    return bool(_PICKLE.match(sample.head)) or sample.has_member(r"[^/]*/data\.pkl")


def is_keras(sample: Sample) -> bool:
    if sample.is_json:
        return bool(_SHARDS_OF_KERAS.search(sample.head) or _KERAS_CONFIG.search(sample.head, 0, 1024))
    if sample.has_member(r"config\.json") and sample.has_member(r"metadata\.json"):
        return True
    return sample.head.startswith(b"\x89HDF\r\n\x1a\n") or sample.has_member(r"model\.weights\.h5")


def is_openvino(sample: Sample) -> bool:
    head = sample.head[:4096]
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As Windows PowerShell writes text.
        head = head.decode("utf-16", "ignore").encode()
    return bool(_XML.match(head) and _NET.search(head))


def is_core_ml(sample: Sample) -> bool:
    """A version, a description with a named input, and the model in a field past those of the other formats."""
    if sample.is_text:
        return sample.is_json_with(b'"rootModelIdentifier"')
    message = sample.message
    if message.kinds.get(1) != VARINT or message.kinds.get(2) != LENGTH or 7 in message.kinds:
        return False
    return (message.valid and max(message.kinds) >= 200) or message.child(2).child(1).is_word(1)


def is_graph(message: Probe) -> bool:
    return message.child(1).is_word(2) or message.child(2).child(1).child(1).is_word(1)


def is_meta_graph(message: Probe) -> bool:
    return message.kinds.get(1, LENGTH) == LENGTH and message.child(2).child(1).is_word(2)


def is_saved_model(message: Probe) -> bool:
    return message.kinds.keys() <= {1, 2} and message.kinds.get(1) != LENGTH and is_meta_graph(message.child(2))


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


def is_onnx(sample: Sample) -> bool:
    message = sample.message
    return not sample.is_text and (_is_onnx_model(message) or (message.valid and is_onnx_tensor(message)))


def is_node(message: Probe) -> bool:
    return message.valid and message.kinds.get(1, LENGTH) == LENGTH and message.is_word(2)
