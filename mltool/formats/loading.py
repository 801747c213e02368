"""From whatever the user has in hand to a model."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Mapping
from typing import BinaryIO

from mltool import limits
from mltool.arrays.tensor import tensor_of
from mltool.errors import MltoolError, ModelError, OptionError
from mltool.files.folders import NoFolder
from mltool.files.local import File, LocalFolder
from mltool.files.sources import Memory, Source
from mltool.formats.detection import FORMATS, detect, imported
from mltool.formats.entry_points import find_entry
from mltool.formats.origin import Origin
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.wording import byte_size


def load(source: object, format: str | None = None) -> Model:
    if format is not None and format not in FORMATS:
        raise OptionError(f"{format!r} is not a format; these are: {', '.join(FORMATS)}")
    if isinstance(source, Model):
        return source
    if isinstance(source, Mapping):
        tensors = [tensor_of(str(name), values) for name, values in source.items()]
        return Model("<arrays>", NoFolder(), "arrays", [Weights.of(tensors)])
    if isinstance(source, str | os.PathLike):
        origin = _open(os.fsdecode(source))
    elif isinstance(source, bytes | bytearray | memoryview):
        origin = _lone("<bytes>", Memory(bytes(source)))
    else:
        origin, format = _from_message(source)
    try:
        return _read(origin, format or detect(origin))
    except ModelError as error:
        origin.folder.close()
        raise error.at(origin.path) from None


def _read(origin: Origin, format: str) -> Model:
    model: Model = imported(FORMATS[format].reader)(origin)
    return model


def _lone(path: str, source: Source) -> Origin:
    return Origin(path, NoFolder(source), "", source)


def _open(path: str) -> Origin:
    try:
        if path == "-":
            return _lone(path, _standard_input())
        if os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode):
            with open(path, "rb") as pipe:
                return _lone(path, _drain(pipe))
        if os.path.isdir(path):
            return find_entry(path, LocalFolder(path), None)
        if os.path.islink(path) and not os.path.exists(path):
            raise ModelError("it is a link whose target does not exist")
        folder, name = os.path.split(path)
        return find_entry(path, LocalFolder(folder), name)
    except OSError as error:
        raise ModelError(error.strerror or str(error), path) from None
    except ModelError as error:
        raise error.at(path) from None


def _standard_input() -> Source:
    if stat.S_ISREG(os.fstat(0).st_mode) and not sys.stdin.buffer.tell():
        return File("/dev/stdin", "the file")  # A redirected file need not be held in memory.
    return _drain(sys.stdin.buffer)


def _drain(stream: BinaryIO) -> Source:
    blocks = []
    while block := stream.read(limits.MIB):
        blocks.append(block)
        if len(blocks) * limits.MIB > limits.PIPED_BYTES:
            raise ModelError(f"piped input is past the limit of {byte_size(limits.PIPED_BYTES)}; give it as a file")
    return Memory(b"".join(blocks))


def _from_message(message: object) -> tuple[Origin, str]:
    kind = getattr(getattr(message, "DESCRIPTOR", None), "full_name", None)
    format = next((name for name, row in FORMATS.items() if kind in row.messages), None)
    if format is None:
        raise MltoolError(
            f"cannot load a {kind or type(message).__name__}; give a path, bytes, a dict of arrays, "
            "or a message such as a GraphDef, a NodeDef or an onnx.ModelProto"
        )
    content = message.SerializeToString()  # type: ignore[attr-defined]
    return _lone(f"<{type(message).__name__}>", Memory(content)), format
