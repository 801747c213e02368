"""What the first bytes of each format look like. No reader is needed to tell.

A protobuf message has no magic number, so it is told by the numbers and wire types of its first fields. Many tests
come down to finding the name of an op where the format keeps one.
"""

from __future__ import annotations

import codecs
import re

from mltool.formats.protobuf.wire import LENGTH, VARINT, Probe
from mltool.formats.sample import Sample

TABLE_MAGIC = bytes.fromhex("57fb808b247547db")  # The end of a LevelDB table, which a checkpoint's index is.
# Paddle's program begins with block 0, whose parent is -1.
PROGRAM_DESC = re.compile(rb"\x0a[\x80-\xff]{0,9}[\x00-\x7f]\x08\x00\x10\xff{9}\x01")
PADDLE_PARAMETERS = re.compile(rb"\x00{16}.\x00\x00\x00\x08", re.DOTALL)
_PICKLE = re.compile(rb"\x80[\x02-\x05]")  # The opcode PROTO and its number.
_SHARDS_OF_PYTORCH = re.compile(rb'"weight_map"\s*:\s*\{\s*"[^"]*"\s*:\s*"[^"]*\.(bin|pt|pth)"')
_SHARDS_OF_KERAS = re.compile(rb'"weight_map"\s*:\s*\{\s*"[^"]*"\s*:\s*(\[\s*)?"[^"]*\.h5"')
_KERAS_CONFIG = re.compile(rb'"class_name"\s*:\s*"[^"]*"\s*,\s*"config"\s*:\s*\{')
_NET = re.compile(rb"<(net[\s>]|!DOCTYPE\s+net\b)")
_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<")
CHECKPOINT_STATE = re.compile(rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*+(all_)?model_checkpoint_path")

# The numbers of fields, by their message.
_CORE_ML_VERSION, _CORE_ML_DESCRIPTION = 1, 2
_CORE_ML_FIRST_MODEL_TYPE = 200
_DESCRIPTION_INPUT = _FEATURE_NAME = 1
_SAVED_MODEL_VERSION, _SAVED_MODEL_META_GRAPH = 1, 2
_META_GRAPH_INFO, _META_GRAPH_GRAPH = 1, 2
_GRAPH_NODE, _GRAPH_LIBRARY = 1, 2
_LIBRARY_FUNCTION = _FUNCTION_SIGNATURE = _SIGNATURE_NAME = 1
_NODE_NAME, _NODE_OP = 1, 2
_TENSOR_DTYPE, _TENSOR_SHAPE, _TENSOR_VERSION, _TENSOR_LAST = 1, 2, 3, 18
_SHAPE_DIM, _SHAPE_UNKNOWN_RANK = 2, 3
_ONNX_IR_VERSION, _ONNX_PRODUCER, _ONNX_GRAPH, _ONNX_OPSET = 1, 2, 7, 8
_ONNX_GRAPH_NODE = 1
_ONNX_NODE_OP = 4
_ONNX_TENSOR_DTYPE, _ONNX_TENSOR_LAST = 2, 16
_ONNX_TENSOR_CONTENTS = {1, 4, 5, 6, 7, 8, 9, 10, 11, 13}  # Its dims, its name, and where its values may be.

_DTYPE_CODES = range(1, 64)  # With room for types that ONNX and TensorFlow do not have yet.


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
    kinds = message.kinds
    if kinds.get(_CORE_ML_VERSION) != VARINT or kinds.get(_CORE_ML_DESCRIPTION) != LENGTH or _ONNX_GRAPH in kinds:
        return False
    if message.valid and max(kinds) >= _CORE_ML_FIRST_MODEL_TYPE:
        return True
    return message.child(_CORE_ML_DESCRIPTION).child(_DESCRIPTION_INPUT).is_word(_FEATURE_NAME)


def _is_absent_or(message: Probe, number: int, kind: int) -> bool:
    return message.kinds.get(number, kind) == kind


def _begins_with_a_node(graph: Probe) -> bool:
    return graph.child(_GRAPH_NODE).is_word(_NODE_OP)


def is_graph(message: Probe) -> bool:
    if _begins_with_a_node(message):
        return True
    function = message.child(_GRAPH_LIBRARY).child(_LIBRARY_FUNCTION)
    return function.child(_FUNCTION_SIGNATURE).is_word(_SIGNATURE_NAME)


def is_meta_graph(message: Probe) -> bool:
    return _is_absent_or(message, _META_GRAPH_INFO, LENGTH) and _begins_with_a_node(message.child(_META_GRAPH_GRAPH))


def is_saved_model(message: Probe) -> bool:
    kinds = message.kinds
    if kinds.keys() - {_SAVED_MODEL_VERSION, _SAVED_MODEL_META_GRAPH} or kinds.get(_SAVED_MODEL_VERSION) == LENGTH:
        return False
    return is_meta_graph(message.child(_SAVED_MODEL_META_GRAPH))


def _is_onnx_model(message: Probe) -> bool:
    kinds = message.kinds
    if kinds.get(_ONNX_GRAPH) != LENGTH or kinds.get(_ONNX_IR_VERSION) == LENGTH:
        return False
    if not _is_absent_or(message, _ONNX_PRODUCER, LENGTH):
        return False
    # A TensorFlow tensor of integers has the same fields, but no opset, producer or op.
    if _ONNX_OPSET in kinds or message.is_word(_ONNX_PRODUCER):
        return True
    if message.child(_ONNX_GRAPH).child(_ONNX_GRAPH_NODE).is_word(_ONNX_NODE_OP):
        return True
    return not is_tensorflow_tensor(message)


def _has_dtype(message: Probe, number: int) -> bool:
    return message.kinds.get(number) == VARINT and message.number(number) in _DTYPE_CODES


def is_onnx_tensor(message: Probe) -> bool:
    if not _has_dtype(message, _ONNX_TENSOR_DTYPE) or max(message.kinds) > _ONNX_TENSOR_LAST:
        return False
    return not _ONNX_TENSOR_CONTENTS.isdisjoint(message.kinds)


def is_tensorflow_tensor(message: Probe) -> bool:
    shape = message.child(_TENSOR_SHAPE)
    if not message.valid or not _has_dtype(message, _TENSOR_DTYPE) or max(message.kinds) > _TENSOR_LAST:
        return False
    if not _is_absent_or(message, _TENSOR_SHAPE, LENGTH) or not _is_absent_or(message, _TENSOR_VERSION, VARINT):
        return False
    is_a_shape = shape.valid and shape.kinds.items() <= {(_SHAPE_DIM, LENGTH), (_SHAPE_UNKNOWN_RANK, VARINT)}
    return is_a_shape and len(message.kinds) > 1


def is_onnx(sample: Sample) -> bool:
    message = sample.message
    return not sample.is_text and (_is_onnx_model(message) or (message.valid and is_onnx_tensor(message)))


def is_node(message: Probe) -> bool:
    return message.valid and _is_absent_or(message, _NODE_NAME, LENGTH) and message.is_word(_NODE_OP)
