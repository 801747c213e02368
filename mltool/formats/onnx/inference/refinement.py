"""A second pass over a graph, node by node, in which onnx is also told the sizes that the graph computes.

Alone, onnx follows those only in recent opsets and through few ops, and so loses most shapes of a transformer.
"""

from __future__ import annotations

import math
from typing import Any

from mltool.formats.onnx.inference import sizes
from mltool.formats.protobuf.schema import message_class
from mltool.model.declarations import PartialShape, Size
from mltool.support.lazy import Array, np

_UNDEFINED_TYPE = 0


class Refinement:
    """The types and the small values known so far. All messages here are onnx's own, and have been respelt."""

    def __init__(self, onnx: Any, model: Any) -> None:
        self._onnx = onnx
        self._model = model
        graph = model.graph
        self._opsets = {each.domain: each.version for each in model.opset_import}
        self._types = {each.name: each.type for each in (*graph.value_info, *graph.output, *graph.input)}
        self._values: dict[str, Array] = {}
        for tensor in graph.initializer:
            self._types[tensor.name] = onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            if (values := self._small(tensor)) is not None:
                self._values[tensor.name] = values

    def run(self) -> None:
        for node in self._model.graph.node:
            settings = {each.name: self._setting(each) for each in node.attribute}
            if not all(self._is_fixed(name) for name in node.output if name):
                self._infer(node, settings)
            if not node.domain and len(node.output) == 1:
                self._evaluate(node, settings)

    def _small(self, tensor: Any) -> Array | None:
        """The values of a tensor, if they are few enough to be sizes, and are numbers."""
        try:
            if not _is_small(tensor):
                return None
            values: Array = self._onnx.numpy_helper.to_array(tensor)
        except sizes.FAILURES:
            return None
        if values.dtype.kind not in "biuf":
            return None
        return values

    def _setting(self, attribute: Any) -> Any:
        if attribute.HasField("t"):
            return self._small(attribute.t)
        if attribute.ints:
            return list(attribute.ints)
        if attribute.HasField("i"):
            return attribute.i
        return None

    def _shape(self, name: str) -> PartialShape | None:
        if name not in self._types:
            return None
        return _shape_in(self._types[name])

    def _is_fixed(self, name: str) -> bool:
        shape = self._shape(name)
        return shape is not None and all(isinstance(size, int) for size in shape)

    def _evaluate(self, node: Any, settings: sizes.Settings) -> None:
        """Records the node's result, if that is small and can be worked out."""
        result = None
        if node.op_type == "Constant":
            result = next((settings[name] for name in ("value", "value_int", "value_ints") if name in settings), None)
        elif node.op_type == "Shape" and node.input and (shape := self._shape(node.input[0])) is not None:
            result = sizes.vector_of(shape[settings.get("start") : settings.get("end")])
        elif node.op_type in sizes.OPS and all(name in self._values for name in node.input if name):
            try:
                with np.errstate(all="raise"):
                    result = sizes.OPS[node.op_type](settings, *map(self._values.get, node.input))
            except sizes.FAILURES:
                return
            if not isinstance(result, np.ndarray | np.generic):
                result = np.array(result, object)  # One element of a vector that has a free size.
        if result is not None and np.size(result) <= sizes.MOST_ELEMENTS:
            self._values[node.output[0]] = sizes.settled(result)

    def _infer(self, node: Any, settings: sizes.Settings) -> None:
        if not all(name in self._types for name in node.input if name):
            return
        found = self._ask_onnx(node)
        for name, inferred in found.items():
            self._merge(name, inferred.tensor_type.elem_type, _shape_in(inferred))
        if not node.domain and node.output and node.output[0] in found:
            self._merge(node.output[0], _UNDEFINED_TYPE, self._from_free_sizes(node, settings))

    def _ask_onnx(self, node: Any) -> dict[str, Any]:
        onnx = self._onnx
        known = {name: self._values[name] for name in node.input if name in self._values}
        data = {name: onnx.numpy_helper.from_array(values) for name, values in known.items() if values.dtype != object}
        types = {name: self._types[name] for name in node.input if name} | {"": onnx.TypeProto()}
        try:
            schema = onnx.defs.get_schema(node.op_type, self._opsets[node.domain], node.domain)
            opsets = list(self._model.opset_import)
            version = self._model.ir_version
            return dict(onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, opsets, version))
        except onnx_errors(onnx):
            return {}

    def _from_free_sizes(self, node: Any, settings: sizes.Settings) -> PartialShape | None:
        """onnx takes only numbers as data, so the ops that are given a free size are handled here."""
        values = [self._values.get(name) for name in node.input]
        if not values:
            return None
        shape = self._shape(node.input[0])
        match node.op_type, values:
            case "Reshape", [_, np.ndarray(ndim=1) as target]:
                return sizes.reshaped(shape, target.tolist(), allows_zero=bool(settings.get("allowzero")))
            case "ConstantOfShape", [np.ndarray(ndim=1) as target]:
                return tuple(target.tolist())
            case "Expand", [_, np.ndarray(ndim=1) as target] if shape is not None:
                return sizes.expanded(shape, target.tolist())
            case "Slice", [_, _, _, np.ndarray(ndim=1) as axes, *_] if shape and axes.dtype != object:
                cut = {axis % len(shape) for axis in axes.tolist()}
                return tuple(None if axis in cut else size for axis, size in enumerate(shape))
        return None

    def _merge(self, name: str, element_type: int, shape: PartialShape | None) -> None:
        """What is known already stays."""
        if not name or (not element_type and name not in self._types):
            return
        if name not in self._types:
            self._types[name] = self._model.graph.value_info.add(name=name).type
        known = self._shape(name)
        declared = self._types[name].tensor_type
        declared.elem_type = declared.elem_type or element_type
        if shape is None or (known is not None and len(known) != len(shape)):
            return
        declared.ClearField("shape")
        declared.shape.SetInParent()
        for size in map(_better, known or [None] * len(shape), shape):
            _write_size(declared.shape.dim.add(), size)


def onnx_errors(onnx: Any) -> tuple[type[Exception], ...]:
    own = onnx.shape_inference.InferenceError, onnx.checker.ValidationError, onnx.defs.SchemaError
    return *own, RuntimeError, *sizes.FAILURES


def _is_small(tensor: Any) -> bool:
    return not tensor.data_location and 0 <= math.prod(tensor.dims) <= sizes.MOST_ELEMENTS


def _shape_in(declared: Any) -> PartialShape | None:
    if not declared.tensor_type.HasField("shape"):
        return None
    return tuple(map(_size_in, declared.tensor_type.shape.dim))


def _size_in(dimension: Any) -> Size:
    if dimension.HasField("dim_value"):
        return int(dimension.dim_value)
    name: str | bytes = dimension.dim_param
    if isinstance(name, bytes):  # protobuf gives bytes for what is not UTF-8.
        return name.decode("utf-8", "surrogateescape")
    return name or None


def _write_size(dimension: Any, size: Size) -> None:
    if isinstance(size, int):
        dimension.dim_value = size
    elif size:
        # protobuf refuses to assign a name that is not UTF-8, but parses one.
        named = message_class("onnx.Dimension")(dim_param=size.encode("utf-8", "surrogateescape"))
        dimension.MergeFromString(named.SerializeToString())


def _better(known: Size, found: Size) -> Size:
    """A number says more than a name, and a name of the file's more than one that onnx made up."""
    if isinstance(known, int):
        return known
    if isinstance(found, int):
        if found < 0:
            return None
        return found
    is_made_up = not isinstance(known, str) or known.startswith("unk__")
    if found and is_made_up:
        return found
    return known
