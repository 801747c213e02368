"""Constants that encode positions: frequencies base ** (-i / n), their products with the positions, sines and cosines.

A checkpoint does not store them and an export does. One is known only if every element agrees with config.json.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from mltool.arrays.boxes import Box, Shape
from mltool.compare.elements.comparison import compare
from mltool.compare.elements.rounding import Rounding
from mltool.compare.elements.tolerance import Tolerance
from mltool.formulas import moves
from mltool.formulas.arithmetic import Applied, combine
from mltool.formulas.expr import Expr, Number, Numbers
from mltool.model.graph import Value
from mltool.support.lazy import Array, np
from mltool.weights.flow import Flow
from mltool.weights.inventory import Inventory, Weight
from mltool.weights.uses import WeightUse, agreed

_USUAL_BASE = 10000.0
_BASE_KEYS = ("rope_theta", "rotary_emb_base", "rotary_base", "rotary_embedding_base")
_SECOND_BASE_KEYS = ("rope_local_base_freq", "local_rope_theta", "global_rope_theta")
_LARGEST_BASE = 1e30
_WIDEST = 1 << 14
_MOST_STEPS_TO_THE_NEGATION = 3


class _Worked(Expr):
    """A small array that was worked out here."""

    def __init__(self, values: Array) -> None:
        super().__init__(values.shape, ())
        self._values = values.astype(np.float64)
        self.is_computed = True

    def numbers(self, box: Box) -> Numbers:
        values = self._values[tuple(slice(each.start, each.stop) for each in box)]
        return Numbers(values, abs(values))

    def formula(self) -> str:
        return "positions"


class StatedBase(NamedTuple):
    """The base of the frequencies in config.json, and the token from which some models count their positions."""

    base: float
    padding_row: int | None


def stated_base(expected: Inventory) -> StatedBase | None:
    """None without a config. None too if it has several, since their tables could be in each other's places."""
    metadata = expected.model.metadata
    if "config.model_type" not in metadata:
        return None
    # The key of each setting that matters here has "rope" or "rotary" in it.
    settings = {key: metadata[key] for key in metadata if key.startswith("config.") and "ro" in key}
    kinds = (value for key, value in settings.items() if key.endswith(("rope_type", "rope_scaling.type")))
    if any(kind != "default" for kind in kinds):
        return None
    stated = [value for key, value in settings.items() if key.endswith(_BASE_KEYS + _SECOND_BASE_KEYS)]
    base: float | None = _USUAL_BASE
    if stated:
        base = agreed(float(each) for each in stated if isinstance(each, int | float) and 1 < each < _LARGEST_BASE)
    if base is None:
        return None
    return StatedBase(base, agreed(each for each in expected.settings_named("pad_token_id") if isinstance(each, int)))


def encodes_positions(weight: Weight, stated: StatedBase | None) -> bool:
    shape = weight.shape
    if stated is None or not shape or not 1 < shape[-1] <= _WIDEST or not weight.stored.dtype.is_real:
        return False
    corner = (*(range(min(2, size)) for size in shape[:-1]), range(shape[-1]))
    for table in itertools.chain(_tables(weight, stated.base), _tables_of_fairseq(shape, *stated)):
        whole = combine("+", table, Number(0, shape))
        if _holds(moves.Sliced(whole, corner), moves.Sliced(weight.stored, corner)) and _holds(whole, weight.stored):
            return True
    return False


def _holds(expected: Expr, actual: Expr) -> bool:
    return compare(Rounding(expected, actual), Tolerance()).passes


def _tables(weight: Weight, base: float) -> Iterator[Expr]:
    """Each broadcasts to the weight's shape."""
    shape = weight.shape
    if weight.long_axes == 1:
        yield from _frequencies(base, shape[-1])
    # Sines and cosines that were exchanged are both still valid tables, so the consumers must say which is wanted.
    takes_sines = {_takes_sines(weight.inventory.flow, use) for use in weight.uses}
    for positions in _positions(shape):
        for frequencies in _frequencies(base, shape[-1]):
            angles = combine("*", positions, frequencies)
            yield angles
            if takes_sines == {True}:
                yield Applied("sin", angles)
            elif takes_sines == {False}:
                yield Applied("cos", angles)
        if shape[-1] % 2 == 0:
            angles = combine("*", positions, _Worked(_falling(base, shape[-1] // 2)))
            halves = [Applied("sin", angles), Applied("cos", angles)]
            yield moves.concat(halves, -1)
            yield moves.reshape(moves.stack(halves, -1), (*angles.shape[:-1], shape[-1]))


def _tables_of_fairseq(shape: Shape, base: float, padding_row: int | None) -> Iterator[Expr]:
    """Their frequencies fall all the way to 1 / base. The padding has a row of zeros, and the positions follow it."""
    count, odd = divmod(shape[-1], 2)
    if odd or count < 2 or padding_row is None:
        return
    frequencies = _Worked(base ** -np.linspace(0, 1, count))

    def sinusoids(positions: Expr) -> Expr:
        angles = combine("*", positions, frequencies)
        return moves.concat([Applied("sin", angles), Applied("cos", angles)], -1)

    for positions in _positions(shape):
        yield combine("*", sinusoids(positions), _Worked(positions.array() != padding_row))
        yield sinusoids(combine("+", positions, padding_row + 1))


def _falling(base: float, count: int) -> Array:
    frequencies: Array = base ** (-np.arange(count) / count)
    return frequencies


def _frequencies(base: float, width: int) -> Iterator[Expr]:
    """One for each pair of channels; or one for each channel, where a pair is in two halves or side by side."""
    yield _Worked(_falling(base, width))
    if width % 2 == 0:
        yield _Worked(np.tile(_falling(base, width // 2), 2))
        yield _Worked(np.repeat(_falling(base, width // 2), 2))


def _positions(shape: Shape) -> Iterator[Expr]:
    for axis, size in enumerate(shape[:-1]):
        if size > 1:
            yield _Worked(np.arange(size).reshape(size, *[1] * (len(shape) - axis - 1)))


def _takes_sines(flow: Flow, use: WeightUse) -> bool:
    """In `x * cos + rotate_half(x) * sin`, the sines multiply the copy in which half the channels are negated."""
    if use.node.roles[use.position] == "sin_cache":
        return True
    others = [value for at, value in enumerate(use.node.inputs) if value and at != use.position]
    return any(_holds_a_negation(flow, value, _MOST_STEPS_TO_THE_NEGATION) for value in others)


def _holds_a_negation(flow: Flow, value: Value, steps: int) -> bool:
    node = flow.origin(value).node
    if node.op.lower().startswith("concat") and steps:
        return any(_holds_a_negation(flow, each, steps - 1) for each in node.inputs if each)
    return node.op.lower() == "neg"
