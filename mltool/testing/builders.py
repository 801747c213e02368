"""Small tensors and TensorFlow graphs for tests, made without TensorFlow."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import InMemory
from mltool.arrays.tensor import Tensor, tensor_of
from mltool.errors import MltoolError, OptionError
from mltool.formats.tensorflow.writing import graph_def, node_def
from mltool.support.lazy import Array, np

_INT32 = range(-(1 << 31), 1 << 31)


def element_count(shape: Iterable[int]) -> int:
    """The number of elements of a tensor of this shape: 1 for a scalar."""
    sizes = [operator.index(size) for size in shape]
    if any(size < 0 for size in sizes):
        raise OptionError(f"the shape {sizes} has a negative dimension")
    return math.prod(sizes)


def make_tensor(values: object, shape: Sequence[int], dtype: object = None) -> Tensor:
    """A tensor of these values, in row-major order. Python floats become float32, and integers int32 if they fit."""
    count = element_count(shape)
    try:
        given = tensor_of("the tensor", values)
    except MltoolError as error:
        raise OptionError(str(error)) from None
    if given.elements != count:
        raise OptionError(f"the shape {list(shape)} has {count} elements, but {given.elements} values were given")
    flat = given.numpy().reshape(-1)
    if dtype is not None:
        wanted = _named(dtype)
    elif hasattr(values, "dtype"):
        wanted = given.dtype
    else:
        wanted = _usual(given.dtype, flat)
    return Tensor("", wanted, tuple(map(int, shape)), InMemory(_converted(flat, given.dtype, wanted)))


def _named(dtype: Any) -> DType:
    name = dtypes.name_of(dtype)
    if name not in dtypes.BY_NAME or dtypes.BY_NAME[name].kind == "opaque":
        raise OptionError(f"{name} is not a dtype that a tensor can be made of")
    return dtypes.BY_NAME[name]


def _usual(dtype: DType, values: Array) -> DType:
    if dtype is dtypes.INT64 and all(end in _INT32 for end in (int(values.min()), int(values.max()))):
        return dtypes.INT32
    if dtype is dtypes.FLOAT64:
        return dtypes.FLOAT32
    return dtype


def _converted(values: Array, given: DType, wanted: DType) -> Array:
    """Floats are rounded. Anything else must keep its value."""
    if not len(values) or given is wanted:
        return values.astype(wanted.numpy)
    if dtypes.STRING in (given, wanted) or (given.kind == "complex" and wanted.kind != "complex"):
        raise OptionError(f"{given} values cannot be stored as {wanted}")
    with np.errstate(all="ignore"):
        result = values.astype(given.widened).astype(wanted.numpy)
        if wanted.is_inexact:
            kept = np.isfinite(result) == np.isfinite(values)
        else:
            kept = result.astype(wanted.widened) == values
    if not kept.all():
        raise OptionError(f"{values[~kept][0]} does not fit in {wanted}")
    return result


def make_node_def(name: str, op: str, inputs: Iterable[str] = (), attrs: Mapping[str, object] | None = None) -> Any:
    """A NodeDef. An attribute is a bool, int, float, string, numpy dtype, tensor or array, or a list of one kind."""
    if isinstance(inputs, str):
        inputs = [inputs]
    return node_def(name, op, list(inputs), attrs or {})


def make_graph_def(nodes: Iterable[Any]) -> Any:
    """A GraphDef of these NodeDefs, which may also be TensorFlow's own."""
    return graph_def(nodes)
