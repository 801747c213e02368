"""stack(expert 0, expert 1, ...), in the order of their numbers; a gate's rows may come before those of its `up`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mltool.compare.claims import Form
from mltool.compare.plan import Plan
from mltool.formulas import moves
from mltool.model.semantics import scope_of
from mltool.weights.inventory import Weight
from mltool.weights.names import role_in

_NAME = re.compile(r"(?P<module>(?:.*\.)?\w*experts)\.(?P<number>[0-9]{1,6})\.(?P<word>.+)")


def forms(plan: Plan) -> Iterator[Form]:
    modules: dict[str, dict[str, dict[int, Weight]]] = defaultdict(lambda: defaultdict(dict))
    for weight in plan.unclaimed(plan.expected):
        if "experts." in weight.name and weight.shape:
            name = _NAME.fullmatch(weight.name[-1000:])
            if name:
                modules[name["module"]][name["word"]][int(name["number"])] = weight
    for module, by_word in modules.items():
        # A row has one tensor of each expert. It can be stacked if no number is skipped and all have one shape.
        rows = {word: [found[n] for n in sorted(found)] for word, found in by_word.items() if max(found) < len(found)}
        rows = {word: row for word, row in rows.items() if len({weight.shape for weight in row}) == 1}
        by_role = {role_in(scope_of(word)): row for word, row in rows.items() if word.endswith(".weight")}
        gates, ups = by_role.get("gate"), by_role.get("up")
        if gates and ups and (len(gates), gates[0].shape) == (len(ups), ups[0].shape):
            yield _stacked(module, list(zip(gates, ups, strict=True)))
        yield from (_stacked(module, [[weight] for weight in row]) for row in rows.values())


def _stacked(module: str, experts: Sequence[Sequence[Weight]]) -> Form:
    expr = moves.stack([moves.concat([weight.stored for weight in parts], 0) for parts in experts], 0)
    lead, *others = (weight for parts in experts for weight in parts)
    name = f"{module}.stacked"
    return Form(expr, lead, tuple(others), "experts stacked", stated_labels=[name], stated_scope=scope_of(name))
