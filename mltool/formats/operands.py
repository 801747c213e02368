"""Reading an op's settings, for the tables that say what each op does."""

from __future__ import annotations

import re

from mltool import limits
from mltool.model.attributes import Attribute
from mltool.model.graph import Node, Value
from mltool.model.semantics import BatchNorm, Behaviour, Linear, Padding, Part, Passthrough


def matrix_product(transposed_left: object, transposed_right: object, biases: tuple[int, ...] = ()) -> Linear:
    left = "SIO" if transposed_left else "SOI"
    right = "SOI" if transposed_right else "SIO"
    return Linear({0: left, 1: right}, biases)


def einsum(equation: Attribute) -> Linear | None:
    """An axis of an operand is I if it is summed over, O if only the result shares it, and else S."""
    operands, arrow, result = str(equation).replace(" ", "").replace("...", "").partition("->")
    terms = operands.split(",")
    if not arrow or len(terms) != 2:
        return None

    def letter(axis: str, other: str) -> str:
        if axis not in result:
            return "I"
        if axis in other:
            return "S"
        return "O"

    def layout(own: str, other: str) -> str:
        return re.sub("S+", "S", "".join(letter(axis, other) for axis in own))

    left, right = terms
    layouts = {0: layout(left, right), 1: layout(right, left)}
    return Linear({position: each for position, each in layouts.items() if "I" in each and each.count("S") < 2})


def cast(dtype: Attribute) -> Passthrough:
    return Passthrough(rounds="int" in str(dtype))


def transpose(order: Attribute) -> Passthrough:
    if isinstance(order, tuple) and all(isinstance(axis, int) for axis in order):
        axes = tuple(axis % len(order) for axis in order if isinstance(axis, int))
        if sorted(axes) == list(range(len(axes))):
            return Passthrough(permutation=axes)
    return Passthrough(reshapes=True)


def small_integers(value: Value | None) -> tuple[int, ...] | None:
    """A constant list of sizes or axes. None also if its bytes are missing, since a graph is of use without them."""
    if not value:
        return None
    constant = value.node.constant
    if constant is None or constant.storage.fault:
        return None
    if constant.dtype.kind != "int" or constant.elements > limits.RANK:
        return None
    return tuple(constant.read(0, constant.elements).tolist())


def transpose_by_input(node: Node) -> Passthrough:
    return transpose(small_integers(node.input(1)))


def batch_norm(node: Node, usual_epsilon: float, places: tuple[int, ...] = (0, 1, 2, 3, 4)) -> BatchNorm:
    """`places` are the positions of the data, the scale, the bias, the mean and the variance."""
    data, *vectors = places
    parts: tuple[Part, ...] = ("scale", "bias", "mean", "variance")
    epsilon = node.attributes.get("epsilon")
    if not isinstance(epsilon, int | float):
        epsilon = usual_epsilon
    return BatchNorm(float(epsilon), dict(zip(vectors, parts, strict=True)), data)


def each_of(ops: str, behaviour: Behaviour) -> dict[str, Behaviour]:
    """Rows of a table: the ops, with spaces between them, all behave alike."""
    return dict.fromkeys(ops.split(), behaviour)


def integer(node: Node, name: str, default: int) -> int:
    value = node.attributes.get(name)
    if isinstance(value, int):
        return value
    return default


def padding_by_name(convolution: Node) -> Padding:
    kinds: dict[str, Padding] = {"VALID": "none", "SAME": "same"}
    return kinds.get(str(convolution.setting("padding")), "stated")
