"""What an op does with its inputs, as far as following a weight through a graph needs to know.

A layout names a kernel's axes in order: I for input channels, O for output channels, and S for a run of
spatial or batch axes, which may be empty.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mltool.model.graph import Node, Value

Part: TypeAlias = Literal["factor", "addend", "mean", "variance"]  # What a weight is in its layer's formula.
LinearKind: TypeAlias = Literal["matrix", "convolution", "transposed", "lookup", "recurrent"]
Scope: TypeAlias = tuple[str, ...]

_MULTIPLYING = re.compile(r"einsum|attention|matmul|gemm|conv|lstm|gru|rnn|moe|dot|^fc$|call", re.IGNORECASE)


@dataclass(frozen=True)
class Passthrough:
    """Gives the input at `source` again: as it is, cast, quantized, dequantized or rearranged."""

    source: int = 0
    permutation: tuple[int, ...] | None = None
    reshapes: bool = False  # The axes change in a way that is not known.


@dataclass(frozen=True)
class Linear:
    """A matrix product, a convolution, a look-up or a recurrent layer."""

    kernels: Mapping[int, str]  # The layout of each input that may be a kernel.
    biases: tuple[int, ...] = ()
    kind: LinearKind = "matrix"
    data: int = 0  # The position of the input that the kernel is applied to.


@dataclass(frozen=True)
class Addition:
    """Adds its inputs, so a constant that is added to a product is that product's bias."""


@dataclass(frozen=True)
class Scaling:
    """Multiplies its inputs, as the step between an integer product and its bias does."""


@dataclass(frozen=True)
class Sizing:
    """Reads only the shape of its input, and so is no use of its values."""


@dataclass(frozen=True)
class BatchNorm:
    """A batch norm, or the node that stands for one that is spelt out in several."""

    epsilon: float
    data: Value | None
    vectors: Mapping[Part, Value]


Behaviour: TypeAlias = Passthrough | Linear | Addition | Scaling | Sizing | BatchNorm


def letters_of(layout: str, rank: int) -> str | None:
    """A letter for each axis, or None if the layout does not suit this rank."""
    letters = layout.replace("S", "S" * (rank - len(layout) + 1))
    return letters if len(letters) == rank else None


def scope_of(name: str) -> Scope:
    """All but the last word. torch names a child of `blocks` as `blocks/blocks.0`, which is `blocks 0`."""
    steps = [step for step in name.partition("/ReadVariableOp")[0].split("/") if step]
    if len(steps) == 1 and not name.startswith("/"):
        return tuple(steps[0].split(".")[:-1])
    steps = steps[:-1]
    kept = [step for step, child in zip(steps, [*steps[1:], ""], strict=False) if not child.startswith(f"{step}.")]
    return tuple(word for step in kept for word in step.split("."))


class Semantics:
    """What a format may add for following weights. This base knows no op, which is all that a weights file needs."""

    def behaviour(self, node: Node) -> Behaviour | None:
        return None

    def labels(self, node: Node) -> Sequence[str]:
        """Names that may tell which layer a node came from."""
        return node.name.split(";")

    def scope(self, node: Node) -> Scope:
        """The path of the module that a node belongs to, if its name has one."""
        return scope_of(node.name.partition(";")[0])

    def may_multiply(self, node: Node) -> bool:
        """Whether an op with no known behaviour may hold a matrix product, as an Einsum or an attention does."""
        return self.behaviour(node) is None and bool(_MULTIPLYING.search(node.op))

    def hands_on(self, node: Node) -> int | None:
        """For the walks: the input that a cast, a transpose or the like gives again."""
        behaviour = self.behaviour(node)
        return behaviour.source if isinstance(behaviour, Passthrough) else None
