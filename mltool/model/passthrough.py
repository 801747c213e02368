"""The one walk that looks through casts, transposes, quantization and whatever else only hands a value on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from mltool.model.graph import Node, Value

# The position of the input that a node hands on, or None if the walk ends at that node.
HandsOn: TypeAlias = Callable[[Node], int | None]

_MOST_STEPS = 64  # Graphs may have cycles.
_NONE_BOUND: Mapping[Node, Value] = {}


class Reach(NamedTuple):
    """A node that computes with a value, the position at which it reads it, and the nodes passed on the way."""

    node: Node
    position: int
    via: tuple[Node, ...]


def identity(node: Node) -> int | None:
    if node.op == "Identity":
        return 0
    return None


def steps_back(value: Value, hands_on: HandsOn, bound: Mapping[Node, Value] = _NONE_BOUND) -> list[Value]:
    """Backwards: this value, and each from which it was handed on. `bound` has what arguments and variables hold."""
    steps = [value]
    while len(steps) <= _MOST_STEPS:
        node = steps[-1].node
        position = hands_on(node)
        source = bound.get(node) if position is None else node.input(position)
        if source is None:
            break
        steps.append(source)
    return steps


def origin_of(value: Value, hands_on: HandsOn, bound: Mapping[Node, Value] = _NONE_BOUND) -> Value:
    return steps_back(value, hands_on, bound)[-1]


def reaches_of(node: Node, hands_on: HandsOn) -> Iterator[Reach]:
    """Forwards, nearest first: each place where an output of this node is used, and not just handed on."""
    readers = node.graph.outermost.edges.readers
    queue: list[tuple[Node, tuple[Node, ...]]] = [(node, ())]
    seen = {node}
    for carrier, via in queue:
        for user, position in readers.get(carrier, ()):
            if hands_on(user) != position or len(via) == _MOST_STEPS:
                yield Reach(user, position, via)
            elif user not in seen:
                seen.add(user)
                queue.append((user, (*via, user)))
