"""LSTM, GRU and RNN: gates in the order of the target, directions stacked, the two biases joined or added."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from mltool.compare.claims import Form, merged
from mltool.compare.plan import Plan
from mltool.compare.rules.recurrent_cells import BIASES, GATES, Cell, cells_of_op, named_layers
from mltool.formulas import moves
from mltool.formulas.arithmetic import combine
from mltool.formulas.expr import Expr, Number
from mltool.model.graph import Node
from mltool.model.semantics import Linear, Part
from mltool.weights.inventory import Inventory, Weight
from mltool.weights.recurrent import BIAS, CellInput, cell_inputs, read_as
from mltool.weights.uses import WeightUse, spelt_out

_KERAS_WORDS = re.compile(r"gru_cell|(^|[./])(recurrent_)?kernel$|gru[^/]*/bias$")


def forms(plan: Plan) -> Iterator[Form]:
    inventory = plan.expected
    wanted = list(dict.fromkeys(read for weight in plan.actual.weights for read in read_as(weight.uses)))
    for scope, cells in named_layers(inventory).items():
        groups = []
        shapes = [{word: expr.shape for word, expr in cell.tensors.items()} for cell in cells]
        if shapes[0] == shapes[-1]:
            groups.append(cells)
        if len(cells) > 1:  # Each direction may have an op of its own.
            groups += [[cell] for cell in cells if cell.framework == "Keras"]
        for group in groups:
            for read in wanted:
                yield from (replace(form, stated_scope=scope) for form in _for_an_op(inventory, group, read))
        for cell in cells:
            if cell.framework == "PyTorch":
                yield from _for_keras(inventory, cell)
    if wanted:
        yield from merged(form for op in inventory.flow.order for form in _from_an_op(inventory, op, wanted))


def _for_an_op(inventory: Inventory, cells: Sequence[Cell], read: CellInput) -> Iterator[Form]:
    """What an op must hold at one of its inputs. Of a bias there are several, which differ in size."""
    if read.direction is not None:
        cells = cells[read.direction : read.direction + 1]
    if not cells or sorted(read.gates) != sorted(cells[0].gates):
        return
    role = read.role
    if read.direction:
        role += "_reverse"
    for rows in zip(*(_rows(cell, read) for cell in cells), strict=False):
        expr = rows[0]
        if read.direction is None:  # The op takes all directions in one tensor.
            expr = moves.stack(rows, 0)
        lead, *others = inventory.weights_in(expr)
        form = Form(
            expr,
            lead,
            tuple(others),
            "gates in the order of the op",
            allows_target=partial(_is_read_as, read, expr.elements),
            is_required=True,
            stated_part="bias",
            role=role,
        )
        if read.role != BIAS:
            form = replace(form, stated_part="scale", stated_axes=spelt_out("SOI", tuple(range(len(expr.shape)))))
        yield form


def _rows(cell: Cell, read: CellInput) -> list[Expr]:
    """What one direction may contribute: its kernel, or else its two biases both joined and added."""
    if read.role != BIAS:
        if read.role not in cell.tensors:
            return []
        return [cell.in_order(read.role, read.gates)]
    if not all(word in cell.tensors for word in BIASES):
        return []
    joined = moves.concat([part for word in BIASES for part in cell.parts(word, read.gates)], 0)
    return [joined, _added_biases(cell, read.gates)]


def _added_biases(cell: Cell, order: str) -> Expr:
    first, second = (cell.in_order(word, order) for word in BIASES)
    if isinstance(second, Number):
        return first
    if not order.endswith("n") or not cell.resets_last:
        return combine("+", first, second)
    # The reset gate stands between the two biases of a GRU's last gate, so those stay apart.
    cut = first.elements // 3 * 2
    added = combine("+", *(moves.part(each, 0, range(cut)) for each in (first, second)))
    return moves.concat([added, *(moves.part(each, 0, range(cut, each.elements)) for each in (first, second))], 0)


def _is_read_as(read: CellInput, elements: int, target: Weight) -> bool:
    """Only its size says whether an op joins the two biases or adds them."""
    return read in read_as(target.uses) and (read.role != BIAS or target.elements == elements)


def _from_an_op(inventory: Inventory, op: Node, wanted: Sequence[CellInput]) -> Iterator[Form]:
    behaviour = inventory.flow.behaviour(op)
    inputs = cell_inputs(behaviour)
    if not inputs:
        return
    cells = cells_of_op(inventory, op)
    if not cells:
        return
    for position, own in inputs.items():
        found = inventory.evaluator.at(op, position)
        if found is None or not inventory.weights_in(found.expr):
            continue
        for read in (each for each in wanted if each.role == own.role):
            for form in _for_an_op(inventory, cells, read):
                if read == own and form.expr.shape == found.expr.shape:
                    continue  # Both ops store it alike, so there is nothing to convert.
                use = WeightUse(op, position, (), behaviour, tuple(range(len(form.expr.shape))), False)
                labels = [*inventory.labels_of([op]), *form.lead.own_names]
                # One direction is only a part of what the op reads, so it is accounted for by its elements.
                is_whole = read.direction is None or len(cells) == 1
                places = found.places if is_whole else None
                yield replace(form, places=places, stated_uses=[use], stated_labels=labels)


def _for_keras(inventory: Inventory, cell: Cell) -> Iterator[Form]:
    """A GRU's reset gate stands between its two biases, so they stay apart. Those of the other cells are added."""
    tensors = {word: cell.in_order(word, GATES["Keras"][len(cell.gates)]) for word in cell.tensors}
    biases = [tensors[word] for word in BIASES if word in tensors]
    if len(cell.gates) == 3:
        exprs = list(tensors.values())
        if len(biases) == 2:
            exprs.append(moves.stack(biases, 0))
        for expr in exprs:
            lead, *others = inventory.weights_in(expr)
            part: Part = "bias" if "bias" in lead.name else "scale"
            note = "gates in Keras's order"
            yield Form(expr, lead, tuple(others), note, allows_target=_is_of_keras, is_required=True, stated_part=part)
    elif len(biases) == 2:
        added = combine("+", *biases)
        lead, *others = inventory.weights_in(added)
        note = "the two biases, added"
        yield Form(added, lead, tuple(others), note, allows_target=_has_no_stated_gates, stated_part="bias")


def _has_no_stated_gates(target: Weight) -> bool:
    return not any(isinstance(use.behaviour, Linear) and use.behaviour.gates for use in target.uses)


def _is_of_keras(target: Weight) -> bool:
    return _has_no_stated_gates(target) and any(map(_KERAS_WORDS.search, target.labels))
