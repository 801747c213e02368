"""Comparing a field or an attribute of a node with literals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.printing import value_text
from mltool.arrays.tensor import Tensor
from mltool.model.attributes import Float32, Symbol, Unrecorded
from mltool.model.graph import Value
from mltool.patterns import constants
from mltool.patterns.base import Mismatch, Search
from mltool.patterns.literals import UNKNOWN_SIZE, Anything, Wanted, wanted_from
from mltool.patterns.logic import Pattern
from mltool.tensors.statistics import extremes, real_parts

_MOST_ITEMS_SHOWN = 12
_PRESENT = Anything()
_HALF_HELD = 0.5  # A node that has the field is a closer miss than one that lacks it.

Getter = Callable[[Value, Search], Any]  # None means that the file does not record it.


def _dtype(value: Value, search: Search) -> object:
    """The node's own `dtype` attribute is preferred where it agrees, since it knows the format's spellings too."""
    dtype = value.dtype
    if not dtype:
        return dtype
    own = value.node.attributes.get("dtype")
    if isinstance(own, Symbol) and own == dtype:
        return own
    return dtype


def _shape(value: Value, search: Search) -> tuple[int, ...] | None:
    shape = value.shape
    if shape is None:
        return None
    return tuple(size if isinstance(size, int) else UNKNOWN_SIZE for size in shape)


def _ndim(value: Value, search: Search) -> int | None:
    shape = value.shape
    if shape is None:
        return None
    return len(shape)


def _device(value: Value, search: Search) -> str | None:
    if value.node.kind == "undefined":
        return None
    return value.node.device


def _elements(value: Value, search: Search) -> int | None:
    tensor = value.node.constant
    if tensor is None:
        return None
    return tensor.elements


def _statistic(name: str) -> Getter:
    def get(value: Value, search: Search) -> object:
        tensor = value.node.constant
        if tensor is None:
            return None
        if not tensor.elements and name in ("nan", "inf", "zeros"):
            return 0
        if tensor.dtype.kind == "complex" and name in ("nan", "inf"):
            return sum(getattr(extremes(part), name) for part in real_parts(tensor))
        return getattr(search.statistics(tensor), name, None)

    return get


# The lists are closed: a new field would hide an attribute from patterns that use it today.
NODE_FIELDS: dict[str, Getter] = {
    "name": lambda value, _: value.node.name,
    "device": _device,
    "graph": lambda value, _: value.node.graph.name,
    "dtype": _dtype,
    "shape": _shape,
    "ndim": _ndim,
    "consumers": lambda value, _: len(value.node.consumers),
}
CONSTANT_FIELDS: dict[str, Getter] = {
    "value": lambda value, _: value.node.constant,
    "elements": _elements,
    **{name: _statistic(name) for name in ("min", "max", "absmax", "mean", "nan", "inf", "zeros")},
}
_IN_STORED_TYPE = ("min", "max", "absmax", "mean")


class Field(Pattern):
    """A node whose field, one of `NODE_FIELDS` or `CONSTANT_FIELDS`, is as wanted. An unrecorded one fails `!=` too."""

    is_test = True

    def __init__(self, name: str, wanted: Wanted, *, negated: bool = False) -> None:
        self.name = name
        self._wanted = wanted
        self._negated = negated

    def found(self, value: Value, search: Search) -> Any:
        get = NODE_FIELDS.get(self.name) or CONSTANT_FIELDS[self.name]
        return get(value, search)

    def stored_type(self, value: Value) -> DType | None:
        """The type to which a literal is rounded before it is compared."""
        if self.name in _IN_STORED_TYPE and value.node.constant:
            return value.node.constant.dtype
        return None

    def check(self, value: Value, search: Search) -> Mismatch | None:
        found = self.found(value, search)
        dtype = self.stored_type(value)
        if found is None or (isinstance(found, Unrecorded) and not isinstance(self._wanted, Anything)):
            return Mismatch(self, value.node, lambda: f"expected {self._asked()} but {self.name} is not recorded")
        if isinstance(found, Tensor):
            why_not = constants.why_not_other if self._negated else constants.why_not
            cause = why_not(self._wanted, found, search)
            if cause is None:
                return None
            return Mismatch(self, value.node, cause, _HALF_HELD)
        # A mean is computed, not stored, so the literal may also be meant unrounded.
        holds = self._wanted.accepts(found, dtype) or (self.name == "mean" and self._wanted.accepts(found))
        if holds != self._negated:
            return None
        held = 0 if self.name == "name" else _HALF_HELD  # Every node has a name.
        return Mismatch(self, value.node, lambda: f"expected {self._asked()} but found {_shown(found, dtype)}", held)

    def _asked(self) -> str:
        if self._negated:
            return f"{self.name} other than {self._wanted}"
        if isinstance(self._wanted, Anything):
            return self.name
        return f"{self.name} {self._wanted}"

    def describe(self) -> str:
        return f"has {self._asked()}"


class Attr(Field):
    """A node that stores this attribute or, if a value is given, has that value: stored, or by default.

    Where inputs are keywords, as in Core ML, one counts as an attribute with the value of its constant.
    """

    def __init__(self, name: str, value: object = _PRESENT) -> None:
        if not isinstance(name, str):
            raise TypeError(f"the name of an attribute is a string, not a {type(name).__name__}")
        if isinstance(value, type) or hasattr(value, "newbyteorder") or hasattr(value, "as_datatype_enum"):
            value = dtypes.name_of(value)
        if isinstance(value, Pattern) and not value.weight:  # Such as ANY.
            value = _PRESENT
        super().__init__(name, wanted_from(value))

    def found(self, value: Value, search: Search) -> Any:
        node = value.node
        if node.stored:
            inputs = node.graph.input_slots_of(node).get(self.name)
            if inputs and node.graph.roles_of(node).are_keywords:
                return self._of_inputs(inputs)
        if isinstance(self._wanted, Anything):
            return node.attributes.get(self.name)
        return node.setting(self.name)

    def _of_inputs(self, inputs: Sequence[Value | None]) -> Tensor | Unrecorded:
        if len(inputs) == 1 and inputs[0] and inputs[0].node.constant:
            return inputs[0].node.constant
        return Unrecorded("an input that is no constant")

    def stored_type(self, value: Value) -> None:
        return None

    def _asked(self) -> str:
        return f"attribute {super()._asked()}"


def attribute_test(name: str, wanted: Wanted, *, negated: bool) -> Attr:
    test = Attr(name, wanted)
    test._negated = negated
    return test


def _shown(found: object, dtype: DType | None) -> str:
    if isinstance(found, Tensor):
        return found.debug_string(constants.VALUES_SHOWN)
    if isinstance(found, Unrecorded):
        return found.description
    if isinstance(found, tuple):
        items = [_shown(item, dtype) for item in found[:_MOST_ITEMS_SHOWN]]
        if len(found) > _MOST_ITEMS_SHOWN:
            items.append("...")
        return f"[{', '.join(items)}]"
    if isinstance(found, bool):
        return str(found)
    if isinstance(found, Float32) or dtype is dtypes.FLOAT32:
        return value_text(found, dtypes.FLOAT32)
    return value_text(found, dtypes.FLOAT64)
