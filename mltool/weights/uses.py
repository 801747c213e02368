"""What a constant is to a node that computes with it."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, TypeAlias, TypeVar

from mltool.arrays.boxes import Shape
from mltool.model.graph import Node
from mltool.model.semantics import Arithmetic, BatchNorm, Behaviour, Linear, Part, Passthrough, Plain, letters_of
from mltool.weights.evaluation import Place

# For each axis of a kernel: what it is to its consumer (I, O or S), and its place among the axes of that kind.
Axes: TypeAlias = tuple[tuple[str, int], ...]

Opinion = TypeVar("Opinion")


class Sublayer(NamedTuple):
    """One of the layers of a node that is several."""

    node: Node
    own_name: str

    @property
    def name(self) -> str:
        return f"{self.node.name}/{self.own_name}"


# What a kernel and its bias have in common, and the vectors of a norm.
LayerOp: TypeAlias = Node | Sublayer


class WeightUse(NamedTuple):
    """A node that computes with a constant, which may reach it through casts, transposes and the like."""

    node: Node
    position: int
    via: tuple[Node, ...]
    behaviour: Behaviour | None  # That of the sublayer, in a node that has some.
    order: Shape | None  # The stored axis behind each that the node sees, unless a reshape hides that.
    is_inner: bool  # The node computes from constants alone, so its result is what a layer uses.

    @property
    def place(self) -> Place:
        return self.node, self.position

    @property
    def sublayer(self) -> Sublayer | None:
        if isinstance(self.behaviour, Linear) and self.behaviour.name:
            return Sublayer(self.node, self.behaviour.name)
        return None

    @property
    def layer(self) -> LayerOp:
        return self.sublayer or self.node

    @property
    def is_setting(self) -> bool:
        """The node takes it as a size or a scale, or reads only its shape."""
        if isinstance(self.behaviour, Passthrough):
            return True  # It is not the input that is handed on.
        return isinstance(self.behaviour, Plain) and self.position in self.behaviour.settings

    @property
    def is_arithmetic(self) -> bool:
        """The node only scales or shifts by it."""
        if isinstance(self.behaviour, Plain):
            return self.behaviour.is_only_its_parts
        return isinstance(self.behaviour, Arithmetic)

    @property
    def is_in_a_norm(self) -> bool:
        return isinstance(self.behaviour, BatchNorm | Plain) and self.position in self.behaviour.parts

    @property
    def linear(self) -> Linear | None:
        """The op, if it is a linear one that has the constant for its kernel."""
        if isinstance(self.behaviour, Linear) and self.position in self.behaviour.kernels:
            return self.behaviour
        return None

    @property
    def axes(self) -> Axes | None:
        if self.linear and self.order:
            return spelt_out(self.linear.kernels[self.position], self.order)
        return None

    @property
    def part(self) -> Part | None:
        if self.is_inner:
            return None
        match self.behaviour:
            case Linear(kernels=kernels, kind="lookup") if self.position in kernels:
                return None
            case Linear(kernels=kernels) if self.position in kernels:
                return "scale"
            case Linear(biases=biases) | Plain(biases=biases) if self.position in biases:
                return "bias"
            case BatchNorm(parts=parts) | Plain(parts=parts):
                return parts.get(self.position)
            case Arithmetic(symbol="*", operands=operands) if self.position in operands:
                return "scale"
            case Arithmetic(symbol="+", operands=operands) if self.position in operands:
                return "bias"
        return None


@lru_cache(256)
def spelt_out(layout: str, order: Shape) -> Axes | None:
    letters = letters_of(layout, len(order))
    if letters is None:
        return None
    seen_at = [order.index(axis) for axis in range(len(order))]
    return tuple((letters[at], letters.count(letters[at], 0, at)) for at in seen_at)


def agreed(opinions: Iterable[Opinion]) -> Opinion | None:
    """The one that all hold. None if there are none, or if they disagree."""
    remaining = iter(opinions)
    first = next(remaining, None)
    if all(each == first for each in remaining):
        return first
    return None
