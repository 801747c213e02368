"""An ONNX file: a model, or one tensor. In memory, a graph or a node may stand alone too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mltool.errors import ModelError
from mltool.formats.onnx.graphs import STANDARD_DOMAINS, Context, OnnxGraph, opsets_in, own_domain
from mltool.formats.onnx.semantics import OnnxSemantics
from mltool.formats.onnx.tensors import TensorReader
from mltool.formats.origin import Origin
from mltool.formats.protobuf.document import Document, parse_binary, parse_bytes
from mltool.formats.protobuf.schema import Message, message_class
from mltool.formats.protobuf.skimmer import skim
from mltool.formats.signs import is_onnx_tensor
from mltool.model.metadata import Metadata
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.support.wording import decode

FIRST_IR_WITH_OPSETS = 3


def read(origin: Origin) -> Model:
    if not is_onnx_tensor(origin.sample.message):
        return model_of(origin, parse_model(origin))
    document = parse_binary(origin.source, "onnx.Tensor")
    tensor = TensorReader(document, origin.folder).dense(document.root, document.root.name or "#0")
    return Model(origin.path, origin.folder, "onnx", [Weights.of([tensor])])


class ModelFile(NamedTuple):
    """A parsed model. In a plain one, the nodes of the main graph are of the standard domain and hold no graphs."""

    document: Document
    is_plain: bool


def parse_model(origin: Origin) -> ModelFile:
    skimmed, cuts = skim(origin.source, message_class("onnx.Model").DESCRIPTOR)
    is_plain = _is_plain(skimmed)
    root = parse_bytes(skimmed, "onnx.Model")
    if not root.HasField("graph"):
        raise ModelError("it has no graph, so it is no ONNX model")
    return ModelFile(Document(root, origin.source, cuts), is_plain)


def _is_plain(skimmed: bytearray) -> bool:
    """One more parse is far quicker than a visit to each node."""
    try:
        nodes = parse_bytes(skimmed, "onnx.Survey").graph.node
    except ModelError:
        return False  # Parsing the model says what is wrong.
    holds_graphs = nodes.attribute.HasField("g") or nodes.attribute.HasField("graphs")
    return not holds_graphs and set(nodes.domain) <= set(STANDARD_DOMAINS)


def model_of(origin: Origin, file: ModelFile, notes: Sequence[str] = ()) -> Model:
    document = file.document
    root = document.root
    reader = TensorReader(document, origin.folder)
    opsets = opsets_in(root)
    implied = {}
    if 0 < root.ir_version < FIRST_IR_WITH_OPSETS:
        implied["ai.onnx"] = 1
    context = Context(reader, implied | opsets)
    outermost = [OnnxGraph("main", context, root.graph, is_plain=file.is_plain)]
    for function in root.functions:
        name = ":".join(filter(None, (function.name, function.overload)))
        graph = OnnxGraph(name, Context(reader, opsets | opsets_in(function), context.functions), function)
        context.functions[own_domain(function.domain), function.name, function.overload] = graph
        outermost.append(graph)
    training = _training_graphs(root, context, outermost[0])
    outermost += [graph for graph in training if graph.outermost is graph]
    return Model(
        origin.path,
        origin.folder,
        "onnx",
        [graph for each in outermost for graph in each.with_inner_graphs()],
        producer=_producer(root, opsets),
        stated=_metadata(root, opsets),
        semantics=OnnxSemantics(),
        notes=notes,
        training_state=_training_state(training, outermost[0]),
    )


def _training_graphs(root: Message, context: Context, main: OnnxGraph) -> list[OnnxGraph]:
    """A training algorithm continues the main graph, and so may read its values. An initialization stands alone."""
    graphs = []
    for index, info in enumerate(root.training_info):
        if info.HasField("initialization"):
            graphs.append(OnnxGraph(f"training_info.{index}.initialization", context, info.initialization))
        if info.HasField("algorithm"):
            graphs.append(OnnxGraph(f"training_info.{index}.algorithm", context, info.algorithm, main))
    return graphs


def _training_state(training: Sequence[OnnxGraph], main: OnnxGraph) -> dict[str, str]:
    """It goes by name, so a name that a graph for inference also has is left out."""
    own = [graph for each in training for graph in each.with_inner_graphs()]
    if not own:
        return {}
    others = (graph for graph in main.with_inner_graphs() if graph not in own)
    taken = {name for graph in others for _, name in graph.constant_names()}
    return {name: "training state" for graph in own for _, name in graph.constant_names() if name not in taken}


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
        value = getattr(root, key)
        if isinstance(value, bytes):
            value = decode(value)
        if value:
            metadata.add(key, value)
    for entry in root.metadata_props:
        metadata.add(decode(entry.key), decode(entry.value), main=True)
    for index, info in enumerate(root.training_info):
        for field in ("initialization_binding", "update_binding"):
            for entry in getattr(info, field):
                metadata.add(f"training_info.{index}.{field}.{decode(entry.key)}", decode(entry.value))
    return metadata
