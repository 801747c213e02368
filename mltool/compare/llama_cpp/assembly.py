"""What each tensor of a GGUF file is made of: a weight, a part of one, or several that were stacked or joined."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mltool.compare.llama_cpp.architectures import OWN, RENAMED, Row, worked_out
from mltool.compare.llama_cpp.settings import Settings
from mltool.formats.gguf.tensor_names import TensorNames, layer_in
from mltool.formulas import moves
from mltool.formulas.expr import Expr, FormulaError
from mltool.weights.inventory import Inventory, Weight

_EXPERT = re.compile(r"(?<=experts)\.([0-9]{1,6})(?=\.)")
_EXPERT_ROLES = {"w1": "gate", "w3": "up", "w2": "down", "gate_proj": "gate", "up_proj": "up", "down_proj": "down"}
# The converter joins these on request: the name of the result, those of its parts, and the axis.
_FUSIONS = (
    ("attn_qkv", ("attn_q", "attn_k", "attn_v"), 0),
    ("ffn_gate_up_exps", ("ffn_gate_exps", "ffn_up_exps"), 1),
)


@dataclass(frozen=True, eq=False)
class Share:
    """What one weight of the checkpoint gives to one tensor. `key` is that tensor's name in the row's `back`."""

    weight: Weight
    row: Row
    key: str
    expr: Expr
    note: str
    doubt: str | None
    expert: int | None


@dataclass(frozen=True)
class Assembly:
    """Groups that are joined along `axis`. Each is one share, or a stack with a share of each expert."""

    groups: Sequence[Sequence[Share]]
    axis: int = 0

    @property
    def shares(self) -> list[Share]:
        return [share for group in self.groups for share in group]

    def joined(self) -> Expr:
        if len(self.groups) == 1:
            return _stacked(self.groups[0])
        return moves.concat([_stacked(group) for group in self.groups], self.axis)

    def cut_from(self, whole: Expr) -> Iterator[tuple[Share, Expr]]:
        """Where each share lies in a tensor that has the shape of `joined`."""
        start = 0
        for group in self.groups:
            part = whole
            if len(self.groups) > 1:
                extent = range(start, start + _stacked(group).shape[self.axis])
                part = moves.part(whole, self.axis, extent)
                start = extent.stop
            for share in group:
                own = part
                if share.expert is not None:
                    own = moves.part(part, 0, range(share.expert, share.expert + 1))
                yield share, moves.reshape(own, share.expr.shape)


def _stacked(group: Sequence[Share]) -> Expr:
    if group[0].expert is None:
        return group[0].expr
    return moves.stack([share.expr for share in group], 0)


class Assembler:
    """Knows a checkpoint, and the GGUF file that was or could be made of it."""

    def __init__(self, checkpoint: Inventory, gguf: Inventory, architecture: str) -> None:
        self._checkpoint, self._gguf = checkpoint, gguf
        self._names = TensorNames(architecture)

    def settings(self, weight: Weight) -> Settings:
        return Settings(self._checkpoint.model, self._gguf.model, weight.shape)

    def assemblies(self, weights: Sequence[Weight], rows: Sequence[Row]) -> dict[Weight, Assembly]:
        """By the tensor of the GGUF file."""
        shares: dict[str, list[Share]] = defaultdict(list)
        for weight in weights:
            for name in weight.own_names:
                row = next(row for row in rows if row.fits(name))
                for target, share in self._shares(weight, name, row):
                    shares[target].append(share)
        groups = {name: group for name, members in shares.items() if (group := _in_order(members))}
        found = {name: Assembly([group]) for name, group in groups.items()}
        for fused, parts, axis in _FUSIONS:
            for first in (name for name in groups if f".{parts[0]}." in name):
                names = [first.replace(parts[0], part) for part in parts]
                if all(name in groups and not self._gguf.named(name) for name in names):
                    found[first.replace(parts[0], fused)] = Assembly([groups[name] for name in names], axis)
        targets = ((self._gguf.named(name), assembly) for name, assembly in found.items())
        return {target: assembly for target, assembly in targets if target}

    def _shares(self, weight: Weight, name: str, row: Row) -> list[tuple[str, Share]]:
        """Each with the name of the GGUF tensor that it goes into."""
        settings = self.settings(weight)
        expert = None
        if numbered := _EXPERT.search(name):
            expert = int(numbered[1])
        try:
            made = _made_by(row, weight, settings)
            note, doubt = row.note.format_map(settings), row.doubt
        except FormulaError as error:
            row = RENAMED
            made = {OWN: weight.stored}
            note, doubt = "", f"the converter's step for it cannot be worked out: {error}"
        found = []
        for key, expr in made.items():
            target = self._target(name, key)
            if not target:
                continue
            if expr is weight.stored and row is not RENAMED:  # The step changed nothing, so its remarks do not apply.
                found.append((target, Share(weight, row, key, expr, "", None, expert)))
            else:
                found.append((target, Share(weight, row, key, expr, note, doubt, expert)))
        return found

    def _target(self, name: str, key: str) -> str | None:
        layer = layer_in(name)
        if key != OWN:
            if layer is None:
                return key
            return f"blk.{layer}.{key}"
        words = name.split(".")
        if _EXPERT.search(name) and words[-2] in _EXPERT_ROLES:
            return f"blk.{layer}.ffn_{_EXPERT_ROLES[words[-2]]}_exps.{words[-1]}"
        found = self._names.of(name)
        # A bare parameter, such as a stack of experts, may get the suffix that the others have.
        if found and not self._gguf.named(found) and found.count(".") == 2 and layer:
            return f"{found}.weight"
        return found


def _made_by(row: Row, weight: Weight, settings: Settings) -> dict[str, Expr]:
    if row is RENAMED:
        return {OWN: weight.stored}
    return {
        key.format_map(settings): worked_out(formula.format_map(settings), {OWN: weight.stored})
        for key, formula in row.gives.items()
    }


def _in_order(shares: list[Share]) -> list[Share]:
    """The experts by their numbers, if none is lost. Of tied weights with one name, the first."""
    if shares[0].expert is None:
        return shares[:1]
    ordered = sorted(shares, key=lambda share: share.expert or 0)
    if [share.expert for share in ordered] != list(range(len(ordered))):
        return []
    return ordered
