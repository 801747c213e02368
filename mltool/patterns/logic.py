"""Patterns that combine others on one value: both, either, not, captures and output slots."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from mltool.errors import ModelError
from mltool.model.graph import Value
from mltool.patterns.base import (
    Bindings,
    Condition,
    Mismatch,
    Outcome,
    Search,
    State,
    backtrack,
    found_op,
    upstream_names_of,
)
from mltool.patterns.subjects import node_in


class Pattern(Condition):
    """A condition as users hold it: it combines by | & and ~, and equals the nodes that match it."""

    def __or__(self, other: Pattern) -> Pattern:
        if not isinstance(other, Pattern):
            return NotImplemented
        return Either([self, other])

    def __and__(self, other: Pattern) -> Pattern:
        if not isinstance(other, Pattern):
            return NotImplemented
        return Both([self, other])

    def __invert__(self) -> Pattern:
        return Not(self)

    def __eq__(self, other: object) -> bool:
        if not hasattr(other, "op") and not hasattr(other, "node_def") and not hasattr(other, "SerializeToString"):
            return NotImplemented
        return not self.explain(other)

    __hash__ = object.__hash__

    def explain(self, subject: object) -> str:
        """Why the node does not match, or "" if it does."""
        node = node_in(subject)
        try:
            outcome = Search.around(node).first(self, Value(node, None), ())
        except ModelError as error:
            raise error.at(node.graph.path) from None
        if isinstance(outcome, Mismatch):
            return outcome.explanation()
        return ""


class Both(Pattern):
    """All of its parts. With none, it is any node."""

    def __init__(self, parts: Sequence[Condition]) -> None:
        self.made_of(parts)
        self._held_before = list(itertools.accumulate((part.weight for part in parts), initial=0.0))
        self.is_test = bool(parts) and all(part.is_test for part in parts)
        self.matches_omitted = all(part.matches_omitted for part in parts)
        self.matches_absent = self.matches_omitted and any(part.matches_absent for part in parts)
        self.upstream_names = upstream_names_of(parts)
        self.ops = next((part.ops for part in parts if part.ops is not None), None)

    def check(self, value: Value, search: Search) -> Mismatch | None:
        held = 0.0
        for part in self.parts:
            if mismatch := part.check(value, search):
                if held:
                    return mismatch.after(held)
                return mismatch
            held += part.weight
        return None

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        def advance(state: State) -> Iterator[State | Mismatch]:
            for outcome in search.outcomes(self.parts[state.step], value, state.bindings):
                if isinstance(outcome, Mismatch):
                    yield outcome.after(self._held_before[state.step])
                else:
                    yield State(state.step + 1, 0, outcome)

        return backtrack(bindings, len(self.parts), advance, search)

    def describe(self) -> str:
        return " and ".join(part.describe() for part in self.parts) or "is any node"


class Either(Pattern):
    """Any of its parts, none of which is an `Either` itself. Those that fail at once share one mismatch."""

    def __init__(self, parts: Sequence[Condition]) -> None:
        alternatives: list[Condition] = []
        for part in parts:
            if isinstance(part, Either):
                alternatives += part.parts
            else:
                alternatives.append(part)
        self.made_of(alternatives)
        self.weight = max(part.weight for part in parts)
        self.is_test = all(part.is_test for part in parts)
        self.matches_omitted = any(part.matches_omitted for part in parts)
        self.matches_absent = any(part.matches_absent for part in parts)
        self.upstream_names = frozenset.intersection(*(part.upstream_names for part in parts))
        if all(part.ops is not None for part in parts):
            self.ops = frozenset(op for part in parts for op in part.ops or ())

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        at_first_test = []
        for part in self.parts:
            for outcome in search.outcomes(part, value, bindings):
                if isinstance(outcome, Mismatch) and not outcome.held and not outcome.trail:
                    at_first_test.append(outcome)
                else:
                    yield outcome
        if at_first_test:
            yield Mismatch(self, value.node, lambda: _none_holds(at_first_test))

    def describe(self) -> str:
        return "(" + " or ".join(part.describe() for part in self.parts) + ")"


def _none_holds(mismatches: list[Mismatch]) -> str:
    ops = [mismatch.part.wanted_op for mismatch in mismatches if mismatch.part.wanted_op is not None]
    if len(ops) == len(mismatches):
        return f"expected op {' or '.join(dict.fromkeys(ops))} but found {found_op(mismatches[0].node)}"
    return "; ".join(dict.fromkeys(mismatch.cause() for mismatch in mismatches))


class Not(Pattern):
    """A value that its part does not match. It binds nothing."""

    def __init__(self, pattern: Condition) -> None:
        self.made_of([pattern])
        self.weight = 1
        self.is_test = pattern.is_test

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        if isinstance(search.first(self.parts[0], value, bindings), Mismatch):
            yield bindings
        else:
            yield Mismatch(self, value.node, lambda: f"expected no node that {self.parts[0].describe()}, but found one")

    def describe(self) -> str:
        return f"is no node that {self.parts[0].describe()}"


class Capture(Pattern):
    """Binds a name to the value or, if the name is bound, requires that same value."""

    def __init__(self, name: str, pattern: Condition) -> None:
        self.name = name
        self.made_of([pattern])
        self.closed = False
        self.ops = pattern.ops
        self.names |= {name}
        self.upstream_names = pattern.upstream_names | {name}

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        for outcome in search.outcomes(self.parts[0], value, bindings):
            if isinstance(outcome, Mismatch):
                yield outcome
            else:
                yield self._bound(value, outcome)

    def _bound(self, value: Value, bindings: Bindings) -> Outcome:
        earlier = next((bound for name, bound in bindings if name == self.name), None)
        if earlier is None:
            return (*bindings, (self.name, value))
        if earlier.node is value.node and (earlier.slot == value.slot or value.slot is None):
            return bindings
        if earlier.node is value.node and earlier.slot is None:  # The node as a whole narrows to one of its outputs.
            narrowed = dict(bindings)
            narrowed[self.name] = value
            return tuple(narrowed.items())
        cause = f"expected the value of {self.name}, {earlier.label}, but found {value.label}"
        return Mismatch(self, value.node, lambda: cause, self.weight)

    def describe(self) -> str:
        if not self.weight:
            return f"is {self.name}"
        return f"is {self.name} and {self.parts[0].describe()}"


class Out(Pattern):
    """Output `slot` of a node that matches `pattern`."""

    def __init__(self, slot: int, pattern: Condition) -> None:
        if type(slot) is not int or slot < 0 or not isinstance(pattern, Pattern):
            raise TypeError("Out takes the number of an output, from 0, and a pattern")
        self._slot = slot
        self.made_of([pattern])
        self.weight += 1
        self.ops = pattern.ops
        self.upstream_names = pattern.upstream_names

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        if value.slot is None and self._slot in _used_slots(value):
            value = Value(value.node, self._slot)
        for outcome in search.outcomes(self.parts[0], value, bindings):
            if isinstance(outcome, Mismatch) or value.slot == self._slot:
                yield outcome
            else:
                yield Mismatch(self, value.node, lambda: self._other_slot(value), self.weight - 1)

    def _other_slot(self, value: Value) -> str:
        if value.slot is None:
            return f"expected output slot {self._slot} but nothing uses it"
        if isinstance(value.slot, str):
            return f"expected output slot {self._slot} but the slot of the output named {value.slot} is not recorded"
        return f"expected output slot {self._slot} but found slot {value.slot}"

    def describe(self) -> str:
        return f"is output {self._slot} of a node that {self.parts[0].describe()}"


def _used_slots(whole: Value) -> set[int | str | None]:
    node = whole.node
    return {0, *node.uses_by_slot, *node.graph.output_slots.get(node, ())}


class Omitted(Pattern):
    """`None`: an optional input that is left out, or that lies past the node's last."""

    matches_omitted = matches_absent = True

    def check(self, value: Value, search: Search) -> Mismatch:
        return Mismatch(self, value.node, lambda: f"expected an omitted input but found {found_op(value.node)}")

    def describe(self) -> str:
        return "is omitted"
