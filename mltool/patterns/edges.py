"""Patterns over a node's inputs, and NodeWith, which gathers a node's tests."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import TypeAlias

from mltool.model.graph import Node, Value
from mltool.patterns.base import Bindings, Mismatch, Outcome, Search, upstream_names_of
from mltool.patterns.fields import Field
from mltool.patterns.input_lists import ValueList, Values
from mltool.patterns.literals import Wanted, wanted_from
from mltool.patterns.logic import Both, Omitted, Pattern
from mltool.patterns.node_tests import HasKind
from mltool.support.wording import counted

InputLike: TypeAlias = Pattern | EllipsisType | float | list[object] | None


def constant_of_value(wanted: Wanted) -> Pattern:
    return Both([HasKind("constant", "Const"), Field("value", wanted)])


def _item(given: InputLike) -> Pattern | None:
    """None stands for `...`, as in `ValueList.items`."""
    if given is ...:
        return None
    if given is None:
        return Omitted()
    if isinstance(given, Pattern):
        return given
    if isinstance(given, str):
        raise TypeError(
            f"an input is a pattern, not a string; write NodeWith(Op({given!r})) or NodeWith(Name({given!r}))"
        )
    return constant_of_value(wanted_from(given))


class Inputs(ValueList):
    """A node with exactly these data inputs, in order. `...` is any run of them, and None an omitted one."""

    def __init__(self, *inputs: InputLike) -> None:
        self.set_items([_item(given) for given in inputs])
        self.upstream_names = upstream_names_of(self.parts)

    def values_of(self, node: Node) -> Values:
        return node.inputs


class CtrlDeps(ValueList):
    """A node with exactly these control inputs, in any order."""

    noun = "ctrl_dep"
    any_order = True

    def __init__(self, *inputs: InputLike) -> None:
        self.set_items([_item(given) for given in inputs])

    def values_of(self, node: Node) -> Values:
        return [Value(producer, None) for producer in node.control_inputs]

    def count_sentence(self, node: Node, found: int) -> str:
        if node.kind == "undefined":
            return "ctrl_deps are not recorded"
        mismatch = f"does not match expected: {self._expectation()}"
        if not found:
            return f"ctrl_deps {mismatch}"
        return f"ctrl_deps, which has {counted(found, 'element')}, {mismatch}"

    def _expectation(self) -> str:
        if not self.items:
            return "is empty"
        if len(self.items) == len(self.parts) == 1:
            return f"has 1 element and that element {self.parts[0].describe()}"
        count = counted(len(self.parts), "element")
        if self._is_open:
            count = f"at least {count}"
        each = " and ".join(f"one {part.describe()}" for part in self.parts)
        return f"has {count}, of which {each}"


class Slot(ValueList):
    """The values in a named input slot. A node without that slot is given to `otherwise`, an attribute test."""

    def __init__(self, name: str, otherwise: Pattern | None) -> None:
        self.name = name
        self.noun = f"{name} input"
        self._otherwise = otherwise

    def values_of(self, node: Node) -> Values:
        return node.graph.input_slots_of(node)[self.name]

    def _lacking(self, value: Value, search: Search) -> Mismatch | None:
        if self._otherwise is not None:
            return self._otherwise.check(value, search)
        return Mismatch(self, value.node, lambda: f"expected an input slot {self.name} but it is not recorded")

    def check(self, value: Value, search: Search) -> Mismatch | None:
        if self.name in input_slots(value.node):
            return super().check(value, search)
        return self._lacking(value, search)

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        if self.name in input_slots(value.node):
            return super().solve(value, bindings, search)
        return iter([self._lacking(value, search) or bindings])


def input_slots(node: Node) -> Sequence[str]:
    if not node.stored:
        return ()
    return list(node.graph.input_slots_of(node))


class NodeWith(Both):
    """A node that passes all these tests. A NodeWith, Out or ANY among them is an input, as in pattern text."""

    def __init__(self, *tests: InputLike) -> None:
        super().__init__(gathered(tests))
        self.is_test = False


def gathered(arguments: Sequence[InputLike]) -> list[Pattern]:
    """The tests among the arguments and, where the first input stands, one test of all the inputs."""
    inputs = [given for given in arguments if not (isinstance(given, Pattern) and given.is_test)]
    parts: list[Pattern] = []
    for given in arguments:
        if isinstance(given, Pattern) and given.is_test:
            parts.append(given)
        elif inputs:
            parts.append(Inputs(*inputs))
            inputs = []
    return parts


ANY = NodeWith()
