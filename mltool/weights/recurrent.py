"""What each input of a recurrent op is, whichever position its format gives it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mltool.model.semantics import Behaviour, Linear
from mltool.weights.uses import WeightUse

KERNELS = ("weight_ih", "weight_hh")  # In PyTorch's words: for the input, and for the state.
BIAS = "bias"


class CellInput(NamedTuple):
    """One tensor of a recurrent op."""

    role: str
    gates: str  # A letter for each, in the order in which they are stored.
    direction: int | None  # 0 is forward. None if the directions are stacked along its first axis.


def cell_inputs(op: Behaviour | None) -> dict[int, CellInput]:
    """By position. An op that does not stack its directions lists the inputs of the forward one first."""
    if not isinstance(op, Linear) or not op.gates:
        return {}
    is_stacked = any(layout.startswith("S") for layout in op.kernels.values())
    found = {position: CellInput(BIAS, op.gates, index) for index, position in enumerate(op.biases)}
    for index, position in enumerate(op.kernels):
        direction, which = divmod(index, len(KERNELS))
        found[position] = CellInput(KERNELS[which], op.gates, direction)
    if is_stacked:
        return {position: each._replace(direction=None) for position, each in found.items()}
    return found


def read_as(uses: Iterable[WeightUse]) -> list[CellInput]:
    """What recurrent ops take a weight for."""
    found = (cell_inputs(use.behaviour).get(use.position) for use in uses)
    return list(dict.fromkeys(filter(None, found)))
