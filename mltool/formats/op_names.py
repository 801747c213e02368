"""The ops that each format's schemas have."""

from __future__ import annotations

from collections.abc import Collection

from mltool.formats.tables import table

_OF_TENSORFLOW = ("graphdef", "metagraph", "savedmodel", "nodedef")
WITH_SCHEMAS = ("onnx", "tflite", "graphdef")


def ops_of(format: str) -> Collection[str] | None:
    """None if mltool has no list of them."""
    names: Collection[str] | None = None
    if format == "onnx":
        names = table("onnx/ops.json").keys()
    elif format == "tflite":
        names = table("tflite/schema.json")["ops"]
    elif format in _OF_TENSORFLOW:
        names = table("tensorflow/ops.json").keys()
    return names
