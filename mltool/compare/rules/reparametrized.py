"""Weights that PyTorch stores as the tensors from which it computes them.

Weight norm: g * v / sqrt(sum(v ** 2)), over the axes along which g has the length 1.
Pruning: orig * mask.
Spectral norm: orig / (u @ orig @ v), with orig as a matrix.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas.arithmetic import Applied, Summed, combine, matmul
from mltool.formulas.expr import Expr, FormulaError
from mltool.formulas.moves import reshape
from mltool.model.semantics import scope_of
from mltool.weights import names


def _weight_norm(v: Expr, g: Expr) -> Expr:
    sizes = g.shape or (1,) * len(v.shape)
    if len(sizes) != len(v.shape):
        raise FormulaError("no weight norm")
    squares = Summed(combine("**", v, 2), [axis for axis, size in enumerate(sizes) if size == 1])
    return combine("*", v, combine("/", g, Applied("sqrt", squares)))


def _pruned(original: Expr, mask: Expr) -> Expr:
    return combine("*", original, mask)


def _spectral_norm(original: Expr, u: Expr, v: Expr) -> Expr:
    return combine("/", original, matmul(u, matmul(reshape(original, (u.elements, -1)), v)))


# What it is; how its tensors' names end, the largest first; the formula.
_KINDS: tuple[tuple[str, tuple[str, ...], Callable[..., Expr]], ...] = (
    ("weight norm", ("_v", "_g"), _weight_norm),
    ("weight norm", (".original1", ".original0"), _weight_norm),
    ("pruned", ("_orig", "_mask"), _pruned),
    ("spectral norm", ("_orig", "_u", "_v"), _spectral_norm),
    ("spectral norm", (".original", ".0._u", ".0._v"), _spectral_norm),
)
_ENDINGS = tuple(endings[0] for _, endings, _ in _KINDS)


def forms(plan: Plan) -> Iterator[Form]:
    for lead in (each for each in plan.unclaimed(plan.expected) if each.name.endswith(_ENDINGS) and not each.uses):
        for note, (ending, *other_endings), formula in _KINDS:
            stem = lead.name.removesuffix(ending)
            others = tuple(filter(None, (plan.expected.named(stem + each) for each in other_endings)))
            if stem == lead.name or len(others) < len(other_endings) or not lead.elements:
                continue
            name = re.sub(r"(^|\.)parametrizations\.", r"\1", stem)
            with suppress(FormulaError):
                expr = formula(*(weight.stored for weight in (lead, *others)))
                if expr.shape == lead.shape:
                    part = names.part_in_name(name)
                    yield Form(
                        expr, lead, others, note, stated_part=part, stated_labels=[name], stated_scope=scope_of(name)
                    )
