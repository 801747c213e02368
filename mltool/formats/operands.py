"""Reading an op's settings, for the tables that say what each op does."""

from __future__ import annotations

from mltool import limits
from mltool.model.attributes import Attribute
from mltool.model.graph import Node
from mltool.model.semantics import BatchNorm, Linear, Part, Passthrough


def matrix_product(transposed_left: object, transposed_right: object, biases: tuple[int, ...] = ()) -> Linear:
    return Linear({0: "SIO" if transposed_left else "SOI", 1: "SOI" if transposed_right else "SIO"}, biases)


def transpose(order: Attribute) -> Passthrough:
    if isinstance(order, tuple) and all(isinstance(axis, int) for axis in order):
        axes = tuple(axis % len(order) for axis in order if isinstance(axis, int))
        if sorted(axes) == list(range(len(axes))):
            return Passthrough(permutation=axes)
    return Passthrough(reshapes=True)


def transpose_by_input(node: Node) -> Passthrough:
    value = node.input(1)
    order = value and value.node.constant
    if order and order.dtype.kind == "int" and order.elements <= limits.RANK:
        return transpose(tuple(order.read(0, order.elements).tolist()))
    return Passthrough(reshapes=True)


def batch_norm(node: Node, usual_epsilon: float, places: tuple[int, ...] = (0, 1, 2, 3, 4)) -> BatchNorm:
    """`places` are the positions of the data, the scale, the offset, the mean and the variance."""
    data, *given = map(node.input, places)
    parts: tuple[Part, ...] = ("factor", "addend", "mean", "variance")
    epsilon = node.attributes.get("epsilon")
    vectors = {part: value for part, value in zip(parts, given, strict=True) if value}
    return BatchNorm(float(epsilon) if isinstance(epsilon, int | float) else usual_epsilon, data, vectors)


def integer(node: Node, name: str, default: int) -> int:
    value = node.attributes.get(name)
    return value if isinstance(value, int) else default
