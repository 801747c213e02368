"""Parameters, bytes and multiply-accumulates by module."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mltool.arrays.quantization import Quantization, can_be_quantized
from mltool.errors import ModelError, OptionError
from mltool.model.graph import Constant, Node
from mltool.model.model import Model
from mltool.model.passthrough import Reach, reaches_of
from mltool.model.semantics import Linear, Scope, Semantics, scope_of
from mltool.summaries.macs import multiply_accumulates
from mltool.summaries.names import placed_name
from mltool.support.numbering import fold, natural_key

_MOST_MODULES = 20  # With no depth given, the deepest that gives no more is taken.
_DEEPEST = 12
_ATTENTION = re.compile("attention|attn", re.IGNORECASE)
_LOOKALIKES = re.compile("convert|gemma", re.IGNORECASE)  # No convolution, and no Gemm.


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
    counted_macs: int  # Those of all other ops, also in a module whose own total is not known.


class _Cost(NamedTuple):
    """Of a constant, an op or a whole scope."""

    parameters: int = 0
    bytes: int = 0
    macs: int | None = 0


def by_module(model: Model, depth: int | None = None) -> Breakdown:
    if depth is not None and depth < 1:
        raise OptionError(f"the depth must be 1 or more, not {depth}")
    costs, uncounted, counted_macs = _costs(model)
    if depth is not None:
        return Breakdown(depth, _modules(costs, depth), uncounted, counted_macs)
    depth = 1
    modules = _modules(costs, depth)
    for deeper in range(2, min(max(map(len, costs), default=0), _DEEPEST) + 1):
        finer = _modules(costs, deeper)
        if len(finer) <= max(_MOST_MODULES, len(modules)) or len(modules) == 1:
            depth, modules = deeper, finer
    return Breakdown(depth, modules, uncounted, counted_macs)


def count_parameters(model: Model) -> int:
    costs, _, _ = _costs(model)
    return sum(cost.parameters for cost in costs.values())


def _costs(model: Model) -> tuple[dict[Scope, _Cost], list[Node], int]:
    """By scope. Also the ops whose multiply-accumulates are not known, and the sum of those of all others."""
    semantics = model.semantics
    found: dict[Scope, list[_Cost]] = {}
    quantizations = {constant: _quantization(constant) for constant in model.constants}
    scales = {part.base or part for each in quantizations.values() if each for part in each.parameters}
    scales.update(model.constant(name) for graph in model.graphs for name in graph.cache_scales)
    layers = filter(None, (constant.layer for constant in model.constants))
    weight_of_part = {name: layer.weight for layer in layers for name in layer.companions}
    scales.update(map(model.constant, weight_of_part))
    read_matrix: dict[Node, Scope] = {}  # The nodes that read a matrix of parameters, each with that matrix's scope.
    for constant, quantization in quantizations.items():
        reaches = list(reaches_of(constant.node, semantics.hands_on))
        users = [reach.node for reach in reaches]
        name = weight_of_part.get(constant.name) or placed_name(constant)
        scope = next(filter(None, map(semantics.scope, users)), scope_of(name))
        parameters = _parameters(constant, quantization)
        if constant.name in model.training_state:
            parameters = 0
        if parameters and (constant in scales or _only_quantizes(semantics, reaches)):
            parameters = 0
        found.setdefault(scope, []).append(_Cost(parameters, constant.dense_bytes))
        if parameters and sum(size > 1 for size in constant.shape) > 1:
            read_matrix.update(dict.fromkeys(users, scope))
    uncounted = []
    counted_macs = 0
    for node in model.nodes:
        behaviour = semantics.behaviour(node)
        if _hides_products(semantics, node, node in read_matrix):
            macs = None
        elif not isinstance(behaviour, Linear):
            continue
        elif node.graph is model.graphs[0]:
            macs = multiply_accumulates(node, behaviour)
        else:
            macs = None  # The file does not say how often a branch, a loop or a function runs.
        found.setdefault(semantics.scope(node) or read_matrix.get(node, ()), []).append(_Cost(macs=macs))
        if macs is None:
            uncounted.append(node)
        else:
            counted_macs += macs
    totals = {scope: _total(costs) for scope, costs in found.items()}
    if not counted_macs:  # A weights file does not say what is computed.
        totals = {scope: cost._replace(macs=None) for scope, cost in totals.items()}
    return totals, uncounted, counted_macs


def _hides_products(semantics: Semantics, node: Node, reads_matrix: bool) -> bool:
    """Whether an op may multiply matrices in a way that no `Linear` describes in full."""
    if reads_matrix and semantics.may_multiply(node):
        return True
    if _ATTENTION.search(node.op):
        may_multiply = True  # Whatever its weights do, it also multiplies queries by keys.
    else:
        may_multiply = semantics.may_multiply(node) and not _LOOKALIKES.search(node.op)
    return may_multiply and not node.subgraphs  # The ops of a function answer for themselves.


def _only_quantizes(semantics: Semantics, reaches: Sequence[Reach]) -> bool:
    """Whether a constant is a scale, a zero point or a range with which the graph itself quantizes another value."""
    others = [reach for reach in reaches if semantics.hands_on(reach.node) in (None, reach.position)]
    if len(others) == len(reaches):
        return False
    # The op that computes with the quantized value may be given the same scale.
    roles = (node.roles[position] or "" for node, position, _ in others)
    return all(role.endswith(("_scale", "_zero_point")) for role in roles)


def _quantization(constant: Constant) -> Quantization | None:
    try:
        if can_be_quantized(constant.dtype) or constant.layer:
            return constant.find_quantization()
        return None
    except ModelError:
        return None  # Its bytes still count, and inspect-tensor tells of the fault.


def _parameters(constant: Constant, quantization: Quantization | None) -> int:
    """A single number in a graph is part of a formula, and plain integers there are shapes and indices."""
    if quantization:
        return quantization.codes.elements
    if constant.node.graph.holds_variables:
        are_parameters = constant.dtype.is_inexact or constant.elements > 1
    else:
        are_parameters = constant.dtype.is_inexact and constant.elements > 1
    return constant.elements if are_parameters else 0


def _total(costs: Iterable[_Cost]) -> _Cost:
    parameters, sizes, macs = zip(*costs, strict=True)
    if None in macs:
        return _Cost(sum(parameters), sum(sizes), None)
    return _Cost(sum(parameters), sum(sizes), sum(macs))


def _modules(costs: Mapping[Scope, _Cost], depth: int) -> list[Module]:
    grouped: dict[str, list[_Cost]] = {}
    for scope, cost in costs.items():
        # A scope that holds only shapes and indices is no module worth a line.
        name = ""
        if cost.parameters or cost.macs:
            name = ".".join(scope[:depth])
        grouped.setdefault(name, []).append(cost)
    names = sorted(grouped, key=lambda name: (not name, natural_key(name)))
    totals = {name: _total(grouped[name]) for name in names}
    groups = fold(names, str, lambda name: (totals[name].parameters, totals[name].macs))
    return [Module(name, len(members), *_total(totals[each] for each in members)) for name, members in groups]
