"""Runtimes accept two spellings that onnx's inference does not. All messages here are onnx's own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def respell(model: Any) -> None:
    """The standard domain becomes "" where it is "ai.onnx", and a size of -1 becomes an unknown one."""
    owners = [model, *model.functions]
    with_domain = [*model.functions, *(opset for owner in owners for opset in owner.opset_import)]
    for body in _bodies(model):
        with_domain += body.node
    for message in with_domain:
        if message.domain == "ai.onnx":
            message.domain = ""
    forget_negative_sizes(model)


def forget_negative_sizes(model: Any) -> None:
    """onnx would compute with them as with any other number."""
    for body in _bodies(model):
        declarations = list(body.value_info)
        if body.DESCRIPTOR.name == "GraphProto":  # A function's inputs and outputs are only names.
            declarations += [*body.input, *body.output]
        for declaration in declarations:
            for dimension in _dimensions(declaration.type):
                if dimension.dim_value < 0:
                    dimension.ClearField("dim_value")


def _bodies(model: Any) -> Iterator[Any]:
    """The main graph, the functions, and all graphs within them."""
    queue = [model.graph, *model.functions]
    for body in queue:
        yield body
        for attribute in (attribute for node in body.node for attribute in node.attribute):
            if attribute.HasField("g"):
                queue.append(attribute.g)
            queue += attribute.graphs


def _dimensions(declared: Any) -> Any:
    """Those of a tensor, or of the tensors that a container holds."""
    match kind := declared.WhichOneof("value"):
        case "tensor_type" | "sparse_tensor_type":
            return getattr(declared, kind).shape.dim
        case "sequence_type" | "optional_type":
            return _dimensions(getattr(declared, kind).elem_type)
        case "map_type":
            return _dimensions(declared.map_type.value_type)
    return ()
