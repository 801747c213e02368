"""TensorFlow's graph messages, in binary or text."""

from __future__ import annotations

import os
from collections.abc import Sequence

from mltool.errors import ModelError
from mltool.formats.detection import Sample
from mltool.formats.origin import Origin
from mltool.formats.protobuf.document import Document, parse_binary
from mltool.formats.protobuf.schema import Message
from mltool.formats.tensorflow.graphs import FunctionGraph, MainGraph
from mltool.formats.tensorflow.tensors import tensor_from
from mltool.model.graph import Weights
from mltool.model.model import Model


def read_tensor(model: Model, origin: Origin) -> None:
    document = _parse(model, origin, "Tensor")
    Weights(model, [tensor_from(document, document.root, "#0")])


def read_node(model: Model, origin: Origin) -> None:
    document = _parse(model, origin, "Node")
    MainGraph(model, "main", document, [document.root])


def read_graph(model: Model, origin: Origin) -> None:
    document = _parse(model, origin, "Graph")
    _add_graph(model, "main", document, document.root)
    if origin.path and not model.nodes:
        raise ModelError("it has no nodes, so it is no TensorFlow graph")
    if producer := document.root.versions.producer:
        model.producer = f"TensorFlow, graph version {producer}"


def read_meta_graph(model: Model, origin: Origin) -> None:
    document = _parse(model, origin, "MetaGraph", declared_in_full=False)
    _add_meta_graphs(model, document, [document.root])


def read_saved_model(model: Model, origin: Origin) -> None:
    document = _parse(model, origin, "SavedModel", declared_in_full=False)
    _add_meta_graphs(model, document, document.root.meta_graphs)
    index = os.path.join("variables", "variables.index")
    if origin.folder and os.path.lexists(os.path.join(origin.folder, index)):
        from mltool.formats.tensorflow.checkpoint import checkpoint_tensors

        try:
            source = model.files.open_inside(origin.folder, index)
            Weights(model, checkpoint_tensors(model, Origin(source, os.path.join(origin.folder, index))), "variables")
        except ModelError as error:
            model.lose_weights(f"{index}: {error.cause}", damaged=True)
    elif any(node.op in ("VarHandleOp", "VariableV2", "Variable") for node in model.graphs[0].nodes):
        model.lose_weights(f"the graph has variables, but {index} is not beside it")


def _parse(model: Model, origin: Origin, name: str, *, declared_in_full: bool = True) -> Document:
    sample = Sample(origin.source)
    # The tag of a binary node's op, and of a tensor's type, is a control character.
    if sample.text_format or (sample.is_text and origin.source.size):
        from mltool.formats.protobuf.text import parse_text

        warn = model.warnings.append if declared_in_full else None
        return Document(parse_text(origin.text(), f"tensorflow.{name}", warn), origin.source)
    return parse_binary(origin.source, f"tensorflow.{name}")


def _add_meta_graphs(model: Model, document: Document, meta_graphs: Sequence[Message]) -> None:
    if not any(meta.graph_def.node for meta in meta_graphs):
        raise ModelError("it holds no graph")
    for index, meta in enumerate(meta_graphs):
        graph = _add_graph(model, ",".join(meta.meta_info_def.tags) if index else "main", document, meta.graph_def)
        signatures = [meta.signature_def[key] for key in sorted(meta.signature_def) if not key.startswith("__")]
        values = (signature.outputs[key] for signature in signatures for key in sorted(signature.outputs))
        graph.output_names = [value.name for value in values if value.name]
    model.producer = f"TensorFlow {meta_graphs[0].meta_info_def.tensorflow_version}".strip()


def _add_graph(model: Model, name: str, document: Document, message: Message) -> MainGraph:
    graph = MainGraph(model, name, document, message.node)
    graph.version = message.versions.producer or message.version or graph.version
    for function in message.library.function:
        FunctionGraph(model, document, function)
    return graph
