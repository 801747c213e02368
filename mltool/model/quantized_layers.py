"""A layer that a weights file stores as several tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class QuantizedLayer(NamedTuple):
    """The names that belong with one tensor of codes. That says nothing on whether the codes can be decoded."""

    weight: str  # What the float model calls it.
    parts: Mapping[str, str]  # Scales, zero points and the like, by what they are.
    activation_scales: tuple[str, ...]

    @property
    def companions(self) -> tuple[str, ...]:
        return (*self.parts.values(), *self.activation_scales)


class Objection(NamedTuple):
    """Why a loader may not take a weight as it is stored, however right its values are."""

    reason: str
    is_certain: bool = False
