"""The lines of a diff, rolled up by layer and role: what a fine-tune changed."""

from __future__ import annotations

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mltool.arrays.tensor import familiar_name
from mltool.compare.verdicts import Verdict, error_of
from mltool.support.numbering import natural_key
from mltool.weights.inventory import Weight

# Splits `model.layers.3.mlp.up.weight` into `model.layers.`, `3` and `mlp.up.weight`.
_LAYER = re.compile(r"(?P<prefix>.*?[._/])(?P<layer>[0-9]{1,6})[./](?P<role>.+)")
_INNER_EXPERT = re.compile(r"(?<=experts\.)[0-9]+")
_MOST_STRAYS_IN_A_LAYER = 2
_FEWEST_TO_COMPARE = 4
_FAR_MORE = 10


@dataclass
class Stack:
    """The layers whose names start alike. Of a layer's experts, the one that moved most stands for all."""

    prefix: str
    layers: set[int] = field(default_factory=set)
    moved: dict[int, dict[str, Verdict]] = field(default_factory=dict)  # By layer, then by role.
    roles: dict[str, set[int]] = field(default_factory=dict)  # The layers that have each.
    rebuilt: set[int] = field(default_factory=set)  # The layers that have lost or gained a tensor.

    @property
    def unchanged(self) -> list[int]:
        return sorted(self.layers - self.moved.keys() - self.rebuilt)

    @property
    def moved_roles(self) -> list[str]:
        return sorted({role for roles in self.moved.values() for role in roles}, key=natural_key)

    def standing_out(self) -> Iterator[tuple[Verdict, str]]:
        """The lines that changed unlike the others of their layer or role, each with the reason."""
        most = max(map(len, self.moved.values()), default=0)
        by_role: dict[str, list[float]] = defaultdict(list)
        for roles in self.moved.values():
            for role, line in roles.items():
                by_role[role].append(error_of(line))
        usual = {
            role: statistics.median(errors) for role, errors in by_role.items() if len(errors) >= _FEWEST_TO_COMPARE
        }
        for _, roles in sorted(self.moved.items()):
            for role, line in roles.items():
                if len(roles) <= _MOST_STRAYS_IN_A_LAYER and 2 * len(roles) <= most:
                    yield line, "nearly all of its layer is unchanged"
                elif len(by_role[role]) == 1 and len(self.roles[role] & self.moved.keys()) >= _FEWEST_TO_COMPARE:
                    yield line, "it is unchanged in every other layer"
                elif error_of(line) > _FAR_MORE * usual.get(role, math.inf):
                    yield line, f"the other layers have about {usual[role]:.2g}"


@dataclass
class Rollup:
    """`outside` has the lines that moved and are in no stack."""

    stacks: list[Stack]
    outside: list[Verdict]


def _place_of(weight: Weight) -> re.Match[str] | None:
    return _LAYER.fullmatch(familiar_name(weight.constant)[-1000:])


def rolled_up(lines: Sequence[Verdict]) -> Rollup:
    """Where some tensors are different, one that was only rounded counts as unchanged."""
    paired = [line for line in lines if line.claim and line.expected]
    counts_rounding = not any(line.pair.status == "different" for line in paired)
    stacks: dict[str, Stack] = {}
    outside = []
    for line in paired:
        assert line.expected
        has_moved = line.pair.status in ("different", "close") or (counts_rounding and bool(line.pair.rel_l2))
        found = _place_of(line.expected)
        if found is None:
            if has_moved:
                outside.append(line)
            continue
        stack = stacks.setdefault(found["prefix"], Stack(found["prefix"]))
        layer = int(found["layer"])
        role = _INNER_EXPERT.sub("*", found["role"]).removesuffix(".weight")
        stack.layers.add(layer)
        stack.roles.setdefault(role, set()).add(layer)
        if has_moved:
            roles = stack.moved.setdefault(layer, {})
            roles[role] = max(roles.get(role, line), line, key=error_of)
    for line in lines:
        weight = line.expected or line.actual
        if not weight or line.claim or line.is_harmless:
            continue
        found = _place_of(weight)
        if found and found["prefix"] in stacks:
            stack = stacks[found["prefix"]]
            stack.layers.add(int(found["layer"]))
            stack.rebuilt.add(int(found["layer"]))
    return Rollup(sorted(stacks.values(), key=lambda stack: natural_key(stack.prefix)), outside)
