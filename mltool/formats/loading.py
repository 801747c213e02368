"""From whatever the user has in hand to a model."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Mapping
from typing import BinaryIO

from mltool import limits
from mltool.errors import MltoolError, ModelError, OptionError
from mltool.formats.detection import FORMATS, detect
from mltool.formats.entry_points import entry_file
from mltool.formats.origin import Origin
from mltool.model.graph import Weights
from mltool.model.model import Model
from mltool.model.sources import Memory
from mltool.model.tensor import tensor_of
from mltool.wording import byte_size


def load(source: object, format: str | None = None) -> Model:
    if format is not None and format not in FORMATS:
        raise OptionError(f"{format!r} is not a format; these are: {', '.join(FORMATS)}")
    if isinstance(source, Model):
        return source
    if isinstance(source, Mapping):
        return _from_arrays(source)
    if isinstance(source, str | os.PathLike):
        model = Model(os.fsdecode(source))
        content = None
    elif isinstance(source, bytes | bytearray | memoryview):
        model, content = Model("<bytes>"), bytes(source)
    else:
        model, content, format = _from_message(source)
    try:
        origin = _open(model) if content is None else Origin(Memory(content), None)
        model.format = format or detect(origin)
        FORMATS[model.format].reader()(model, origin)
    except ModelError as error:
        model.close()
        raise error.at(model.path) from None
    return model


def _open(model: Model) -> Origin:
    try:
        if model.path == "-":
            if stat.S_ISREG(os.fstat(0).st_mode) and not sys.stdin.buffer.tell():
                return Origin(model.files.open("/dev/stdin"), None)  # A redirected file need not be held in memory.
            return _drain(sys.stdin.buffer)
        if os.path.exists(model.path) and stat.S_ISFIFO(os.stat(model.path).st_mode):
            with open(model.path, "rb") as pipe:
                return _drain(pipe)
        path = entry_file(model.path, model.files)
    except OSError as error:
        raise ModelError(error.strerror or str(error)) from None
    return Origin(model.files.open(path), path)


def _drain(stream: BinaryIO) -> Origin:
    blocks = []
    while block := stream.read(limits.MIB):
        blocks.append(block)
        if len(blocks) * limits.MIB > limits.PIPED_BYTES:
            raise ModelError(f"piped input is past the limit of {byte_size(limits.PIPED_BYTES)}; give it as a file")
    return Origin(Memory(b"".join(blocks)), None)


def _from_arrays(arrays: Mapping[object, object]) -> Model:
    model = Model("<arrays>")
    model.format = "arrays"
    Weights(model, [tensor_of(str(name), values) for name, values in arrays.items()])
    return model


def _from_message(message: object) -> tuple[Model, bytes, str]:
    kind = getattr(getattr(message, "DESCRIPTOR", None), "full_name", None)
    format = next((name for name, row in FORMATS.items() if kind in row.messages), None)
    if format is None:
        raise MltoolError(
            f"cannot load a {kind or type(message).__name__}; give a path, bytes, a dict of arrays, "
            "or a message such as a GraphDef, a NodeDef or an onnx.ModelProto"
        )
    return Model(f"<{type(message).__name__}>"), message.SerializeToString(), format  # type: ignore[attr-defined]
