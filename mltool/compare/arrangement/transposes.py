"""Which transpose a pair calls for, so that a wrong one cannot pass for a right one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from mltool.arrays.boxes import Shape
from mltool.compare.arrangement.layouts import Layout, distinct, possible_layouts
from mltool.compare.claims import Claim, Form
from mltool.weights.inventory import Weight
from mltool.weights.names import last_word
from mltool.weights.uses import WeightUse, spelt_out

# A rule gives the layouts that it allows, or None if it has nothing to say. An empty list makes the pair fail.
Rule = Callable[[Form, Weight, list[Layout]], list[Layout] | None]


# By the last word of a name, and the kind of op. A `weight` of two axes may lie either way: GPT-2's and Paddle's do.
_USUAL_LAYOUTS = {
    "weight": {"convolution": "OIS", "transposed": "IOS"},
    "kernel": {"convolution": "SIO", "transposed": "SOI", "matrix": "IO"},
    "pointwise_kernel": {"convolution": "SIO"},
    "recurrent_kernel": {"matrix": "IO"},
}


class Choice(NamedTuple):
    """The layouts that are left for a pair. It has none if no right one fits the shapes."""

    layouts: list[Layout]
    why: str = ""  # What ruled the others out.
    is_ambiguous: bool = False  # Nothing tells which it is, so the values will.


def _usage(uses: Sequence[WeightUse], weight: Weight) -> Hashable:
    """How a tensor is used. One with no consumer is used as its name says."""
    if not uses:
        return last_word(weight.own_names[0])
    return frozenset((use.node.op, use.position, use.axes, use.order) for use in uses)


def _kind(form: Form, target: Weight) -> Hashable:
    """Pairs of one kind are used alike on both sides, so a converter transposes them alike."""
    ranks = len(form.expr.shape), len(target.shape)
    return _usage(form.uses, form.lead), _usage(target.uses, target), ranks, form.lead.is_table


def _meaning(form: Form, target: Weight) -> Hashable:
    """Weights with the same key have their axes in the same order in EXPECTED, whichever op reads them in ACTUAL."""
    return _usage(form.uses, form.lead), len(form.expr.shape), form.lead.is_table, target.linear and target.linear.kind


def fitting_layouts(form: Form, target: Weight) -> list[Layout]:
    return _along_outputs(form, target, possible_layouts(form.expr.shape, target.shape))


def _along_outputs(form: Form, target: Weight, layouts: Sequence[Layout]) -> list[Layout]:
    """Those under which what was folded in lies along the target's output channels."""
    if not form.output_axes or (axes := target.axes) is None:
        return list(layouts)
    folded = [axis for axis in form.output_axes if form.expr.shape[axis] > 1]
    return [
        layout
        for layout in layouts
        if layout.is_reshaped or all(axes[layout.order.index(axis)][0] == "O" for axis in folded)
    ]


