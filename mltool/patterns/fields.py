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
from mltool.patterns.literals import Anything, Wanted, wanted_from
from mltool.patterns.logic import Pattern
from mltool.tensors.statistics import extremes, real_parts

_MOST_ITEMS_SHOWN = 12
_PRESENT = Anything()

Getter = Callable[[Value, Search], Any]  # None means that the file does not record it.


def _dtype(value: Value, search: Search) -> object:
    dtype = value.dtype
    own = dtype and value.node.attributes.get("dtype")
    return own if isinstance(own, Symbol) and own == dtype else dtype


def _shape(value: Value, search: Search) -> tuple[int, ...] | None:
    shape = value.shape
    return None if shape is None else tuple(size if isinstance(size, int) else -1 for size in shape)


def _statistic(name: str) -> Getter:
    def get(value: Value, search: Search) -> object:
        tensor = value.node.constant
        if tensor and not tensor.elements and name in ("nan", "inf", "zeros"):
            return 0
        if tensor and tensor.dtype.kind == "complex" and name in ("nan", "inf"):
            return sum(getattr(extremes(part), name) for part in real_parts(tensor))
        return getattr(tensor and search.statistics(tensor), name, None)

    return get


# The lists are closed: a new field would hide an attribute from patterns that use it today.
NODE_FIELDS: dict[str, Getter] = {
    "name": lambda value, _: value.node.name,
    "device": lambda value, _: None if value.node.kind == "undefined" else value.node.device,
    "graph": lambda value, _: value.node.graph.name,
    "dtype": _dtype,
    "shape": _shape,
    "ndim": lambda value, search: None if (shape := _shape(value, search)) is None else len(shape),
    "consumers": lambda value, _: len(value.node.consumers),
}
CONSTANT_FIELDS: dict[str, Getter] = {
    "value": lambda value, _: value.node.constant,
    "elements": lambda value, _: value.node.constant and value.node.constant.elements,
    **{name: _statistic(name) for name in ("min", "max", "absmax", "mean", "nan", "inf", "zeros")},
}
_IN_STORED_TYPE = ("min", "max", "absmax", "mean")


class Field(Pattern):
    is_test = True

    def __init__(self, name: str, wanted: Wanted, *, negated: bool = False) -> None:
        self.name, self._wanted, self._negated = name, wanted, negated

    def found(self, value: Value, search: Search) -> Any:
        return (NODE_FIELDS.get(self.name) or CONSTANT_FIELDS[self.name])(value, search)

    def stored_type(self, value: Value) -> DType | None:
        return value.node.constant.dtype if self.name in _IN_STORED_TYPE and value.node.constant else None

    def check(self, value: Value, search: Search) -> Mismatch | None:
        found, dtype = self.found(value, search), self.stored_type(value)
        if found is None or (isinstance(found, Unrecorded) and not isinstance(self._wanted, Anything)):
            return Mismatch(self, value.node, lambda: f"expected {self._asked()} but {self.name} is not recorded")
        if isinstance(found, Tensor):
            why_not = constants.why_not_other if self._negated else constants.why_not
            cause = why_not(self._wanted, found, search)
            return cause and Mismatch(self, value.node, cause, 0.5)
        holds = self._wanted.accepts(found, dtype) or (self.name == "mean" and self._wanted.accepts(found))
        if holds != self._negated:
            return None
        # A node that has the field is closer than one that lacks it. Every node has a name.
        held = 0 if self.name == "name" else 0.5
        return Mismatch(self, value.node, lambda: f"expected {self._asked()} but found {_shown(found, dtype)}", held)

    def _asked(self) -> str:
        if isinstance(self._wanted, Anything) and not self._negated:
            return self.name
        return f"{self.name} {'other than ' if self._negated else ''}{self._wanted}"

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
        super().__init__(name, _PRESENT if isinstance(value, Pattern) and not value.weight else wanted_from(value))

    def found(self, value: Value, search: Search) -> Any:
        node = value.node
        inputs = node.graph.input_slots_of(node).get(self.name) if node.stored else None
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
        return found.debug_string(8)
    if isinstance(found, Unrecorded):
        return found.description
    if isinstance(found, tuple):
        more = ["..."] if len(found) > _MOST_ITEMS_SHOWN else []
        return "[" + ", ".join([*(_shown(item, dtype) for item in found[:_MOST_ITEMS_SHOWN]), *more]) + "]"
    if isinstance(found, bool):
        return str(found)
    exact = isinstance(found, Float32) or (dtype is dtypes.FLOAT32)
    return value_text(found, dtypes.FLOAT32 if exact else dtypes.FLOAT64)
