"""Making NodeDefs and GraphDefs from plain values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from mltool.arrays import dtypes
from mltool.arrays.tensor import Tensor, tensor_of
from mltool.errors import OptionError
from mltool.formats.protobuf.schema import Message, message_class
from mltool.formats.tensorflow.tensors import TYPES
from mltool.support.lazy import np

_CODES = {dtype: code for code, (dtype, _) in reversed(TYPES.items())}  # The plain types win over the quantized.
_SHAPE_ATTRIBUTES = {"shape", "element_shape"}
_SHAPE_LIST_ATTRIBUTES = {"shapes", "output_shapes", "_output_shapes"}


def node_def(name: str, op: str, inputs: list[str], attributes: Mapping[str, object]) -> Message:
    node = message_class("tensorflow.Node")(name=name, op=op, input=inputs)
    attribute = message_class("tensorflow.Attribute")
    for key, value in attributes.items():
        try:
            node.attr[key].CopyFrom(attribute(**_fields(key, value)))
        except (TypeError, ValueError) as error:
            raise OptionError(f"the attribute {key} of {name}: {error}") from None
    if op == "Const" and "value" in node.attr and "dtype" not in node.attr and node.attr["value"].HasField("tensor"):
        node.attr["dtype"].type = node.attr["value"].tensor.dtype
    return node


def graph_def(nodes: Iterable[Message]) -> Message:
    graph = message_class("tensorflow.Graph")()
    for node in nodes:
        if not hasattr(node, "attr"):
            raise TypeError(f"a graph is made of NodeDefs, not of a {type(node).__name__}")
        graph.node.add().ParseFromString(node.SerializeToString())
    return graph


def _fields(key: str, value: Any) -> dict[str, object]:
    if key in _SHAPE_ATTRIBUTES and (value is None or isinstance(value, list | tuple)):
        return {"shape": _shape(value)}
    if not isinstance(value, list | tuple):
        return dict([_item(key, value)])
    if not value:
        return {"list": {}}
    if key in _SHAPE_LIST_ATTRIBUTES:
        return {"list": {"shape": [_shape(item) for item in value]}}
    items = [_item(key, item) for item in value]
    kinds = {kind for kind, _ in items}
    if kinds == {"i", "f"}:
        kinds = {"f"}
    if len(kinds) > 1:
        raise TypeError("the items of a list must be of one kind")
    return {"list": {kinds.pop(): [item for _, item in items]}}


def _item(key: str, value: Any) -> tuple[str, object]:
    if isinstance(value, Tensor | np.ndarray):
        return "tensor", _tensor(tensor_of(key, value))
    if (
        isinstance(value, dtypes.DType | type | np.dtype)
        or hasattr(value, "as_datatype_enum")
        or _names_type(key, value)
    ):
        return "type", getattr(value, "as_datatype_enum", None) or _code(value)
    if isinstance(value, np.generic):
        value = value.item()
    for kind, python_type in (("b", bool), ("i", int), ("f", float), ("s", bytes)):
        if isinstance(value, python_type):
            return kind, value
    if isinstance(value, str):
        return "s", value.encode()
    raise TypeError(f"a {type(value).__name__} cannot be an attribute")


def _names_type(key: str, value: object) -> bool:
    """TensorFlow calls its type attributes T, Tidx, DstT, dtype, out_type and so on."""
    is_type_key = key.startswith("T") or key.endswith(("T", "type", "types"))
    return is_type_key and isinstance(value, str) and value in dtypes.BY_NAME


def _code(dtype: Any) -> int:
    name = dtypes.name_of(dtype)
    if name not in _CODES:
        raise ValueError(f"TensorFlow has no type {name}")
    return _CODES[dtypes.BY_NAME[name]]


def _shape(sizes: Iterable[int | None] | None) -> dict[str, object]:
    if sizes is None:
        return {"unknown_rank": True}
    return {"dim": [{"size": -1 if size is None else size} for size in sizes]}


def _tensor(tensor: Tensor) -> dict[str, object]:
    values = tensor.numpy().reshape(-1)
    fields: dict[str, object] = {"dtype": _code(tensor.dtype), "tensor_shape": _shape(tensor.shape)}
    if tensor.dtype.bits:
        fields["tensor_content"] = values.tobytes()
    else:
        fields["string_val"] = values.tolist()
    return fields