class Orienter:
    """Chooses layouts, by rules and by what the other claims show of the converter.

    A square matrix fits either way, so it follows its siblings. If `[8, 32]` became `[32, 8]`, then a `[32, 32]` that
    is used in the same way must be transposed too.
    """

    def __init__(self, claims: Iterable[Claim]) -> None:
        self._claims = list(claims)

    def choose(self, form: Form, target: Weight) -> Choice:
        layouts, why = self._by_rules(form, target)
        fitting = _along_outputs(form, target, layouts)
        if not why and fitting != layouts:
            why = "its consumer calls for"
        return Choice(fitting, why, is_ambiguous=len(layouts) > 1)

    def _by_rules(self, form: Form, target: Weight) -> tuple[list[Layout], str]:
        """Each rule narrows what the stronger ones left. The text is that of the last one that ruled something out."""
        layouts = list(possible_layouts(form.expr.shape, target.shape))
        same_shape = form.expr.shape == target.shape
        if not layouts or len(form.expr.shape) < 2 or (same_shape and len(distinct(layouts)) == 1):
            return layouts[:1], ""
        if same_shape and form.axes and form.axes == target.axes:
            return layouts[:1], "its consumers call for"
        rules: list[tuple[Rule, str]] = [
            (_as_consumers_state, "its consumers call for"),
            (_with_spatial_axes_in_order, "its consumer calls for"),
            (_as_depthwise_kernel, "a depthwise kernel has"),
            (self._as_other_pairs_are, "the other weights of its kind have"),
            (self._as_other_consumers_read, "the other weights of its kind call for"),
            (_unmoved_if_used_alike, "both sides use it alike, which calls for"),
            (_as_a_table, "a table has"),
            (_as_its_name_says, "its name calls for"),
            (_as_a_bias, "a bias has"),
        ]
        why = ""
        for rule, cause in rules:
            if rule == self._as_other_pairs_are and self.is_disputed(form, target):
                break  # The other pairs contradict each other, and a weaker rule must not hide that.
            if not layouts:
                continue
            allowed = rule(form, target, layouts)
            if allowed is not None and len(allowed) < len(layouts):
                layouts, why = allowed, cause
        return distinct(layouts), why

    def is_disputed(self, form: Form, target: Weight) -> bool:
        """Whether some weights of its kind were transposed and others were not."""
        is_stated = bool(form.axes and target.axes)
        return len(form.expr.shape) > 1 and not is_stated and self._habits.get(_kind(form, target)) == set()

    @cached_property
    def _telling(self) -> list[tuple[Form, Weight, list[Layout]]]:
        """The pairs whose shapes tell something about the converter, each with the layouts that fit.

        A reshaped pair counts only if one layout fits. Often many do, and those of two layers may overlap by chance.
        """
        telling = []
        for claim in self._claims:
            form, target = claim.form, claim.target
            if claim.placed_by == "map" or len(form.expr.shape) < 2:
                continue
            layouts = list(possible_layouts(form.expr.shape, target.shape))
            if layouts and (not layouts[0].is_reshaped or len(distinct(layouts)) == 1):
                telling.append((form, target, layouts))
        return telling

    @cached_property
    def _habits(self) -> dict[Hashable, set[Shape]]:
        """By usage on both sides: the transposes that the shapes of all such pairs allow."""
        habits: dict[Hashable, set[Shape]] = {}
        for form, target, layouts in self._telling:
            orders = {layout.order for layout in layouts}
            key = _kind(form, target)
            habits[key] = habits.get(key, orders) & orders
        return habits

    @cached_property
    def _meanings(self) -> dict[Hashable, set[Hashable]]:
        """By `_meaning`: what the axes in EXPECTED may be, as the consumers of all such pairs in ACTUAL tell."""
        meanings: dict[Hashable, set[Hashable]] = {}
        for form, target, layouts in self._telling:
            if target.axes and not form.axes and not layouts[0].is_reshaped:
                found = {_as_read(layout, target) for layout in layouts}
                key = _meaning(form, target)
                meanings[key] = meanings.get(key, found) & found
        return meanings

    def _as_other_pairs_are(self, form: Form, target: Weight, layouts: list[Layout]) -> list[Layout] | None:
        orders = self._habits.get(_kind(form, target), ())
        return [layout for layout in layouts if layout.order in orders] or None

    def _as_other_consumers_read(self, form: Form, target: Weight, layouts: list[Layout]) -> list[Layout] | None:
        if form.axes or not target.axes or layouts[0].is_reshaped:
            return None
        meanings = self._meanings.get(_meaning(form, target), ())
        return [layout for layout in layouts if _as_read(layout, target) in meanings] or None


def _as_read(layout: Layout, target: Weight) -> Hashable:
    """What each axis of the expected tensor is to the target's consumer."""
    assert target.axes
    return tuple(target.axes[layout.order.index(axis)] for axis in range(len(layout.order)))


def _as_consumers_state(form: Form, target: Weight, layouts: list[Layout]) -> list[Layout] | None:
    """Both ops say what each axis is. From `OIS` to `SIO`, outputs must go to outputs and inputs to inputs."""
    before, after = form.axes, target.axes
    shape = form.expr.shape
    if before is None or after is None:
        return None
    letters = "".join(letter for letter, _ in after)
    long_axes = [axis for axis, size in enumerate(shape) if size != 1]
    if any(before[axis][0] not in letters for axis in long_axes):
        return None  # As when a convolution became a matrix product.
    if sorted(before) == sorted(after):
        if any(size != target.shape[after.index(meaning)] for size, meaning in zip(shape, before, strict=True)):
            return []
        moves = tuple(sorted(long_axes, key=lambda axis: after.index(before[axis])))
    else:
        moves = tuple(sorted(long_axes, key=lambda axis: (letters.find(before[axis][0]), before[axis][1])))
    return [layout for layout in layouts if layout.moves == moves]


