"""What converters make of weights. Each rule is a file with its formula on top. It proposes `Form`s, and accepts none.

A rule of FORMS gives tensors that stand on their own, such as query, key and value joined. A rule of FOLDS takes one
form and gives it with something folded in, such as a batch norm. Those that fold into a kernel use `folding.Layer`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.compare.rules import (
    affine,
    attention_scale,
    computed,
    experts,
    factors,
    inverses,
    joins,
    logarithms,
    named_norms,
    norm_as_arithmetic,
    plus_one,
    recurrent,
    reparametrized,
    standardized,
)

FORMS: tuple[Callable[[Plan], Iterable[Form]], ...] = (
    computed.forms,
    plus_one.forms,
    logarithms.forms,
    recurrent.forms,
    reparametrized.forms,
    experts.forms,
    joins.forms,
    norm_as_arithmetic.forms,
)
FOLDS: tuple[Callable[[Plan, Form], Iterable[Form]], ...] = (
    affine.folds,
    inverses.folds,
    named_norms.folds,
    attention_scale.folds,
    factors.folds,
    standardized.folds,
)
