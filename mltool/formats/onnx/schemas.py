"""The roles and defaults of an ONNX op in one opset. ops.json comes from protos/generate_onnx.py."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from mltool.formats.onnx.tensors import integer_attribute
from mltool.formats.tables import table
from mltool.model.attributes import Attribute, Float32
from mltool.model.graph import Node


class Schema(NamedTuple):
    """The last name of a list may end in *, and then stands for all further positions."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, Attribute]  # None where the schema states no default.


@lru_cache(1024)
def schema_of(op: str, opset: int | None) -> Schema | None:
    """The version that is in force in `opset`, or the newest if that is not known."""
    versions = table("onnx/ops.json").get(op, ())
    in_force = [version for version in versions if opset is None or version[0] <= opset]
    if not in_force:
        return None
    _, inputs, outputs, attributes = in_force[-1]
    return Schema(inputs, outputs, {name: _default(name, value) for name, value in attributes.items()})


def _default(name: str, value: Any) -> Attribute:
    if isinstance(value, list):
        return tuple(_default(name, item) for item in value)
    if isinstance(value, float):
        return Float32(struct.unpack("f", struct.pack("f", value))[0])
    if isinstance(value, int):
        return integer_attribute(name, value)
    text: str | None = value
    return text


def spelt_out(names: Sequence[str], count: int) -> list[str]:
    """The role of each of `count` positions, as far as the schema has one."""
    if not names or not names[-1].endswith("*"):
        return list(names)
    *single, variadic = names
    return single + [variadic.removesuffix("*")] * (count - len(single))


def plain_op(node: Node) -> str:
    """onnxruntime has its own variants of some ops, and more of their kind."""
    return node.op.removeprefix("com.microsoft.")
