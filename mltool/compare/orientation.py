"""Deciding a pair's layout before looking at its values, so that a wrong transpose cannot pass for a right one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

from mltool.arrays.boxes import Shape
from mltool.compare.inventory import Entry, Use
from mltool.compare.layouts import Layout, distinct, possible_layouts
from mltool.model.semantics import Linear, letters_of

# For each stored axis: what it is to the consumer (I, O or S), and its place among the axes of that kind.
Axes = tuple[tuple[str, int], ...]

# The layouts that a rule allows, or None if it has nothing to say.
Rule = Callable[[Entry, Entry, list[Layout]], list[Layout] | None]


class Choice(NamedTuple):
    layouts: list[Layout]
    why: str = ""  # What ruled the others out.


def stated_axes(entry: Entry) -> Axes | None:
    """What the consumers say each axis is, if they say it and agree."""
    statements = {_stated_by(use) for use in entry.kernel_in}
    return statements.pop() if len(statements) == 1 else None


def _stated_by(use: Use) -> Axes | None:
    layout = use.behaviour.kernels.get(use.position) if isinstance(use.behaviour, Linear) else None
    return None if layout is None or use.axes is None else _spelt_out(layout, use.axes)


@lru_cache(256)
def _spelt_out(layout: str, axes: Shape) -> Axes | None:
    letters = letters_of(layout, len(axes))
    if letters is None:
        return None
    seen_at = [axes.index(axis) for axis in range(len(letters))]
    return tuple((letters[at], letters.count(letters[at], 0, at)) for at in seen_at)


def usage(entry: Entry) -> Hashable:
    """How a tensor is used. One with no consumer is used as its last word says."""
    if not entry.uses:
        return entry.last_word
    return frozenset((use.node.op, use.position, _stated_by(use), use.axes) for use in entry.uses)


class Orienter:
    def __init__(self, pairs: Iterable[tuple[Entry, Entry]]) -> None:
        self._pairs = list(pairs)

    def choose(self, expected: Entry, actual: Entry) -> Choice:
        """The layouts that remain. More than one means that nothing tells; none, that no right one fits the shapes."""
        layouts = list(possible_layouts(expected.shape, actual.shape))
        if not layouts or len(expected.shape) < 2 or (expected.shape == actual.shape and len(distinct(layouts)) == 1):
            return Choice(layouts[:1])
        if expected.shape == actual.shape and (axes := stated_axes(expected)) and axes == stated_axes(actual):
            return Choice(layouts[:1], "its consumers call for")
        rules: list[tuple[Rule, str]] = [
            (_as_consumers_state, "its consumers call for"),
            (_with_spatial_axes_in_order, "its consumer calls for"),
            (self._as_other_pairs_are, "the other weights of its kind have"),
            (_unmoved_if_used_alike, "both sides use it alike, which calls for"),
            (_as_depthwise_kernel, "a depthwise kernel has"),
        ]
        why = ""
        for rule, cause in rules:
            allowed = rule(expected, actual, layouts)
            if allowed is not None and len(allowed) < len(layouts):
                layouts, why = allowed, cause
        return Choice(distinct(layouts), why)

    @cached_property
    def _habits(self) -> dict[Hashable, set[Shape]]:
        """By usage on both sides: the transposes that the shapes of all such pairs allow."""
        habits: dict[Hashable, set[Shape]] = {}
        for expected, actual in self._pairs:
            layouts = possible_layouts(expected.shape, actual.shape) if len(expected.shape) > 1 else ()
            # With a reshape, many transposes fit, and those of two layers may overlap by chance.
            if layouts and (not layouts[0].is_reshaped or len(distinct(layouts)) == 1):
                orders = {layout.order for layout in layouts}
                key = _kind(expected, actual)
                habits[key] = habits.get(key, orders) & orders
        return habits

    def _as_other_pairs_are(self, expected: Entry, actual: Entry, layouts: list[Layout]) -> list[Layout] | None:
        orders = self._habits.get(_kind(expected, actual), ())
        return [layout for layout in layouts if layout.order in orders] or None


def _kind(expected: Entry, actual: Entry) -> Hashable:
    return usage(expected), len(expected.shape), usage(actual), len(actual.shape)


def _as_consumers_state(expected: Entry, actual: Entry, layouts: list[Layout]) -> list[Layout] | None:
    before, after = stated_axes(expected), stated_axes(actual)
    if before is None or after is None:
        return None
    letters = "".join(letter for letter, _ in after)
    long_axes = [axis for axis, size in enumerate(expected.shape) if size != 1]
    if any(before[axis][0] not in letters for axis in long_axes):
        return None  # As when a convolution became a matrix product.
    if sorted(before) == sorted(after):
        if any(
            size != actual.shape[after.index(meaning)] for size, meaning in zip(expected.shape, before, strict=True)
        ):
            return []
        moves = tuple(sorted(long_axes, key=lambda axis: after.index(before[axis])))
    else:
        moves = tuple(sorted(long_axes, key=lambda axis: (letters.find(before[axis][0]), before[axis][1])))
    return [layout for layout in layouts if layout.moves == moves]


def _with_spatial_axes_in_order(expected: Entry, actual: Entry, layouts: list[Layout]) -> list[Layout] | None:
    """One consumer is enough to say which axes are spatial, and so that height and width may not be exchanged."""
    before, after = stated_axes(expected) or (), stated_axes(actual) or ()

    def keeps_them(layout: Layout) -> bool:
        landed = [layout.order.index(axis) for axis, (letter, _) in enumerate(before) if letter == "S"]
        came_from = (
            []
            if layout.is_reshaped
            else [layout.order[axis] for axis, (letter, _) in enumerate(after) if letter == "S"]
        )
        return all(axes == list(range(axes[0], axes[0] + len(axes))) for axes in (landed, came_from) if axes)

    return list(filter(keeps_them, layouts))


def _unmoved_if_used_alike(expected: Entry, actual: Entry, layouts: list[Layout]) -> list[Layout] | None:
    alike = expected.shape == actual.shape and usage(expected) == usage(actual)
    return [layout for layout in layouts if layout.keeps_order] or None if alike else None


def _as_depthwise_kernel(expected: Entry, actual: Entry, layouts: list[Layout]) -> list[Layout] | None:
    """[H, W, C, M] becomes [1, H, W, C * M] with no transpose."""
    before = expected.shape
    merged = len(before) == 4 and actual.shape == (1, *before[:2], before[2] * before[3])
    return [layout for layout in layouts if layout.keeps_order] or None if merged else None
