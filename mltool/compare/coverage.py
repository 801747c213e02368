"""How much of a weight its claims stand for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mltool.arrays.tensor import Tensor
from mltool.compare.claims import Claim
from mltool.formulas.expr import Expr, Stored
from mltool.formulas.moves import Reshaped, Sliced, Taken, Transposed
from mltool.weights.inventory import Weight


def covered_elements(weight: Weight, claims: Sequence[Claim]) -> int:
    """Cuts along one axis are counted exactly. Any others are taken not to overlap."""
    positions: dict[tuple[tuple[int, ...], int], set[int]] = defaultdict(set)
    others = 0
    for cut in (cut for claim in claims for cut in _cuts(claim.form.expr, weight.constant)):
        if isinstance(cut, Taken):
            positions[cut.inner.shape, cut.axis].update(cut.indices)
        elif not isinstance(cut, Sliced):
            return weight.elements
        elif len(axes := [axis for axis, size in enumerate(cut.inner.shape) if cut.shape[axis] != size]) == 1:
            positions[cut.inner.shape, axes[0]].update(cut.selection[axes[0]])
        else:
            others += cut.elements
    along_axes = sum(weight.elements // shape[axis] * len(found) for (shape, axis), found in positions.items())
    return min(weight.elements, along_axes + others)


def _cuts(expr: Expr, constant: Tensor) -> Iterator[Expr]:
    """Each use of the constant in a formula: the slice that is taken of it, or else the constant itself."""
    inner = expr.inner if isinstance(expr, Sliced | Taken) else expr
    while isinstance(inner, Reshaped | Transposed):
        inner = inner.inner
    if isinstance(inner, Stored):
        yield from [expr] * (inner.constant is constant)
    else:
        yield from (cut for operand in expr.operands for cut in _cuts(operand, constant))
