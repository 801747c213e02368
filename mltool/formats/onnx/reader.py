"""An ONNX file: a model, or one tensor. In memory, a graph or a node may stand alone too."""

from __future__ import annotations

from collections.abc import Sequence

from mltool.errors import ModelError
from mltool.formats.onnx.graphs import Context, OnnxGraph, opsets_in, own_domain
from mltool.formats.onnx.semantics import OnnxSemantics
from mltool.formats.onnx.tensors import TensorReader
from mltool.formats.origin import Origin
from mltool.formats.protobuf.document import Document, parse_binary
from mltool.formats.protobuf.schema import Message
from mltool.formats.signs import is_onnx_tensor
from mltool.model.metadata import Metadata
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.wording import decode

_FIRST_IR_WITH_OPSETS = 3


def read(origin: Origin) -> Model:
    if not is_onnx_tensor(origin.sample.message):
        return model_of(origin, parse_model(origin))
    document = parse_binary(origin.source, "onnx.Tensor")
    tensor = TensorReader(document, origin.folder).dense(document.root, document.root.name or "#0")
    return Model(origin.path, origin.folder, "onnx", [Weights.of([tensor])])


def parse_model(origin: Origin) -> Document:
    document = parse_binary(origin.source, "onnx.Model")
    if not document.root.HasField("graph"):
        raise ModelError("it has no graph, so it is no ONNX model")
    return document


def model_of(origin: Origin, document: Document, notes: Sequence[str] = ()) -> Model:
    root, reader = document.root, TensorReader(document, origin.folder)
    opsets = opsets_in(root)
    implied = {"ai.onnx": 1} if 0 < root.ir_version < _FIRST_IR_WITH_OPSETS else {}
    context = Context(reader, implied | opsets)
    outermost = [OnnxGraph("main", context, root.graph)]
    for function in root.functions:
        name = ":".join(filter(None, (function.name, function.overload)))
        graph = OnnxGraph(name, Context(reader, opsets | opsets_in(function), context.functions), function)
        context.functions[own_domain(function.domain), function.name, function.overload] = graph
        outermost.append(graph)
    return Model(
        origin.path,
        origin.folder,
        "onnx",
        [graph for each in outermost for graph in each.with_inner_graphs()],
        producer=_producer(root, opsets),
        stated=_metadata(root, opsets),
        semantics=OnnxSemantics(),
        notes=notes,
    )


def _producer(root: Message, opsets: dict[str, int]) -> str | None:
    parts = [decode(b" ".join((root.producer_name, root.producer_version))).strip()]
    if "ai.onnx" in opsets:
        parts.append(f"opset {opsets['ai.onnx']}")
    return ", ".join(filter(None, parts)) or None


def _metadata(root: Message, opsets: dict[str, int]) -> Metadata:
    metadata = Metadata()
    for domain, version in opsets.items():
        metadata.add(f"opset.{domain}", version, main=True)
    for key in ("ir_version", "producer_name", "producer_version", "domain", "model_version", "doc_string"):
        if value := getattr(root, key):
            metadata.add(key, decode(value) if isinstance(value, bytes) else value)
    for entry in root.metadata_props:
        metadata.add(decode(entry.key), decode(entry.value), main=True)
    return metadata
