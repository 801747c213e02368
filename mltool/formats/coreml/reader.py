"""A Core ML model: an .mlpackage by its manifest, or an .mlmodel."""

from __future__ import annotations

from functools import partial

from mltool.errors import ModelError
from mltool.formats.coreml.attributes import fields_of
from mltool.formats.coreml.blobs import BlobFiles
from mltool.formats.coreml.context import Context
from mltool.formats.coreml.description import add_features, declaration, metadata_of
from mltool.formats.coreml.graphs import Block, Row
from mltool.formats.coreml.network import read_network
from mltool.formats.coreml.program import read_program
from mltool.formats.coreml.semantics import CoreMlSemantics
from mltool.formats.origin import Origin, parse_json
from mltool.formats.protobuf.document import parse_binary
from mltool.formats.protobuf.schema import Message
from mltool.model.attributes import undecoded
from mltool.model.metadata import Metadata
from mltool.model.model import LostWeights, Model

_VERSION_KEYS = ("com.github.apple.coremltools.version", "coremltoolsVersion")
_PIPELINES = ("pipeline", "pipelineClassifier", "pipelineRegressor")
_WITH_GRAPHS = ("mlProgram", "neuralNetwork", "neuralNetworkClassifier", "neuralNetworkRegressor", *_PIPELINES)


def read(origin: Origin) -> Model:
    file = origin
    if origin.sample.is_json:
        file = origin.beside(_root_model(origin))
    document = parse_binary(file.source, "coreml.Model")
    context = Context(document, BlobFiles(origin.folder, _folder_of(file.name)), metadata_of(document.root))
    context.metadata.add("modelType", _kind_of(document.root), main=True)
    _read_model(context, document.root, "main", "")
    lost = None
    if fault := next(iter(context.blobs.faults.values()), None):
        lost = LostWeights(fault)
        for block in context.blocks:
            block.lacks_weights = True
    return Model(
        origin.path,
        origin.folder,
        "coreml",
        context.blocks,
        producer=_producer(context.metadata),
        stated=context.metadata,
        signatures=context.signatures,
        semantics=CoreMlSemantics(),
        notes=context.notes,
        lost=lost,
    )


def _producer(metadata: Metadata) -> str | None:
    for key in _VERSION_KEYS:
        if key in metadata.values:
            return f"coremltools {metadata.values[key]}"
    return None


def _folder_of(name: str) -> str:
    """With a closing slash, or empty for a file at the top."""
    return name[: name.rfind("/") + 1]


def _root_model(manifest: Origin) -> str:
    """The name of a package's .mlmodel."""
    stated = parse_json(manifest.text(), "its manifest")
    try:
        path = stated["itemInfoEntries"][stated["rootModelIdentifier"]]["path"]
    except (KeyError, TypeError):
        path = None
    if not isinstance(path, str):
        raise ModelError("its manifest has no entry with a path for its rootModelIdentifier")
    return f"{_folder_of(manifest.name)}Data/{path}"


def _kind_of(model: Message) -> str:
    kind: str | None = model.WhichOneof("kind")
    if kind is None:
        raise ModelError("it has no Core ML model of a kind that mltool knows; is it truncated?")
    return kind


def _read_model(context: Context, model: Message, name: str, prefix: str) -> Block:
    """`prefix` is for the keys of metadata, and is empty except in a pipeline."""
    kind = _kind_of(model)
    add_features(context.metadata, prefix, model.description)
    if kind == "mlProgram":
        return read_program(context, model, name, prefix)
    if kind.startswith("neuralNetwork"):
        return read_network(context, model, name, prefix)
    block = context.new_block(name)
    for feature in model.description.input:
        block.add_input(declaration(feature))
    for stage_name, stage in _stages(model):
        _add_stage(context, block, prefix + stage_name, stage)
    block.results = [block.look_up(feature.name) for feature in model.description.output]
    return block


def _stages(model: Message) -> list[tuple[str, Message]]:
    """A model that has no graph is like a pipeline of itself."""
    kind = _kind_of(model)
    if kind not in _PIPELINES:
        return [(kind, model)]
    pipeline = getattr(model, kind)
    if kind != "pipeline":
        pipeline = pipeline.pipeline  # A classifier or a regressor wraps it.
    names = dict(enumerate(pipeline.names))
    return [(names.get(index) or f"model{index}", stage) for index, stage in enumerate(pipeline.models)]


def _add_stage(context: Context, block: Block, name: str, stage: Message) -> None:
    kind = _kind_of(stage)
    description = stage.description
    row = Row([declaration(feature) for feature in description.output])
    row.inputs["input"] = [block.look_up(feature.name) for feature in description.input]
    parameters = getattr(stage, kind)
    if kind in _WITH_GRAPHS:
        row.blocks["model"] = [_read_model(context, stage, name, f"{name}.")]
    elif isinstance(parameters, bytes):
        context.notes.append(f"mltool does not decode a {kind}, so the parameters of {name} are not listed")
        row.attributes = partial(dict, parameters=undecoded([parameters]))
    else:
        fields = fields_of(parameters)
        row.attributes = fields.stored.copy
        row.defaults = fields.defaults.copy
    block.define(block.add(name, kind, "op", row))
