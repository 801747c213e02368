"""Our message classes. They live in a pool of their own, so they clash with no framework's descriptors."""

from __future__ import annotations

import os
from functools import cache
from typing import Any, TypeAlias

from google.protobuf import descriptor_pool, message_factory

Message: TypeAlias = Any  # The classes are made at run time, so no checker knows their fields.


@cache
def _pool(schema: str) -> Any:
    pool: Any = descriptor_pool.DescriptorPool()
    with open(os.path.join(os.path.dirname(__file__), "descriptors", f"{schema}.binpb"), "rb") as file:
        pool.AddSerializedFile(file.read())
    return pool


@cache
def message_class(name: str) -> Message:
    """The class of a message in protos/, such as `onnx.Model`."""
    return message_factory.GetMessageClass(_pool(name.partition(".")[0]).FindMessageTypeByName(f"mltool.{name}"))


def is_repeated(field: Any) -> bool:
    # protobuf 5 has only `label`, and 7 only `is_repeated`.
    if hasattr(field, "is_repeated"):
        return bool(field.is_repeated)
    return bool(field.label == field.LABEL_REPEATED)
