"""Models that a framework holds in memory. No framework is imported: whoever has such an object has done that."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Mapping
from typing import Any

from mltool.arrays import dtypes
from mltool.arrays.tensor import tensor_of
from mltool.errors import MltoolError
from mltool.files.folders import Folder, NoFolder
from mltool.files.local import LocalFolder
from mltool.files.sources import Memory
from mltool.formats.detection import FORMATS
from mltool.formats.origin import Origin
from mltool.formats.protobuf.wire import LENGTH, varint
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.support.lazy import Array


def model_of_arrays(arrays: Mapping[Any, object], *, copy: bool) -> Model:
    tensors = []
    for key, values in arrays.items():
        name = str(key)
        if _is_a(values, "torch", "Tensor"):
            values = _from_torch(name, values)
        tensors.append(tensor_of(name, values, copy=copy))
    return Model("<arrays>", NoFolder(), "arrays", [Weights.of(tensors)])


def serialized(model: object) -> tuple[Origin, str]:
    """What its framework would save, and the format of that."""
    folder: Folder = NoFolder()
    if _is_a(model, "torch.nn", "Module"):
        content, format = _saved_state(model), "pytorch"
    elif _is_a(model, "onnx_ir", "Model", "Graph", "Node"):
        content, format = _message_bytes(sys.modules["onnx_ir"].to_proto(model))
        folder = _folder_of_external_data(model)
    else:
        content, format = _message_bytes(model)
    return Origin(f"<{type(model).__name__}>", folder, "", Memory(content)), format


def _is_a(value: object, module: str, *classes: str) -> bool:
    known = (getattr(sys.modules.get(module), name, None) for name in classes)
    return any(isinstance(each, type) and isinstance(value, each) for each in known)


def _message_bytes(message: Any) -> tuple[bytes, str]:
    kind = getattr(getattr(message, "DESCRIPTOR", None), "full_name", None)
    format = next((name for name, row in FORMATS.items() if kind in (*row.messages, *row.inner_messages)), None)
    if format is None:
        raise MltoolError(
            f"cannot load a {kind or type(message).__name__}; give a path, bytes, a dict of arrays, a torch module, "
            "or a message such as a GraphDef, a NodeDef or an onnx.ModelProto"
        )
    from google.protobuf.message import EncodeError

    try:
        content = message.SerializeToString()
    except (EncodeError, ValueError) as error:
        raise MltoolError(f"protobuf cannot write this {kind}: {error}; save the model, and give its path") from None
    # A lone graph or node is wrapped in the messages that would hold it in a file.
    for number in FORMATS[format].inner_messages.get(str(kind), ()):
        content = varint(number << 3 | LENGTH) + varint(len(content)) + content
    return content, format


def _folder_of_external_data(model: Any) -> Folder:
    """onnx_ir leaves such tensors in their files, and its messages name those without their folder."""
    graphs = [model]
    if _is_a(model, "onnx_ir", "Model"):
        graphs = model.graphs()
    tensors = (value.const_value for graph in graphs for value in getattr(graph, "initializers", {}).values())
    folders = {os.fspath(tensor.base_dir) for tensor in tensors if _is_a(tensor, "onnx_ir", "ExternalTensor")}
    if len(folders) != 1:
        return NoFolder()
    return LocalFolder(folders.pop())


def _saved_state(module: Any) -> bytes:
    """So it reads just as its file does, with tied, sparse and quantized weights."""
    saved = io.BytesIO()
    try:
        sys.modules["torch"].save(module.state_dict(), saved)
    except Exception as error:  # A module's own hooks and extra state may raise anything.
        raise MltoolError(f"torch cannot save the state of this {type(module).__name__}: {error}") from error
    return saved.getvalue()


def _from_torch(name: str, tensor: Any) -> Array:
    """torch gives numpy no tensor that has a gradient, lies on a GPU, or is of a type that numpy lacks."""
    torch = sys.modules["torch"]
    if tensor.is_quantized:
        raise MltoolError(f"{name}: it is a quantized tensor; give its module, or its dequantize() or int_repr()")
    dtype = dtypes.BY_NAME.get(str(tensor.dtype).removeprefix("torch."))
    if dtype is None or dtype.bits < 8:
        raise MltoolError(f"{name}: tensors of {tensor.dtype} are not supported in a dict; give the module or its file")
    try:
        plain = tensor.detach().cpu().to_dense().resolve_conj().resolve_neg()
        if dtype.from_ml_dtypes:
            same_width = torch.int16 if dtype.bits == 16 else torch.uint8
            plain = plain.view(same_width)
        array: Array = plain.numpy().view(dtype.numpy)
    except (TypeError, ValueError, RuntimeError) as error:
        raise MltoolError(f"{name}: cannot make an array of it: {error}") from None
    return array
