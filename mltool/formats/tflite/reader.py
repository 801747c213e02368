"""A TFLite model: its subgraphs, signatures and metadata."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mltool.errors import ModelError
from mltool.formats.origin import Origin
from mltool.formats.tflite import operators
from mltool.formats.tflite.flatbuffer import FlatBuffer, Table
from mltool.formats.tflite.semantics import TfliteSemantics
from mltool.formats.tflite.subgraphs import Subgraph
from mltool.formats.tflite.tensors import Buffers
from mltool.model.metadata import Metadata, MetadataValue, Signature, StoredList
from mltool.model.model import Model

# The slots of the Model table.
_VERSION, _OPERATOR_CODES, _SUBGRAPHS, _DESCRIPTION, _BUFFERS = range(5)
_METADATA, _SIGNATURES, _EXTERNAL_GROUPS, _EXTERNAL_BUFFERS = range(6, 10)
_LONGEST_TEXT = 4096


def read(origin: Origin) -> Model:
    if origin.source.peek(4, 4) != b"TFL3":
        raise ModelError("it lacks the mark TFL3, so it is no TFLite model")
    buffer = FlatBuffer(origin.source)
    root = buffer.root()
    external = {table.scalar(0, "I"): table for table in root.tables(_EXTERNAL_BUFFERS)}
    buffers = Buffers(origin.source, root.tables(_BUFFERS), root.tables(_EXTERNAL_GROUPS), external, origin.folder)
    ops = [operators.op_name(table) for table in root.tables(_OPERATOR_CODES)]
    graphs: list[Subgraph] = []
    for index, table in enumerate(root.tables(_SUBGRAPHS)):
        graphs.append(Subgraph(table.text(4) if index else "main", table, ops, buffers, graphs))
    description = root.text(_DESCRIPTION)
    metadata, signatures, notes = Metadata(), [], []
    metadata.add("version", root.scalar(_VERSION, "I"))
    if description:
        metadata.add("description", description)
    try:
        for entry in root.tables(_METADATA):
            name = entry.text(0)
            metadata.add(name, _named_buffer(buffers, entry.scalar(1, "I")), main=name == "min_runtime_version")
        signatures = [_signature(table, graphs) for table in root.tables(_SIGNATURES)]
    except ModelError as error:
        notes.append(f"its signatures or its metadata cannot be read: {error.cause}")
    for signature in signatures:
        signature.describe_in(metadata, "signature_defs")
    buffer.allowance = math.inf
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


def _signature(table: Table, graphs: Sequence[Subgraph]) -> Signature:
    name, index = table.text(2), table.scalar(4, "I")
    if index >= len(graphs):
        raise ModelError(f"the signature {name} names subgraph {index}, but the model has {len(graphs)}")
    inputs, outputs = (
        {each.text(0): graphs[index].value_at(each.scalar(1, "I")).declaration for each in table.tables(slot)}
        for slot in (0, 1)
    )
    return Signature(name, graphs[index], inputs, outputs)


def _named_buffer(buffers: Buffers, index: int) -> MetadataValue:
    """Short text, which writers pad with NULs, or else a list of bytes."""
    if index >= len(buffers.buffers):
        raise ModelError(f"it names buffer {index}, but the model has {len(buffers.buffers)}")
    source, (offset, size) = buffers.source, buffers.own_place(buffers.buffers[index])
    if fault := source.shortfall(offset, size):
        raise ModelError(fault)
    if size <= _LONGEST_TEXT:
        text = source.read(offset, size).rstrip(b"\0").decode("latin-1")
        if text and text.isascii() and text.isprintable():
            return text
    return StoredList(size, lambda start, stop: list(source.read(offset + start, stop - start)))
