"""A model's description: the features that go in and come out, and its metadata."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.formats.coreml.attributes import fields_of
from mltool.formats.protobuf.schema import Message
from mltool.model.attributes import Attribute, Unrecorded
from mltool.model.declarations import Declaration, PartialShape, shape_from
from mltool.model.metadata import Metadata

TEXTS = ("shortDescription", "versionString", "author", "license")
_ARRAY_TYPES = {
    65552: dtypes.FLOAT16,
    65568: dtypes.FLOAT32,
    65600: dtypes.FLOAT64,
    131080: dtypes.INT8,
    131104: dtypes.INT32,
}
_SCALAR_TYPES = {"int64Type": dtypes.INT64, "doubleType": dtypes.FLOAT64, "stringType": dtypes.STRING}
_CHANNELS = {10: 1, 20: 3, 30: 3, 40: 1}  # By colour space: grey, RGB, BGR, grey in float16.
_FREE_SIZE = -1
# A declaration says these, so the metadata need not.
_DECLARED = ("Type", "multiArrayType.shape", "multiArrayType.dataType", "imageType.width", "imageType.height")


def declaration(feature: Message) -> Declaration:
    kind = feature.type.WhichOneof("Type")
    if kind == "multiArrayType":
        array = feature.type.multiArrayType
        return Declaration(feature.name, _ARRAY_TYPES.get(array.dataType), _shape(array))
    if kind == "imageType":
        image = feature.type.imageType
        sizes = shape_from((image.height, image.width))
        if image.WhichOneof("SizeFlexibility"):
            sizes = (None, None)
        return Declaration(feature.name, None, (_CHANNELS.get(image.colorSpace), *sizes))
    if kind in _SCALAR_TYPES:
        return Declaration(feature.name, _SCALAR_TYPES[kind], ())
    return Declaration(feature.name)


def _shape(array: Message) -> PartialShape | None:
    """A size is free if the shapes that the model takes do not agree on it."""
    shapes = [list(each.shape) for each in array.enumeratedShapes.shapes]
    if ranges := array.shapeRange.sizeRanges:
        shapes = [[each.lowerBound for each in ranges], [each.upperBound for each in ranges]]
    shapes = shapes or [list(array.shape)]
    if not shapes[0] or len(set(map(len, shapes))) > 1:
        return None
    return shape_from([_common_size(sizes) for sizes in zip(*shapes, strict=True)])


def _common_size(sizes: tuple[int, ...]) -> int:
    if len(set(sizes)) > 1:
        return _FREE_SIZE
    return sizes[0]


def add_attributes(metadata: Metadata, prefix: str, attributes: dict[str, Attribute]) -> None:
    for name, value in attributes.items():
        if isinstance(value, tuple):
            metadata.add(prefix + name, list(value))
        elif isinstance(value, bool | int | float):
            metadata.add(prefix + name, value)
        elif isinstance(value, str | Unrecorded):
            metadata.add(prefix + name, str(value))


def add_features(metadata: Metadata, prefix: str, description: Message) -> None:
    """Of a model or of one function: colour spaces, the shapes that it takes, and what a classifier predicts."""
    for side in ("input", "output", "state"):
        for feature in getattr(description, side):
            stated = fields_of(feature.type).stored
            further = {name: value for name, value in stated.items() if name not in _DECLARED}
            add_attributes(metadata, f"{prefix}{side}.{feature.name}.", further)
    for key in ("predictedFeatureName", "predictedProbabilitiesName"):
        if text := getattr(description, key):
            metadata.add(prefix + key, text)


def metadata_of(model: Message) -> Metadata:
    stated = model.description.metadata
    metadata = Metadata()
    metadata.add("specificationVersion", model.specificationVersion)
    if model.isUpdatable:
        metadata.add("isUpdatable", True)
    for key in TEXTS:
        if text := getattr(stated, key):
            metadata.add(key, text)
    for entry in sorted(stated.userDefined, key=lambda entry: entry.key):
        metadata.add(entry.key, entry.value)
    return metadata
