"""TensorFlow's graph messages, in binary or text."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from mltool.errors import ModelError
from mltool.formats.origin import Origin
from mltool.formats.protobuf.document import Document, parse_binary
from mltool.formats.protobuf.schema import Message
from mltool.formats.tensorflow.graphs import Context, FunctionGraph, MainGraph
from mltool.formats.tensorflow.semantics import TensorFlowSemantics
from mltool.formats.tensorflow.signatures import declarations, public_signatures
from mltool.formats.tensorflow.tensors import tensor_from
from mltool.model.graph import Graph
from mltool.model.metadata import Metadata, Signature
from mltool.model.model import LostWeights, Model
from mltool.model.weights_graph import Weights

_VARIABLES = "variables/variables.index"


def read_tensor(origin: Origin) -> Model:
    document, notes = _parse(origin, "Tensor")
    tensor = tensor_from(document, document.root, "#0")
    return Model(origin.path, origin.folder, "tensorproto", [Weights.of([tensor])], notes=notes)


def read_node(origin: Origin) -> Model:
    document, notes = _parse(origin, "Node")
    graph = MainGraph("main", Context(document), [document.root])
    return Model(origin.path, origin.folder, "nodedef", [graph], semantics=TensorFlowSemantics(), notes=notes)


def read_graph(origin: Origin) -> Model:
    document, notes = _parse(origin, "Graph")
    graphs = _graphs("main", document, document.root)
    if origin.name and not any(graph.columns.names for graph in graphs):
        raise ModelError("it has no nodes, so it is no TensorFlow graph")
    version = document.root.versions.producer
    producer = f"TensorFlow, graph version {version}" if version else None
    metadata = Metadata()
    _add_versions(metadata, "", document.root)
    return Model(
        origin.path,
        origin.folder,
        "graphdef",
        graphs,
        producer=producer,
        stated=metadata,
        semantics=TensorFlowSemantics(),
        notes=notes,
    )


def read_meta_graph(origin: Origin) -> Model:
    document, _ = _parse(origin, "MetaGraph", declared_in_full=False)
    return _of_meta_graphs(origin, "metagraph", document, [document.root])


def read_saved_model(origin: Origin) -> Model:
    document, _ = _parse(origin, "SavedModel", declared_in_full=False)
    model = _of_meta_graphs(origin, "savedmodel", document, document.root.meta_graphs)
    if origin.folder.exists(_VARIABLES):
        from mltool.formats.tensorflow.checkpoint import read_variables

        try:
            variables, notes = read_variables(origin.beside(_VARIABLES), "variables")
        except ModelError as error:
            return dataclasses.replace(model, lost=LostWeights(f"{_VARIABLES}: {error.cause}", damaged=True))
        return dataclasses.replace(model, graphs=[*model.graphs, variables], notes=notes)
    if model.graphs[0].nodes_with_op(("VarHandleOp", "VariableV2", "Variable")):
        lost = LostWeights(f"the graph has variables, but {_VARIABLES} is not beside it")
        return dataclasses.replace(model, lost=lost)
    return model


def _parse(origin: Origin, name: str, *, declared_in_full: bool = True) -> tuple[Document, list[str]]:
    """The document, and notes on the fields of a text that were skipped."""
    notes: list[str] = []
    # The tag of a binary node's op, and of a tensor's type, is a control character.
    if origin.sample.is_text and origin.source.size:
        from mltool.formats.protobuf.text_format import parse_text

        warn = notes.append if declared_in_full else None
        root = parse_text(origin.text(), f"tensorflow.{name}", warn)
        return Document(root, origin.source), notes
    return parse_binary(origin.source, f"tensorflow.{name}"), notes


def _of_meta_graphs(origin: Origin, format: str, document: Document, meta_graphs: Sequence[Message]) -> Model:
    if not any(meta.graph_def.node for meta in meta_graphs):
        raise ModelError("it holds no graph")
    graphs: list[Graph] = []
    signatures = []
    metadata = Metadata()
    for index, meta in enumerate(meta_graphs):
        # The first has the plain names. Those of the others begin with their tags.
        if index == 0:
            name, prefix = "main", ""
        else:
            name = ",".join(meta.meta_info_def.tags)
            prefix = f"{name}."
        ends = {
            key: (declarations(signature.inputs), declarations(signature.outputs))
            for key, signature in public_signatures(meta).items()
        }
        output_names = [value.name for _, outputs in ends.values() for value in outputs.values()]
        own = _graphs(name, document, meta.graph_def, output_names)
        graphs += own
        signatures += [Signature(prefix + key, own[0], *sides) for key, sides in ends.items()]
        _add_meta_info(metadata, prefix, meta)
    for signature in signatures:
        signature.describe_in(metadata, "signature_def")
    return Model(
        origin.path,
        origin.folder,
        format,
        graphs,
        producer=f"TensorFlow {meta_graphs[0].meta_info_def.tensorflow_version}".strip(),
        stated=metadata,
        signatures=signatures,
        semantics=TensorFlowSemantics(),
    )


def _graphs(name: str, document: Document, message: Message, output_names: Sequence[str] = ()) -> list[Graph]:
    """A GraphDef's own graph, and then the functions of its library."""
    context = Context(document, message.versions.producer or message.version or math.inf)
    graphs: list[Graph] = [MainGraph(name, context, message.node, output_names)]
    for function in message.library.function:
        graphs.append(FunctionGraph(context, function))
        context.functions[function.signature.name] = graphs[-1]
    return graphs


def _add_versions(metadata: Metadata, prefix: str, graph: Message) -> None:
    for field, value in graph.versions.ListFields():
        if not isinstance(value, int):
            value = list(value)
        metadata.add(f"{prefix}versions.{field.name}", value)


def _add_meta_info(metadata: Metadata, prefix: str, meta: Message) -> None:
    if tags := list(meta.meta_info_def.tags):
        metadata.add(f"{prefix}tags", tags, main=True)
    if version := meta.meta_info_def.tensorflow_version:
        metadata.add(f"{prefix}tensorflow_version", version)
    _add_versions(metadata, prefix, meta.graph_def)
    for key, signature in public_signatures(meta).items():
        if signature.method_name:
            metadata.add(f"signature_def.{prefix}{key}.method_name", signature.method_name)
