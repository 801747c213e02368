"""An ONNX file: a model, or one tensor."""

from __future__ import annotations

from mltool.errors import ModelError
from mltool.formats.detection import Sample, is_onnx_tensor
from mltool.formats.onnx.graphs import STANDARD_DOMAINS, OnnxGraph
from mltool.formats.onnx.tensors import TensorReader
from mltool.formats.origin import Origin
from mltool.formats.protobuf.document import parse_binary
from mltool.model.graph import Weights
from mltool.model.model import Model
from mltool.wording import decode


def read(model: Model, origin: Origin) -> None:
    is_tensor = is_onnx_tensor(Sample(origin.source).message)
    document = parse_binary(origin.source, "onnx.Tensor" if is_tensor else "onnx.Model")
    reader, root = TensorReader(document, model.files, origin.folder), document.root
    if is_tensor:
        Weights(model, [reader.dense(root, root.name or "#0")])
        return
    if not root.HasField("graph"):
        raise ModelError("it has no graph, so it is no ONNX model")
    OnnxGraph(model, "main", reader, root.graph)
    for function in root.functions:
        OnnxGraph(model, ":".join(filter(None, (function.name, function.overload))), reader, function)
    opsets = [f"opset {opset.version}" for opset in root.opset_import if opset.domain in STANDARD_DOMAINS]
    producer = decode(b" ".join((root.producer_name, root.producer_version))).strip()
    model.producer = ", ".join(filter(None, (producer, *opsets[:1]))) or None
