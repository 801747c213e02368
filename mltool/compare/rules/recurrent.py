"""LSTM, GRU and RNN: gates in the order of the target, directions stacked, the two biases joined or added."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas import moves
from mltool.formulas.arithmetic import combine
from mltool.formulas.expr import Expr, Number
from mltool.model.semantics import Linear, Part, Scope, scope_of
from mltool.weights.inventory import Inventory, Weight
from mltool.weights.uses import spelt_out

_PYTORCH_NAME = re.compile(r"(.*?)(weight_ih|weight_hh|bias_ih|bias_hh)(?:_l([0-9]{1,6}))?(_reverse)?")
_KERAS_WORDS = re.compile(r"gru_cell|(^|[./])(recurrent_)?kernel$|gru[^/]*/bias$")
# By the number of gates: the order in which each framework stores them.
_GATES = {
    4: {"PyTorch": "ifgo", "Keras": "ifgo", "ONNX": "iofg"},
    3: {"PyTorch": "rzn", "Keras": "zrn", "ONNX": "zrn"},
    1: {"PyTorch": "h", "Keras": "h", "ONNX": "h"},
}
_POSITIONS = {("weight_ih",): 1, ("weight_hh",): 2, ("bias_ih", "bias_hh"): 3}


class _Cell(NamedTuple):
    """One direction of one layer. Its tensors have PyTorch's words and layout, and their own order of gates."""

    framework: str
    tensors: dict[str, Expr]

    @property
    def gates(self) -> int | None:
        shapes = {word: expr.shape for word, expr in self.tensors.items()}
        match shapes.get("weight_hh"):
            case rows, units if units and rows % units == 0 and rows // units in _GATES:
                ranks = {word: 2 if "weight" in word else 1 for word in shapes}
                if all(shape[:1] == (rows,) and len(shape) == ranks[word] for word, shape in shapes.items()):
                    return rows // units
        return None

    def parts(self, word: str, framework: str) -> list[Expr]:
        """The gates of a tensor, in another framework's order."""
        orders = _GATES[self.gates or 1]
        before, after = orders[self.framework], orders[framework]
        if before == after or isinstance(self.tensors[word], Number):
            return [self.tensors[word]]
        parts = moves.split(self.tensors[word], 0, len(before))
        return [parts[before.index(gate)] for gate in after]


def forms(plan: Plan) -> Iterator[Form]:
    layers: dict[Scope, dict[bool, _Cell]] = defaultdict(dict)
    for scope, is_reverse, cell in (*_pytorch_cells(plan.expected), *_keras_cells(plan.expected)):
        if cell.gates:
            layers[scope][is_reverse] = cell
    for scope, by_reverse in layers.items():
        cells = [by_reverse[key] for key in sorted(by_reverse)]
        shapes = [{word: expr.shape for word, expr in cell.tensors.items()} for cell in cells]
        if shapes[0] == shapes[-1]:
            yield from _for_an_op(plan.expected, cells, scope)
        for cell in cells:
            if cell.framework == "PyTorch":
                yield from _for_keras(plan.expected, cell)
            elif len(cells) > 1:  # Each direction may have an op of its own.
                yield from _for_an_op(plan.expected, [cell], scope)


def _pytorch_cells(inventory: Inventory) -> Iterator[tuple[Scope, bool, _Cell]]:
    cells: dict[tuple[Scope, bool], dict[str, Expr]] = defaultdict(dict)
    for weight in inventory.weights:
        found = _PYTORCH_NAME.fullmatch(weight.name[-1000:]) if "h" in weight.name[-20:] else None
        if found and not weight.uses and weight.stored.dtype.is_real:
            scope = (*scope_of(f"{found[1]}x"), "layers", found[3] or "0")
            cells[scope, bool(found[4])][found[2]] = weight.stored
    return ((scope, is_reverse, _Cell("PyTorch", tensors)) for (scope, is_reverse), tensors in cells.items())


def _keras_cells(inventory: Inventory) -> Iterator[tuple[Scope, bool, _Cell]]:
    for scope, module in inventory.modules.items():
        kernels = [module.get(word) for word in ("kernel", "recurrent_kernel")]
        if kernels[0] is None or kernels[1] is None:
            continue
        tensors = {"weight_ih": moves.transpose(kernels[0].stored), "weight_hh": moves.transpose(kernels[1].stored)}
        if bias := module.get("bias"):
            # A GRU has a row for each of its biases. Any other cell has one bias, and the op's second is zero.
            has_rows = len(bias.shape) == 2 and bias.shape[0] == 2
            rows = [moves.reshape(row, (-1,)) for row in moves.split(bias.stored, 0, 2)] if has_rows else []
            tensors["bias_ih"], tensors["bias_hh"] = rows or (bias.stored, Number(0, bias.shape))
        both_ways = tuple(word.replace("backward_", "forward_") for word in scope)
        yield both_ways, both_ways != scope, _Cell("Keras", tensors)


def _for_an_op(inventory: Inventory, cells: Sequence[_Cell], scope: Scope) -> Iterator[Form]:
    for words, position in _POSITIONS.items():
        if not all(word in cells[0].tensors for word in words):
            continue
        rows = [moves.concat([part for word in words for part in cell.parts(word, "ONNX")], 0) for cell in cells]
        expr = moves.stack(rows, 0)
        lead, *others = inventory.weights_in(expr)
        part: Part = "bias" if len(words) > 1 else "scale"
        yield Form(
            expr,
            lead,
            tuple(others),
            "gates in the order of the op",
            suits=partial(_is_read_at, position, _GATES[cells[0].gates or 1]["ONNX"]),
            is_required=True,
            stated_axes=spelt_out("SOI", (0, 1, 2)) if part == "scale" else None,
            stated_part=part,
            stated_scope=scope,
            role=words[0],
        )


def _is_read_at(position: int, gates: str, target: Weight) -> bool:
    reads = ((use.behaviour.gates, use.position) for use in target.uses if isinstance(use.behaviour, Linear))
    return (gates, position) in reads


def _for_keras(inventory: Inventory, cell: _Cell) -> Iterator[Form]:
    """A GRU's reset gate stands between its two biases, so they stay apart. Those of the other cells are added."""
    tensors = {word: moves.concat(cell.parts(word, "Keras"), 0) for word in cell.tensors}
    biases = [tensors[word] for word in ("bias_ih", "bias_hh") if word in tensors]
    if cell.gates == 3:
        as_rows = [moves.stack(biases, 0)] if len(biases) == 2 else []
        for expr in (*tensors.values(), *as_rows):
            lead, *others = inventory.weights_in(expr)
            part: Part = "bias" if "bias" in lead.name else "scale"
            note = "gates in Keras's order"
            yield Form(expr, lead, tuple(others), note, suits=_is_of_keras, is_required=True, stated_part=part)
    elif len(biases) == 2:
        added = combine("+", *biases)
        lead, *others = inventory.weights_in(added)
        yield Form(added, lead, tuple(others), "the two biases, added", stated_part="bias")


def _is_of_keras(target: Weight) -> bool:
    is_of_an_op = any(isinstance(use.behaviour, Linear) and use.behaviour.gates for use in target.uses)
    return not is_of_an_op and any(map(_KERAS_WORDS.search, target.labels))