def _with_spatial_axes_in_order(form: Form, target: Weight, layouts: list[Layout]) -> list[Layout] | None:
    """One consumer is enough to say which axes are spatial, and so that height and width may not be exchanged."""
    before, after = form.axes or (), target.axes or ()

    def keeps_them(layout: Layout) -> bool:
        runs = [[layout.order.index(axis) for axis, (letter, _) in enumerate(before) if letter == "S"]]
        if not layout.is_reshaped:
            runs.append([layout.order[axis] for axis, (letter, _) in enumerate(after) if letter == "S"])
        return all(axes == list(range(axes[0], axes[0] + len(axes))) for axes in runs if axes)

    return list(filter(keeps_them, layouts))


def _unmoved(layouts: list[Layout]) -> list[Layout] | None:
    return [layout for layout in layouts if layout.keeps_order] or None


def _unmoved_if_used_alike(form: Form, target: Weight, layouts: list[Layout]) -> list[Layout] | None:
    if form.expr.shape != target.shape:
        return None
    if _usage(form.uses, form.lead) == _usage(target.uses, target):
        return _unmoved(layouts)
    # An op that holds no kernel has no layout of its own to move a tensor into, unless images change theirs.
    is_no_kernel = target.uses and all(use.is_inner or (use.behaviour and not use.linear) for use in target.uses)
    if is_no_kernel and not form.kernel_uses and len(target.shape) != 4 and (form.uses or not form.others):
        return _unmoved(layouts)
    return None


def _as_depthwise_kernel(form: Form, target: Weight, layouts: list[Layout]) -> list[Layout] | None:
    """[H, W, C, M] becomes [1, H, W, C * M] with no transpose, or [C * M, 1, H, W]."""
    before = form.expr.shape
    if len(before) == 4 and target.shape == (1, *before[:2], before[2] * before[3]):
        return _unmoved(layouts)
    if len(before) == 4 and target.shape == (before[2] * before[3], 1, *before[:2]) and min(before[2:]) > 1:
        return [layout for layout in layouts if layout.order == (2, 3, 0, 1)] or None
    return None


def _as_a_table(form: Form, target: Weight, layouts: list[Layout]) -> list[Layout] | None:
    """Every framework has a table's entries on its first axis."""
    if form.uses or not target.linear or target.linear.kind != "lookup" or target.axes != (("I", 0), ("O", 0)):
        return None
    return _unmoved(layouts)


def _as_its_name_says(form: Form, target: Weight, layouts: list[Layout]) -> list[Layout] | None:
    """PyTorch's convolutions have their channels first. A `kernel` of Keras or Flax has them last."""
    word = last_word(next(iter(form.stated_labels or form.lead.own_names)))
    rank = len(form.expr.shape)
    if not target.linear:
        return None
    layout = _USUAL_LAYOUTS.get(word.lstrip("_"), {}).get(target.linear.kind)
    if form.uses or form.axes or not layout or (rank > 2) != ("S" in layout):
        return None
    if rank != len(target.shape) - _has_an_axis_of_groups(target):
        return None
    as_named = replace(form, stated_axes=spelt_out(layout, tuple(range(rank))))
    return _as_consumers_state(as_named, target, layouts) or None  # A name alone does not make a pair fail.


def _has_an_axis_of_groups(kernel: Weight) -> bool:
    """Then its channels run along two axes: [groups, out / groups, in / groups, ...]."""
    return (kernel.axes or ())[:2] in ((("O", 0), ("O", 1)), (("I", 0), ("I", 1)))


def _as_a_bias(form: Form, target: Weight, layouts: list[Layout]) -> list[Layout] | None:
    """[heads, size] becomes a vector as it lies."""
    if form.part == "bias" and len(target.shape) == 1:
        return _unmoved(layouts)
    return None
