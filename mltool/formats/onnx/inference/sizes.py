"""The short vectors of sizes that an exported graph computes, such as Concat(Gather(Shape(x), 0), [12, 32]).

A vector in which some size is free is an array of objects: numbers, the names of sizes, and None for unknown ones.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mltool.model.declarations import PartialShape, Size
from mltool.support.lazy import Array, np

MOST_ELEMENTS = 64
_CAST_TARGETS = {1: "float32", 6: "int32", 7: "int64", 9: "bool", 11: "float64"}  # By ONNX's type code.

Settings = Mapping[str, Any]


def vector_of(sizes: Sequence[Size]) -> Array:
    return settled(np.array(sizes, object))


def settled(values: Array) -> Array:
    """Plain integers again, once no free size is left."""
    values = np.asarray(values)
    if values.dtype == object and all(isinstance(item, int) for item in values.flat):
        return values.astype(np.int64)
    return values


def _elementwise(function: Callable[..., Any]) -> Callable[..., Array]:
    def of_numbers(*items: object) -> object:
        if all(isinstance(item, int) for item in items):
            return function(*items)
        return None

    def apply(_: Settings, *operands: Array) -> Array:
        if np.broadcast(*operands).size > MOST_ELEMENTS:
            raise ValueError("too large for a vector of sizes")
        if all(operand.dtype != object for operand in operands):
            return np.asarray(function(*operands))
        return np.array(np.frompyfunc(of_numbers, len(operands), 1)(*operands), object)

    return apply


def _divide(left: Any, right: Any) -> Any:
    """ONNX rounds a quotient of integers towards zero."""
    if np.asarray(left).dtype.kind == "f":
        return left / right
    signs_differ = (left < 0) != (right < 0)
    sign = 1 - 2 * signs_differ  # For numbers and arrays alike.
    return abs(left) // abs(right) * sign


def _equal(settings: Settings, left: Array, right: Array) -> Array:
    """Exporters ask which sizes are -1. A named one never is."""
    if left.dtype == object and right.dtype != object and (right < 0).all():
        left = np.array([0 if isinstance(item, str) else item for item in left.flat], object).reshape(left.shape)
    return _known(_elementwise(operator.eq)(settings, settled(left), right))


def _known(values: Array) -> Array:
    if values.dtype == object:
        raise ValueError("a size is free")
    return values


def _axes(settings: Settings, given: Array | None) -> tuple[int, ...] | None:
    """They are an input in later opsets, and an attribute in earlier ones."""
    if given is not None:
        return tuple(_known(given).reshape(-1).tolist())
    if settings.get("axes") is not None:
        return tuple(settings["axes"])
    return None


def _slice(settings: Settings, data: Array, *given: Array | None) -> Array:
    starts, ends, _, steps = (*given, None, None, None, None)[:4]
    if data.ndim != 1:
        raise ValueError("no vector")
    if starts is None or ends is None:
        return data[settings["starts"][0] : settings["ends"][0]]
    start = _known(starts).item()
    step = 1 if steps is None else _known(steps).item()
    if step < 0 and start < -len(data):
        raise ValueError("Python clamps this otherwise than ONNX")
    return data[start : _known(ends).item() : step]


def _cast(settings: Settings, data: Array) -> Array:
    dtype = _CAST_TARGETS[settings["to"]]
    if data.dtype == object and dtype.startswith("int"):
        return data
    return _known(data).astype(dtype)


def _filled(settings: Settings, shape: Array) -> Array:
    if not 0 <= math.prod(_known(shape).tolist()) <= MOST_ELEMENTS:
        raise ValueError("too large for a vector of sizes")
    return np.full(shape.tolist(), settings["value"].reshape(()))


def _mod(settings: Settings, left: Array, right: Array) -> Any:
    if settings.get("fmod"):
        return np.fmod(_known(left), _known(right))
    return np.mod(_known(left), _known(right))


def _where(_: Settings, condition: Array, left: Array, right: Array) -> Array:
    chosen: Array = np.where(_known(condition), left, right)
    return chosen


# Each takes a node's attributes and inputs. One that cannot give an answer raises one of FAILURES.
OPS: dict[str, Callable[..., Any]] = {
    "Identity": lambda _, data: data,
    "Cast": _cast,
    "Gather": lambda settings, data, indices: np.take(data, _known(indices), settings.get("axis", 0)),
    "Concat": lambda settings, *parts: np.concatenate(parts, settings["axis"]),
    "Unsqueeze": lambda settings, data, axes=None: np.expand_dims(data, _axes(settings, axes) or ()),
    "Squeeze": lambda settings, data, axes=None: np.squeeze(data, _axes(settings, axes)),
    "Reshape": lambda _, data, shape: data.reshape(_known(shape).tolist()),
    "Transpose": lambda settings, data: data.transpose(settings.get("perm")),
    "Slice": _slice,
    "ConstantOfShape": _filled,
    "Where": _where,
    "Equal": _equal,
    "Add": _elementwise(operator.add),
    "Sub": _elementwise(operator.sub),
    "Mul": _elementwise(operator.mul),
    "Div": _elementwise(_divide),
    "Neg": _elementwise(operator.neg),
    "Mod": _mod,
    "Floor": lambda _, data: np.floor(_known(data)),
    "Ceil": lambda _, data: np.ceil(_known(data)),
}
FAILURES = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)


def reshaped(shape: PartialShape | None, target: Sequence[Size], *, allows_zero: bool) -> PartialShape:
    """The result of a Reshape. A 0 keeps a size, and a -1 takes what is left once equal names have cancelled."""
    sizes = list(target)
    for axis, size in enumerate(sizes):
        if size == 0 and not allows_zero:
            if shape and axis < len(shape):
                sizes[axis] = shape[axis]
            else:
                sizes[axis] = None
    if -1 in sizes:
        sizes[sizes.index(-1)] = _left_over(shape, [size for size in sizes if size != -1])
    return tuple(sizes)


def _left_over(shape: PartialShape | None, taken: list[Size]) -> Size:
    if shape is None or None in shape or None in taken:
        return None
    names = [size for size in shape if isinstance(size, str)]
    for name in (size for size in taken if isinstance(size, str)):
        if name not in names:
            return None
        names.remove(name)
    total = math.prod(size for size in shape if isinstance(size, int))
    used = math.prod(size for size in taken if isinstance(size, int))
    if not used or total % used:
        return None
    if not names:
        return total // used
    if len(names) == 1 and total == used:
        return names[0]
    return None


def expanded(shape: PartialShape, target: Sequence[Size]) -> PartialShape:
    """The result of an Expand, in which either side may have a 1."""
    pairs = itertools.zip_longest(reversed(shape), reversed(target), fillvalue=1)
    return tuple(_broadcast(own, wanted) for own, wanted in pairs)[::-1]


def _broadcast(left: Size, right: Size) -> Size:
    if left in (1, right):
        return right
    if right == 1:
        return left
    return next((size for size in (left, right) if isinstance(size, int)), None)
