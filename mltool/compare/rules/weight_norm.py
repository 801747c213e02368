"""g * v / sqrt(sum(v ** 2)), over the axes along which g has the length 1: PyTorch's weight norm."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas.arithmetic import Applied, Summed, combine
from mltool.model.semantics import scope_of

_DIRECTION = re.compile(r"(?P<module>(?:.*\.)?)(?:parametrizations\.(?P<new>\w+)\.original1|(?P<old>\w+)_v)")


def forms(plan: Plan) -> Iterator[Form]:
    for v in plan.unclaimed(plan.expected):
        found = _DIRECTION.fullmatch(v.name[-1000:]) if v.name.endswith(("_v", "original1")) else None
        g = found and plan.expected.named(v.name[:-1] + ("0" if found["new"] else "g"))
        if not found or not g or v.uses or not (v.stored.dtype.is_real and g.stored.dtype.is_real and v.elements):
            continue
        sizes = g.shape or (1,) * len(v.shape)
        if len(sizes) != len(v.shape) or any(own not in (1, size) for own, size in zip(sizes, v.shape, strict=True)):
            continue
        squares = Summed(combine("**", v.stored, 2), [axis for axis, size in enumerate(sizes) if size == 1])
        expr = combine("*", v.stored, combine("/", g.stored, Applied("sqrt", squares)))
        name = found["module"] + (found["new"] or found["old"])
        yield Form(expr, v, (g,), "weight norm", stated_part="scale", stated_labels=[name], stated_scope=scope_of(name))
