"""PyTorch's LSTM, GRU and RNN: gates in the order of the op, directions stacked, the two biases joined or added."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeAlias

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas import moves
from mltool.formulas.arithmetic import combine
from mltool.formulas.expr import Expr
from mltool.model.semantics import Linear, Part, scope_of
from mltool.weights.inventory import Weight
from mltool.weights.uses import spelt_out

_NAME = re.compile(r"(.*?)(weight_ih|weight_hh|bias_ih|bias_hh)(?:_l([0-9]{1,6}))?(_reverse)?")
# By the number of gates: their order in PyTorch, and in ONNX.
_GATES = {4: ("ifgo", "iofg"), 3: ("rzn", "zrn"), 1: ("h", "h")}
_POSITIONS = {("weight_ih",): 1, ("weight_hh",): 2, ("bias_ih", "bias_hh"): 3}

_Direction: TypeAlias = dict[str, Weight]


def forms(plan: Plan) -> Iterator[Form]:
    layers: dict[tuple[str, str], dict[bool, _Direction]] = defaultdict(lambda: defaultdict(dict))
    for weight in plan.expected.weights:
        found = _NAME.fullmatch(weight.name[-1000:]) if "h" in weight.name[-20:] else None
        if found and not weight.uses and weight.stored.dtype.is_real:
            layers[found[1], found[3] or "0"][bool(found[4])][found[2]] = weight
    for (module, number), by_reverse in layers.items():
        directions = [by_reverse[key] for key in sorted(by_reverse)]
        if gates := _gate_count(directions):
            yield from _for_an_op(directions, gates, (*scope_of(f"{module}x"), "layers", number))
            yield from (_added_biases(each, gates) for each in directions if "bias_ih" in each and "bias_hh" in each)


def _gate_count(directions: Sequence[_Direction]) -> int | None:
    shapes = [{kind: weight.shape for kind, weight in each.items()} for each in directions]
    match shapes[0].get("weight_hh"):
        case rows, units if units and rows % units == 0 and rows // units in _GATES and shapes[0] == shapes[-1]:
            fits = all(
                shape[:1] == (rows,) and len(shape) == 1 + ("weight" in kind) for kind, shape in shapes[0].items()
            )
            return rows // units if fits else None
    return None


def _reordered(weight: Weight, before: str, after: str) -> list[Expr]:
    parts = moves.split(weight.stored, 0, len(before))
    return [parts[before.index(gate)] for gate in after]


def _for_an_op(directions: Sequence[_Direction], gates: int, scope: tuple[str, ...]) -> Iterator[Form]:
    before, after = _GATES[gates]
    for kinds, position in _POSITIONS.items():
        if not all(kind in directions[0] for kind in kinds):
            continue
        rows = [[part for kind in kinds for part in _reordered(each[kind], before, after)] for each in directions]
        lead, *others = (each[kind] for each in directions for kind in kinds)
        part: Part = "bias" if len(kinds) > 1 else "scale"
        yield Form(
            moves.stack([moves.concat(parts, 0) for parts in rows], 0),
            lead,
            tuple(others),
            "gates in the order of the op",
            suits=partial(_is_read_at, position, after),
            is_required=True,
            stated_axes=spelt_out("SOI", (0, 1, 2)) if part == "scale" else None,
            stated_part=part,
            stated_scope=scope,
            role=kinds[0],
        )


def _is_read_at(position: int, gates: str, target: Weight) -> bool:
    reads = ((use.behaviour.gates, use.position) for use in target.uses if isinstance(use.behaviour, Linear))
    return (gates, position) in reads


def _added_biases(direction: _Direction, gates: int) -> Form:
    """A GRU's reset gate stands between its two, so they stay apart: Keras has them as rows."""
    first, second = direction["bias_ih"], direction["bias_hh"]
    if gates == 3:
        expr = moves.stack([moves.concat(_reordered(each, *_GATES[3]), 0) for each in (first, second)], 0)
        return Form(expr, first, (second,), "the two biases as rows", stated_part="bias")
    return Form(
        combine("+", first.stored, second.stored), first, (second,), "the two biases, added", stated_part="bias"
    )
