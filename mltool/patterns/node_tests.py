"""Patterns that look at one node: its op, its role, its name, its device and its constant."""

from __future__ import annotations

from mltool.model.graph import Kind, Value
from mltool.patterns import constants
from mltool.patterns.base import Mismatch, Search, found_op
from mltool.patterns.literals import Exactly, ListOf, Regex, Wanted, wanted_from
from mltool.patterns.logic import Pattern


def _text_test(word: str, wanted: object) -> tuple[Wanted, str]:
    """The test, and how to show it: bare, as the sentences have it."""
    if not isinstance(wanted, str | Wanted):
        raise TypeError(f"{word} takes a string, not a {type(wanted).__name__}")
    test = wanted_from(wanted)
    if isinstance(test, Exactly) and isinstance(test.literal, str):
        return test, test.literal
    return test, str(test)


class Op(Pattern):
    """A node whose stored op is `op`."""

    is_test = True

    def __init__(self, op: str) -> None:
        self._test, self.wanted = _text_test("Op", op)
        self.wanted_op = self.wanted
        self._verdicts: dict[str, bool] = {"": False}
        if isinstance(self._test, Exactly):
            self.ops = frozenset([self.wanted])

    def check(self, value: Value, search: Search) -> Mismatch | None:
        node = value.node
        op = node.op
        fits = self._verdicts.get(op) or self._accepts(op) or self._accepts(op.removeprefix(node.graph.op_prefix))
        if fits and (node.stored or self.ops):  # re("Con.*") asks for convolutions, not for every initializer.
            return None
        return Mismatch(self, node, lambda: f"expected op {self.wanted} but found {found_op(node)}")

    def _accepts(self, op: str) -> bool:
        if op not in self._verdicts:
            self._verdicts[op] = self._test.accepts(op)
        return self._verdicts[op]

    def describe(self) -> str:
        return f"has op {self.wanted}"


def op_pattern(op: str | Regex) -> Op:
    """An op as it is written in a formula, where it stands for a node and not for a test."""
    pattern = Op(op)  # type: ignore[arg-type]
    pattern.is_test = False
    return pattern


class HasKind(Pattern):
    """A constant or a graph input, whatever its format calls the op. `word` is what a pattern calls it."""

    def __init__(self, kind: Kind, word: str) -> None:
        self.kind = kind
        self._word = word

    def check(self, value: Value, search: Search) -> Mismatch | None:
        if value.node.kind == self.kind:
            return None
        return Mismatch(self, value.node, lambda: f"expected op {self._word} but found {found_op(value.node)}")

    def describe(self) -> str:
        if self.kind == "constant":
            return "is a constant"
        return "is a graph input"


class IsOutput(Pattern):
    """A node that gives one of its graph's declared outputs."""

    def check(self, value: Value, search: Search) -> Mismatch | None:
        if value.node in value.node.graph.output_slots:
            return None
        if value.node.graph.outputs:
            return Mismatch(self, value.node, lambda: "expected a graph output but found none")
        return Mismatch(self, value.node, lambda: "expected a graph output but outputs are not recorded")

    def describe(self) -> str:
        return "gives a graph output"


class Name(Pattern):
    """A node of this name."""

    is_test = True

    def __init__(self, name: str) -> None:
        self._test, self.wanted = _text_test("Name", name)
        self.is_exact = isinstance(self._test, Exactly)

    def check(self, value: Value, search: Search) -> Mismatch | None:
        if self._test.accepts(value.node.name):
            return None
        return Mismatch(self, value.node, lambda: f"expected name {self.wanted} but found {value.node.name}")

    def describe(self) -> str:
        return f"has name {self.wanted}"


class AssignedDevice(Pattern):
    """A node with this device string; "" is none."""

    is_test = True

    def __init__(self, device: str) -> None:
        self._test, wanted = _text_test("AssignedDevice", device)
        self._wanted = wanted or '""'

    def check(self, value: Value, search: Search) -> Mismatch | None:
        node = value.node
        if node.kind == "undefined":
            return Mismatch(self, node, lambda: f"expected assigned_device {self._wanted} but it is not recorded")
        if self._test.accepts(node.device):
            return None
        return Mismatch(self, node, lambda: f'expected assigned_device {self._wanted} but found "{node.device}"')

    def describe(self) -> str:
        return f"has assigned_device {self._wanted}"


class ConstantValue(Pattern):
    """A constant with exactly these values. A bare number is one element."""

    is_test = True
    weight = 2

    def __init__(self, value: object) -> None:
        self._wanted = wanted_from(value)

    def check(self, value: Value, search: Search) -> Mismatch | None:
        node = value.node
        wanted = self._wanted
        if node.constant is None:
            return Mismatch(self, node, lambda: f"expected op Const but found {found_op(node)}")
        if not isinstance(wanted, ListOf) and constants.flattened(wanted):
            cause = constants.element_by_element([wanted], None, node.constant)
        else:
            cause = constants.why_not(wanted, node.constant, search)
        if cause is None:
            return None
        return Mismatch(self, node, cause, held=1)  # It is a constant, which is the first of the two tests.

    def describe(self) -> str:
        return f"is the constant {self._wanted}"
