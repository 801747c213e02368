"""The signatures of a MetaGraphDef."""

from __future__ import annotations

from collections.abc import Mapping

from mltool.formats.protobuf.schema import Message
from mltool.formats.tensorflow.tensors import declared_dtype, declared_shape
from mltool.model.declarations import Declaration


def public_signatures(meta: Message) -> dict[str, Message]:
    """Those that begin with __ only initialize the model."""
    return {key: meta.signature_def[key] for key in sorted(meta.signature_def) if not key.startswith("__")}


def declarations(values: Mapping[str, Message]) -> dict[str, Declaration]:
    """The inputs or outputs by their keys. A sparse or ragged one is several values, each under a key of its own."""
    found = {}
    for key in sorted(values):
        value = values[key]
        dtype = declared_dtype(value.dtype)
        if value.name:
            shape = None
            if value.HasField("tensor_shape"):
                shape = declared_shape(value.tensor_shape)
            found[key] = Declaration(value.name, dtype, shape)
        for field, name in value.coo_sparse.ListFields():
            part = field.name.removesuffix("_tensor_name")
            if part == "values":
                found[f"{key}.{part}"] = Declaration(name, dtype)
            else:
                found[f"{key}.{part}"] = Declaration(name)
        components = value.composite_tensor.components
        found |= declarations({f"{key}.{index}": each for index, each in enumerate(components)})
    return found
