"""The table of formats: how to recognise each, find it in a folder and read it. No reader is imported until needed."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from importlib import import_module
from types import MappingProxyType
from typing import Any, NamedTuple

from mltool.errors import ModelError
from mltool.formats import signs
from mltool.formats.origin import Origin
from mltool.formats.sample import Sample


def imported(function: str) -> Any:
    """The function that `module:name` stands for, under this package."""
    module, name = function.split(":")
    return getattr(import_module(f"{__package__}.{module}"), name)


class Part(NamedTuple):
    """A file that belongs to a model, but is not the one to start from."""

    recognises: Callable[[Origin], object]
    entry: str  # A function from its origin to the name of the file to start from, or None.


class Format(NamedTuple):
    """A row of the table. Functions that live in a format's package are given as `module:name`."""

    reader: str  # From an origin to a model.
    recognises: Callable[[Sample], object]
    messages: tuple[str, ...] = ()  # The protobuf messages that are this format in memory.
    # Messages that are only a part of it, each with the numbers of the fields that hold it, from the inside out.
    inner_messages: Mapping[str, tuple[int, ...]] = MappingProxyType({})
    entry_names: tuple[str, ...] = ()  # A folder with a file of such a name is this model, whatever else it holds.
    entry_rank: int = 1  # Where the names of two formats are in one folder, the lower rank wins.
    entry_endings: tuple[str, ...] = ()  # Such a file leads a model, and those that begin as it does belong to it.
    # Such files often lie beside the model that was made from them, so a folder means one only if it has no other.
    yields: bool = False
    parts: tuple[Part, ...] = ()
    # Beside a file of this name, config.json is the model's graph: neither a second model nor Hugging Face's settings.
    weights_of_config: str | None = None
    inferring_reader: str | None = None  # From an origin and the sizes of inputs to a model with inferred shapes.


# In the order of testing: the surest signs come first. A TFLite file may end in a zip archive.
FORMATS = {
    "tflite": Format("tflite.reader:read", lambda s: s.head[4:8] == b"TFL3"),
    "gguf": Format("gguf.reader:read", lambda s: s.head.startswith(b"GGUF")),
    "npy": Format("npy:read", lambda s: s.head.startswith(b"\x93NUMPY")),
    "safetensors": Format(
        "safetensors:read",
        signs.is_safetensors,
        entry_endings=(".safetensors.index.json",),
    ),
    "pytorch": Format("pytorch.reader:read", signs.is_pytorch, yields=True),
    "keras": Format("keras.reader:read", signs.is_keras, yields=True, weights_of_config="model.weights.h5"),
    "openvino": Format(
        "openvino.reader:read",
        signs.is_openvino,
        yields=True,
        parts=(Part(lambda o: o.name.endswith(".bin"), "entry_points:xml_of_weights"),),
    ),
    "npz": Format("npz:read", lambda s: s.is_zip),
    "checkpoint": Format(
        "tensorflow.checkpoint:read",
        lambda s: s.source.peek(s.source.size - 8, 8) == signs.TABLE_MAGIC,
        entry_names=("checkpoint",),
        entry_endings=(".index",),
        parts=(
            Part(lambda o: re.search(r"\.data-\d{5}-of-\d{5}\Z", o.name), "tensorflow.checkpoint:index_of_shard"),
            Part(lambda o: signs.CHECKPOINT_STATE.match(o.sample.head), "tensorflow.checkpoint:current_index"),
        ),
    ),
    "paddle": Format(
        "paddle.reader:read",
        lambda s: signs.PROGRAM_DESC.match(s.head) or s.is_json_with(b'"base_code"'),
        entry_names=("__model__", "__model__.json"),
        entry_endings=(".pdmodel",),
        parts=(
            Part(
                lambda o: o.name.endswith(".pdiparams") or signs.PADDLE_PARAMETERS.match(o.sample.head),
                "paddle.reader:program_of",
            ),
        ),
    ),
    "savedmodel": Format(
        "tensorflow.reader:read_saved_model",
        lambda s: signs.is_saved_model(s.message),
        messages=("tensorflow.SavedModel",),
        entry_names=("saved_model.pb", "saved_model.pbtxt"),
        entry_rank=0,
    ),
    "metagraph": Format(
        "tensorflow.reader:read_meta_graph",
        lambda s: signs.is_meta_graph(s.message),
        messages=("tensorflow.MetaGraphDef",),
    ),
    "graphdef": Format(
        "tensorflow.reader:read_graph",
        lambda s: signs.is_graph(s.message),
        messages=("tensorflow.GraphDef", "mltool.tensorflow.Graph"),
    ),
    "coreml": Format("coreml.reader:read", signs.is_core_ml, yields=True),
    "onnx": Format(
        "onnx.reader:read",
        signs.is_onnx,
        messages=("onnx.ModelProto", "onnx.TensorProto"),
        inner_messages={"onnx.GraphProto": (7,), "onnx.NodeProto": (1, 7)},
        inferring_reader="onnx.inference.reader:read",
    ),
    "nodedef": Format(
        "tensorflow.reader:read_node",
        lambda s: signs.is_node(s.message),
        messages=("tensorflow.NodeDef", "mltool.tensorflow.Node"),
    ),
    "tensorproto": Format(
        "tensorflow.reader:read_tensor",
        lambda s: signs.is_tensorflow_tensor(s.message),
        messages=("tensorflow.TensorProto",),
    ),
}


def recognise(sample: Sample) -> str | None:
    for name, row in FORMATS.items():
        if row.recognises(sample):
            return name
    return sample.text_format


def detect(origin: Origin) -> str:
    sample = origin.sample
    if name := recognise(sample):
        return name
    from mltool.formats.impostors import describe

    cause = describe(sample.head, sample.is_text, origin.name, sample.source.size)
    if origin.is_whole_folder:
        cause = f"{origin.name}: {cause}"  # The user did not name the file.
    raise ModelError(cause)
