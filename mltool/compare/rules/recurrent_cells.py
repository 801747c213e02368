"""The recurrent layers of EXPECTED, found by PyTorch's names, by Keras's names, or by their ops."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mltool.formulas import moves
from mltool.formulas.expr import Expr, Number
from mltool.model.graph import Node
from mltool.model.semantics import Linear, Scope, scope_of
from mltool.weights.inventory import Inventory
from mltool.weights.recurrent import BIAS, KERNELS, cell_inputs

_PYTORCH_NAME = re.compile(
    r"(?P<prefix>.*?)(?P<word>weight_ih|weight_hh|bias_ih|bias_hh)(?:_l(?P<layer>[0-9]{1,6}))?(?P<reverse>_reverse)?"
)
# By the number of gates: the order in which each framework stores them.
GATES = {"PyTorch": {4: "ifgo", 3: "rzn", 1: "h"}, "Keras": {4: "ifgo", 3: "zrn", 1: "h"}}
BIASES = ("bias_ih", "bias_hh")


class Cell(NamedTuple):
    """One direction of one layer. Its tensors have PyTorch's words and layout, and their own order of gates."""

    tensors: dict[str, Expr]
    gates: str
    framework: str | None = None  # The one whose names it was found by.
    resets_last: bool = True  # A GRU's reset gate stands between the two biases of its last gate.

    def parts(self, word: str, order: str) -> list[Expr]:
        """The gates of a tensor, in another order."""
        tensor = self.tensors[word]
        if order == self.gates or isinstance(tensor, Number):
            return [tensor]
        parts = moves.split(tensor, 0, len(order))
        return [parts[self.gates.index(gate)] for gate in order]

    def in_order(self, word: str, order: str) -> Expr:
        return moves.concat(self.parts(word, order), 0)


def _gate_count(tensors: dict[str, Expr]) -> int | None:
    """None if the shapes are not those of a cell."""
    shapes = {word: expr.shape for word, expr in tensors.items()}
    match shapes.get("weight_hh"):
        case rows, units if units and rows % units == 0:
            ranks = dict.fromkeys(shapes, 1) | dict.fromkeys(KERNELS, 2)
            if all(shape[:1] == (rows,) and len(shape) == ranks[word] for word, shape in shapes.items()):
                return rows // units
    return None


def _named_cell(framework: str, tensors: dict[str, Expr], *, resets_last: bool = True) -> Cell | None:
    gates = GATES[framework].get(_gate_count(tensors) or 0)
    if gates is None:
        return None
    return Cell(tensors, gates, framework, resets_last)


def named_layers(inventory: Inventory) -> dict[Scope, list[Cell]]:
    """The forward cell of each comes first."""
    layers: dict[Scope, dict[bool, Cell]] = defaultdict(dict)
    for scope, is_reverse, cell in (*_pytorch_cells(inventory), *_keras_cells(inventory)):
        if cell:
            layers[scope][is_reverse] = cell
    return {scope: [cells[key] for key in sorted(cells)] for scope, cells in layers.items()}


def _pytorch_cells(inventory: Inventory) -> Iterator[tuple[Scope, bool, Cell | None]]:
    cells: dict[tuple[Scope, bool], dict[str, Expr]] = defaultdict(dict)
    for weight in inventory.weights:
        if "h" not in weight.name[-20:]:
            continue  # This is much faster than the pattern.
        found = _PYTORCH_NAME.fullmatch(weight.name[-1000:])
        if found and not weight.uses and weight.stored.dtype.is_real:
            module = scope_of(found["prefix"] + "x")  # `scope_of` drops a last word, which the x stands for.
            scope = (*module, "layers", found["layer"] or "0")
            cells[scope, bool(found["reverse"])][found["word"]] = weight.stored
    for (scope, is_reverse), tensors in cells.items():
        yield scope, is_reverse, _named_cell("PyTorch", tensors)


def _keras_cells(inventory: Inventory) -> Iterator[tuple[Scope, bool, Cell | None]]:
    for scope, module in inventory.modules.items():
        kernel, recurrent = module.get("kernel"), module.get("recurrent_kernel")
        if kernel is None or recurrent is None:
            continue
        tensors = {"weight_ih": moves.transpose(kernel.stored), "weight_hh": moves.transpose(recurrent.stored)}
        has_rows = False
        if bias := module.get("bias"):
            # A GRU has a row for each of its biases. Any other cell has one bias, and the op's second is zero.
            has_rows = len(bias.shape) == 2 and bias.shape[0] == 2
            if has_rows:
                rows = [moves.reshape(row, (-1,)) for row in moves.split(bias.stored, 0, 2)]
            else:
                rows = [bias.stored, Number(0, bias.shape)]
            tensors["bias_ih"], tensors["bias_hh"] = rows
        both_ways = tuple(word.replace("backward_", "forward_") for word in scope)
        yield both_ways, both_ways != scope, _named_cell("Keras", tensors, resets_last=has_rows)


def cells_of_op(inventory: Inventory, op: Node) -> list[Cell]:
    """Of an op that stacks its directions and joins its two biases, as those of ONNX do. Any other has none."""
    behaviour = inventory.flow.behaviour(op)
    if not isinstance(behaviour, Linear) or set(behaviour.kernels.values()) != {"SOI"}:
        return []
    stacks = {}
    for position, read in cell_inputs(behaviour).items():
        if found := inventory.evaluator.at(op, position):
            stacks[read.role] = found.expr
    directions = {expr.shape[:1] for expr in stacks.values()}
    if directions not in ({(1,)}, {(2,)}):
        return []
    (count,) = directions.pop()
    cells = []
    for direction in range(count):
        tensors = {role: _row(expr, direction) for role, expr in stacks.items()}
        if bias := tensors.pop(BIAS, None):
            if len(bias.shape) != 1 or bias.elements % 2:
                return []
            tensors.update(zip(BIASES, moves.split(bias, 0, 2), strict=True))
        if _gate_count(tensors) != len(behaviour.gates):
            return []
        cells.append(Cell(tensors, behaviour.gates, resets_last=bool(op.setting("linear_before_reset"))))
    return cells


def _row(stack: Expr, index: int) -> Expr:
    return moves.reshape(moves.part(stack, 0, range(index, index + 1)), stack.shape[1:])
