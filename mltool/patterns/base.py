"""What all patterns share: a pattern is a function from a value and bindings to more bindings, or to a mismatch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from mltool import limits
from mltool.arrays.tensor import Tensor
from mltool.errors import MltoolError
from mltool.model.graph import Graph, Node, Value
from mltool.tensors.statistics import Statistics, statistics

Bindings: TypeAlias = tuple[tuple[str, Value], ...]
Kept = TypeVar("Kept")


class Mismatch(NamedTuple):
    """Why a node does not match. Most are thrown away, so the words are only made when they are asked for."""

    part: Condition
    node: Node
    cause: Callable[[], str]
    held: float = 0  # How much of the pattern held before this.
    # The way from the root to `node`: for each step, the part that led along it and its sentence.
    trail: tuple[tuple[Condition, str], ...] = ()

    def after(self, held: float, *steps: tuple[Condition, str]) -> Mismatch:
        return Mismatch(self.part, self.node, self.cause, self.held + held, steps + self.trail)

    def explanation(self) -> str:
        return ", ".join([*(sentence for _, sentence in self.trail), self.cause()])


Outcome: TypeAlias = Bindings | Mismatch


class Condition:
    """A pattern as the search sees it. It overrides `check`, or `solve` if it can hold in several ways."""

    parts: Sequence[Condition] = ()
    closed = True  # It has no capture in it, so whether it holds depends on the value alone.
    names: frozenset[str] = frozenset()  # Of the captures in it.
    # The captures that every match binds to the value itself or to one of its ancestors.
    upstream_names: frozenset[str] = frozenset()
    weight: float = 1  # The number of tests in it.
    is_test = False  # Among an op's arguments it tests that node, not an input.
    matches_omitted = False
    matches_absent = False  # It also matches where the inputs have ended.
    ops: frozenset[str] | None = None  # If known, the only ops that can match.
    wanted_op: str | None = None  # Set where it tests nothing but the op.
    span: tuple[int, int] | None = None  # Its place in the text, if it was parsed.

    def check(self, value: Value, search: Search) -> Mismatch | None:
        outcome = first_of(self.solve(value, (), search))
        if isinstance(outcome, Mismatch):
            return outcome
        return None

    def solve(self, value: Value, bindings: Bindings, search: Search) -> Iterator[Outcome]:
        """Every way in which the pattern holds, among the reasons why other ways fail. Never nothing at all."""
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def made_of(self, parts: Sequence[Condition]) -> None:
        self.parts = parts
        self.closed = all(part.closed for part in parts)
        self.names = frozenset().union(*(part.names for part in parts))
        self.weight = sum(part.weight for part in parts)

    def walk(self) -> Iterator[Condition]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def __repr__(self) -> str:
        return f"<{self.describe()}>"


class Search:
    """What one search remembers, and how many more steps it may take."""

    def __init__(self, nodes: int) -> None:
        self._budget = limits.SEARCH_STEPS + limits.SEARCH_STEPS_PER_NODE * nodes
        self._steps_left = self._budget
        # The verdicts of closed patterns, by the pattern's id and a value or node. None means that it holds.
        self.memory: dict[Hashable, Mismatch | None] = {}
        self._statistics: dict[Tensor, Statistics | None] = {}
        self._kept: dict[Hashable, Any] = {}

    @classmethod
    def around(cls, node: Node) -> Search:
        """For one root, in the graphs that can be reached from it."""
        return cls(count_nodes(node.graph.outermost))

    def spend(self, steps: int = 1) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise MltoolError(
                f"the search was given up after {self._budget:,} steps; "
                "narrow the pattern, or use fewer captures inside {}, ... and Upstream"
            )

    def outcomes(self, pattern: Condition, value: Value, bindings: Bindings) -> Iterable[Outcome]:
        if not pattern.closed:
            return pattern.solve(value, bindings, self)
        return (self.recall(pattern, value) or bindings,)

    def first(self, pattern: Condition, value: Value, bindings: Bindings) -> Outcome:
        if pattern.closed:
            return pattern.check(value, self) or bindings
        return first_of(pattern.solve(value, bindings, self))

    def recall(self, pattern: Condition, value: Value) -> Mismatch | None:
        """Check a closed pattern, at most once for a value: many paths may lead to one node."""
        self.spend()
        if not pattern.parts:
            return pattern.check(value, self)
        key = (id(pattern), value)
        if key not in self.memory:
            self.memory[key] = pattern.check(value, self)
        return self.memory[key]

    def kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """What is made once for this search."""
        if key not in self._kept:
            self._kept[key] = make()
        kept: Kept = self._kept[key]
        return kept

    def statistics(self, tensor: Tensor) -> Statistics | None:
        if tensor not in self._statistics:
            self._statistics[tensor] = statistics(tensor)
        return self._statistics[tensor]


def count_nodes(outermost: Graph) -> int:
    return sum(len(graph.columns.names) for graph in outermost.with_inner_graphs())


def upstream_names_of(parts: Iterable[Condition]) -> frozenset[str]:
    """The `upstream_names` of a pattern all of whose parts must hold, on the value or on its inputs."""
    return frozenset().union(*(part.upstream_names for part in parts))


def first_of(outcomes: Iterable[Outcome]) -> Outcome:
    """The first way that holds or, if none does, the mismatch that came closest."""
    closest = None
    for outcome in outcomes:
        if not isinstance(outcome, Mismatch):
            return outcome
        if closest is None or outcome.held > closest.held:
            closest = outcome
    assert closest is not None
    return closest


class State(NamedTuple):
    """A point in matching a list of patterns: how many are done, where in the inputs, and what is bound."""

    step: int
    place: int
    bindings: Bindings


def backtrack(
    bindings: Bindings, steps: int, advance: Callable[[State], Iterator[State | Mismatch]], search: Search
) -> Iterator[Outcome]:
    """Depth first through all states, each once."""
    stack: list[Iterator[State | Mismatch]] = [iter([State(0, 0, bindings)])]
    seen: set[State] = set()
    while stack:
        item = next(stack[-1], None)
        if item is None:
            stack.pop()
            continue
        search.spend()
        if isinstance(item, Mismatch):
            yield item
        elif item not in seen:
            seen.add(item)
            if item.step == steps:
                yield item.bindings
            else:
                stack.append(advance(item))


def found_op(node: Node) -> str:
    return node.op or f"no op: nothing produces {node.name}"
