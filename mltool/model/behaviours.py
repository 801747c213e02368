"""What an op does with its inputs, as far as following a weight through a graph needs to know.

A layout names a kernel's axes in order: I for input channels, O for output channels, and S for a run of
spatial or batch axes, which may be empty.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from mltool.model.graph import Value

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
