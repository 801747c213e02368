"""Parameters, bytes and multiply-accumulates by module."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mltool.arrays.quantization import Quantization, can_be_quantized
from mltool.arrays.tensor import familiar_name
from mltool.errors import ModelError, OptionError
from mltool.model.graph import Constant, Node
from mltool.model.model import Model
from mltool.model.semantics import Linear, Scope, scope_of
from mltool.model.walks import reaches_of
from mltool.numbering import fold, natural_key
from mltool.summaries.macs import multiply_accumulates

_MOST_MODULES = 20  # With no depth given, the deepest that gives no more is taken.
_DEEPEST = 12


@dataclass(frozen=True)
class Module:
    """The totals of a module, or of all the `repeats` of one. The name is empty for what belongs to none."""

    name: str
    repeats: int
    parameters: int
    bytes: int
    macs: int | None  # None unless those of all its linear ops are known.


class Breakdown(NamedTuple):
    """The modules at one depth."""

    depth: int
    modules: Sequence[Module]
    uncounted: Sequence[Node]  # The ops whose multiply-accumulates are not known.


class _Cost(NamedTuple):
    parameters: int = 0
    bytes: int = 0
    macs: int | None = 0


def by_module(model: Model, depth: int | None = None) -> Breakdown:
    if depth is not None and depth < 1:
        raise OptionError(f"the depth must be 1 or more, not {depth}")
    costs, uncounted = _costs(model)
    if depth is not None:
        return Breakdown(depth, _modules(costs, depth), uncounted)
    depth, modules = 1, _modules(costs, 1)
    for deeper in range(2, min(max(map(len, costs), default=0), _DEEPEST) + 1):
        finer = _modules(costs, deeper)
        if len(finer) <= max(_MOST_MODULES, len(modules)) or len(modules) == 1:
            depth, modules = deeper, finer
    return Breakdown(depth, modules, uncounted)


def _costs(model: Model) -> tuple[dict[Scope, _Cost], list[Node]]:
    found: dict[Scope, list[_Cost]] = {}
    quantizations = {constant: _quantization(constant) for constant in model.constants}
    scales = {part.base or part for each in quantizations.values() if each for part in each.parameters}
    read_matrix: dict[Node, Scope] = {}
    for constant, quantization in quantizations.items():
        users = [reach.node for reach in reaches_of(constant.node, model.semantics.hands_on)]
        scope = next(filter(None, map(model.semantics.scope, users)), scope_of(familiar_name(constant)))
        parameters = 0 if constant in scales else _parameters(constant, quantization)
        found.setdefault(scope, []).append(_Cost(parameters, constant.dense_bytes))
        if parameters and sum(size > 1 for size in constant.shape) > 1:
            read_matrix.update(dict.fromkeys(users, scope))
    uncounted = []
    for node in model.nodes:
        behaviour = model.semantics.behaviour(node)
        if isinstance(behaviour, Linear):
            # The file does not say how often a branch, a loop or a function runs.
            macs = multiply_accumulates(node, behaviour) if node.graph is model.graphs[0] else None
        elif node in read_matrix and model.semantics.may_multiply(node):
            macs = None
        else:
            continue
        found.setdefault(model.semantics.scope(node) or read_matrix.get(node, ()), []).append(_Cost(macs=macs))
        if macs is None:
            uncounted.append(node)
    totals = {scope: _total(costs) for scope, costs in found.items()}
    if not any(cost.macs for cost in totals.values()):  # A weights file does not say what is computed.
        totals = {scope: cost._replace(macs=None) for scope, cost in totals.items()}
    return totals, uncounted


def _quantization(constant: Constant) -> Quantization | None:
    try:
        return constant.find_quantization() if can_be_quantized(constant.dtype) else None
    except ModelError:
        return None  # Its bytes still count, and inspect-tensor tells of the fault.


def _parameters(constant: Constant, quantization: Quantization | None) -> int:
    """A single number in a graph is part of a formula, and plain integers there are shapes and indices."""
    if quantization:
        return quantization.codes.elements
    if constant.node.graph.holds_variables:
        return constant.elements if constant.dtype.is_inexact or constant.elements > 1 else 0
    return constant.elements if constant.dtype.is_inexact and constant.elements > 1 else 0


def _total(costs: Iterable[_Cost]) -> _Cost:
    parameters, sizes, macs = zip(*costs, strict=True)
    return _Cost(sum(parameters), sum(sizes), None if None in macs else sum(macs))


def _modules(costs: Mapping[Scope, _Cost], depth: int) -> list[Module]:
    grouped: dict[str, list[_Cost]] = {}
    for scope, cost in costs.items():
        # A scope that holds only shapes and indices is no module worth a line.
        is_module = cost.parameters or cost.macs
        grouped.setdefault(".".join(scope[:depth]) if is_module else "", []).append(cost)
    names = sorted(grouped, key=lambda name: (not name, natural_key(name)))
    totals = {name: _total(grouped[name]) for name in names}
    groups = fold(names, str, lambda name: (totals[name].parameters, totals[name].macs))
    return [Module(name, len(members), *_total(totals[each] for each in members)) for name, members in groups]
