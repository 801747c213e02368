"""What planting a fault needs from a format."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(eq=False)
class Constant:
    """Floats or quantized codes, never a shape or an index. `values` stay as they were when `store` is called."""

    name: str
    values: np.ndarray
    store: Callable[[np.ndarray], None]
    scale: Constant | None = None
    zero_point: Constant | None = None

    def with_quantization(self) -> list[Constant]:
        return [part for part in (self, self.scale, self.zero_point) if part is not None]


@dataclass
class BiasInput:
    """A place where a node reads a bias. After `unwire`, the bias is still in the file."""

    constant: Constant
    unwire: Callable[[], None]


class ModelFile(Protocol):
    """A converted model, read into memory from its path. Changes do not reach that path."""

    constants: list[Constant]

    def bias_inputs(self) -> list[BiasInput]: ...

    def exchange_readers(self, first: Constant, second: Constant) -> None: ...

    def serialize(self) -> bytes: ...

    def run(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        """The runtime's output."""
