"""A TFLite model: its subgraphs, signatures and metadata."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mltool.errors import ModelError
from mltool.formats.origin import Origin
from mltool.formats.tflite import operators, slots
from mltool.formats.tflite.flatbuffer import FlatBuffer, Table
from mltool.formats.tflite.semantics import TfliteSemantics
from mltool.formats.tflite.subgraphs import Subgraph
from mltool.formats.tflite.tensors import Buffers
from mltool.model.declarations import Declaration
from mltool.model.metadata import Metadata, MetadataValue, Signature, StoredList
from mltool.model.model import Model

_LONGEST_TEXT = 4096


def read(origin: Origin) -> Model:
    if origin.source.peek(4, 4) != b"TFL3":
        raise ModelError("it lacks the mark TFL3, so it is no TFLite model")
    buffer = FlatBuffer(origin.source)
    root = buffer.root()
    buffers = _buffers(origin, root)
    ops = [operators.op_name(table) for table in root.tables(slots.Model.OPERATOR_CODES)]
    graphs: list[Subgraph] = []
    for index, table in enumerate(root.tables(slots.Model.SUBGRAPHS)):
        name = table.text(slots.SubGraph.NAME) if index else "main"
        graphs.append(Subgraph(name, table, ops, buffers, graphs))
    description = root.text(slots.Model.DESCRIPTION)
    metadata = Metadata()
    signatures = []
    notes = []
    metadata.add("version", root.scalar(slots.Model.VERSION, "I"))
    if description:
        metadata.add("description", description)
    try:
        for entry in root.tables(slots.Model.METADATA):
            name = entry.text(slots.Metadata.NAME)
            value = _named_buffer(buffers, entry.scalar(slots.Metadata.BUFFER, "I"))
            metadata.add(name, value, main=name == "min_runtime_version")
        signatures = [_signature(table, graphs) for table in root.tables(slots.Model.SIGNATURE_DEFS)]
    except ModelError as error:
        notes.append(f"its signatures or its metadata cannot be read: {error.cause}")
    for signature in signatures:
        signature.describe_in(metadata, "signature_defs")
    buffer.allowance = math.inf  # From here on, a caller may ask for the same vector any number of times.
    return Model(
        origin.path,
        origin.folder,
        "tflite",
        graphs,
        producer=description or None,
        stated=metadata,
        signatures=signatures,
        semantics=TfliteSemantics(),
        notes=notes,
    )


def _buffers(origin: Origin, root: Table) -> Buffers:
    external = {each.scalar(slots.ExternalBuffer.ID, "I"): each for each in root.tables(slots.Model.EXTERNAL_BUFFERS)}
    own = root.tables(slots.Model.BUFFERS)
    groups = root.tables(slots.Model.EXTERNAL_BUFFER_GROUPS)
    return Buffers(origin.source, own, groups, external, origin.folder)


def _signature(table: Table, graphs: Sequence[Subgraph]) -> Signature:
    name = table.text(slots.SignatureDef.SIGNATURE_KEY)
    index = table.scalar(slots.SignatureDef.SUBGRAPH_INDEX, "I")
    if index >= len(graphs):
        raise ModelError(f"the signature {name} names subgraph {index}, but the model has {len(graphs)}")
    graph = graphs[index]
    inputs = _declarations(graph, table.tables(slots.SignatureDef.INPUTS))
    outputs = _declarations(graph, table.tables(slots.SignatureDef.OUTPUTS))
    return Signature(name, graph, inputs, outputs)


def _declarations(graph: Subgraph, tensor_maps: Sequence[Table]) -> dict[str, Declaration]:
    found = {}
    for each in tensor_maps:
        name = each.text(slots.TensorMap.NAME)
        found[name] = graph.value_at(each.scalar(slots.TensorMap.TENSOR_INDEX, "I")).declaration
    return found


def _named_buffer(buffers: Buffers, index: int) -> MetadataValue:
    """Short text, which writers pad with NULs, or else a list of bytes."""
    if index >= len(buffers.buffers):
        raise ModelError(f"it names buffer {index}, but the model has {len(buffers.buffers)}")
    source = buffers.source
    offset, size = buffers.own_place(buffers.buffers[index])
    if fault := source.shortfall(offset, size):
        raise ModelError(fault)
    if size <= _LONGEST_TEXT:
        text = source.read(offset, size).rstrip(b"\0").decode("latin-1")
        if text and text.isascii() and text.isprintable():
            return text
    return StoredList(size, lambda start, stop: list(source.read(offset + start, stop - start)))
