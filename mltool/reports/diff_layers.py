"""A diff by layer: the unchanged ones as ranges, a grid of the rest, and what stands out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from mltool.compare.rollup import Rollup, Stack
from mltool.compare.verdicts import Verdict, error_of
from mltool.reports.blocks import Block, Cell, Column, Line, Row, Span, Table, number_cell
from mltool.reports.diff_rows import PAIR_COLUMNS, name_cell, row_of
from mltool.support.wording import counted

_WIDTH = 80
_NUMBER_WIDTH = 9
_BARS = "▁▂▃▄▅▆▇█"
_UNCHANGED = "·"
_TICK = 5  # Layers from one number of the ruler to the next.
_FEWEST_BARS = 20
_MOST_LISTED = 4


def layer_report(rollup: Rollup, *, for_screen: bool) -> Iterator[Block]:
    for stack in rollup.stacks:
        if for_screen:
            yield from _drawn(stack)
        else:
            yield from _piped(stack)
    rows = (row_of(line, plot=False, show_all=False)._replace(notes=()) for line in rollup.outside)
    yield Table(
        PAIR_COLUMNS, rows, len(rollup.outside), _MOST_LISTED, [Span("outside the layers", "strong")], ["outside"]
    )
    strays = [each for stack in rollup.stacks for each in stack.standing_out()]
    rows = (Row([number_cell(line.pair.rel_l2), name_cell(line)], [Span(why, "warning")]) for line, why in strays)
    yield Table(
        [Column(""), Column("", "name")], rows, len(strays), _MOST_LISTED, [Span("stands out", "bad")], ["stands out"]
    )


def _ranges(layers: Sequence[int]) -> str:
    """Such as `0-3, 7`. Within a run, each layer is as far from its position in the list as the others."""
    texts = []
    for _, run in itertools.groupby(enumerate(layers), lambda each: each[1] - each[0]):
        first, *rest = (layer for _, layer in run)
        if rest:
            texts.append(f"{first}-{rest[-1]}")
        else:
            texts.append(str(first))
    return ", ".join(texts)


def _piped(stack: Stack) -> Iterator[Table]:
    if stack.unchanged:
        yield Table([Column(""), Column("")], [Row([stack.prefix, _ranges(stack.unchanged)])], tags=["unchanged"])
    rows = (
        Row([stack.prefix, str(layer), role, number_cell(roles[role].pair.rel_l2), roles[role].pair.status])
        for layer, roles in sorted(stack.moved.items())
        for role in stack.moved_roles
        if role in roles
    )
    yield Table([Column("")] * 5, rows, tags=["layer"])


def _drawn(stack: Stack) -> Iterator[Block]:
    title: list[Cell] = [Span(f"{stack.prefix}*", "strong"), f": {counted(len(stack.layers), 'layer')}"]
    if stack.unchanged:
        title += [", unchanged: ", Span(_ranges(stack.unchanged), "good")]
    if stack.rebuilt:
        title += [", with other tensors: ", Span(_ranges(sorted(stack.rebuilt)), "bad")]
    yield Line(title)
    layers = sorted(stack.moved)
    roles = stack.moved_roles
    room = _WIDTH - max(map(len, roles), default=0) - 4
    if len(layers) * _NUMBER_WIDTH <= room:
        yield _numbers(stack, layers, roles)
    elif layers:
        yield from _bars(stack, range(layers[0], layers[-1] + 1), roles, max(_FEWEST_BARS, room - _NUMBER_WIDTH))


def _numbers(stack: Stack, layers: Sequence[int], roles: Sequence[str]) -> Table:
    def cell(line: Verdict | None) -> Span:
        if not line:
            return Span(_UNCHANGED, "faint")
        return number_cell(line.pair.rel_l2, digits=2)

    columns = [Column("  rel L2 in layer"), *(Column(str(layer), "number") for layer in layers)]
    return Table(
        columns, [Row([f"  {role}", *(cell(stack.moved[layer].get(role)) for layer in layers)]) for role in roles]
    )


def _bars(stack: Stack, span: range, roles: Sequence[str], room: int) -> Iterator[Block]:
    """One character for each layer. Its height goes by the logarithm of the error."""
    errors = [error_of(line) for moved in stack.moved.values() for line in moved.values()]
    finite = [each for each in errors if 0 < each < math.inf] or [1.0]
    high = max(finite)
    low = min(*finite, high / 10)  # Errors that are much the same must look so.

    def bar(layer: int, role: str) -> str:
        line = stack.moved.get(layer, {}).get(role)
        if line is None and layer in stack.roles[role]:
            return _UNCHANGED
        if line is None:
            return " "  # This layer has no such tensor.
        error = min(max(error_of(line), low), high)
        share = math.log(error / low) / math.log(high / low)
        return _BARS[round(share * (len(_BARS) - 1))]

    room -= room % _TICK  # So that the ruler's last number ends within it.
    layers = sorted(layer for layer in stack.layers if layer in span)
    for start in range(0, len(layers), room):
        shown = layers[start : start + room]
        ruler = "".join(f"{layer:<{_TICK}}" for layer in shown[::_TICK]).rstrip()
        rows = []
        for role in roles:
            lines = (stack.moved.get(layer, {}).get(role) for layer in shown)
            largest = max((error_of(line) for line in lines if line), default=None)
            bars = Span("".join(bar(layer, role) for layer in shown), "accent")
            rows.append(Row([f"  {role}", bars, number_cell(largest, digits=2)]))
        yield Table([Column("  layer"), Column(ruler), Column("at most", "number")], rows)
    yield Line([Span(f"rel L2: {_UNCHANGED} unchanged, {_BARS[0]} {low:.2g} to {_BARS[-1]} {high:.2g}", "faint")], 2)
