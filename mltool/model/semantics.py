"""What an op does with its inputs, as far as following a weight through a graph needs to know.

A layout names a kernel's axes in order: I for input channels, O for output channels, and S for a run of
spatial or batch axes, which may be empty.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mltool.model.graph import Node, Value

Part: TypeAlias = Literal["factor", "addend", "mean", "variance"]  # What a weight is in its layer's formula.


@dataclass(frozen=True)
class Passthrough:
    """Gives the input at `source` again: as it is, cast, quantized, dequantized or rearranged."""

    source: int = 0
    permutation: tuple[int, ...] | None = None
    reshapes: bool = False  # The axes change in a way that is not known.


@dataclass(frozen=True)
class Product:
    """A matrix product, a convolution or a look-up."""

    kernels: Mapping[int, str]  # The layout of each input that may be a kernel.
    biases: tuple[int, ...] = ()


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


Behaviour: TypeAlias = Passthrough | Product | Addition | Scaling | Sizing | BatchNorm


class Semantics:
    """What a format may add for following weights. This base knows no op, which is all that a weights file needs."""

    def behaviour(self, node: Node) -> Behaviour | None:
        return None

    def labels(self, node: Node) -> Sequence[str]:
        """Names that may tell which layer a node came from."""
        return node.name.split(";")

    def hands_on(self, node: Node) -> int | None:
        """For the walks: the input that a cast, a transpose or the like gives again."""
        behaviour = self.behaviour(node)
        return behaviour.source if isinstance(behaviour, Passthrough) else None
