"""queries @ k.T + b: a layer whose input is learned, and which an exporter therefore ran ahead.

Such inputs are a detector's queries and anchors, the probe of an attention that pools, and DeBERTa's relative
positions. Where EXPECTED has no graph, only the values say which layer reads them, and that is a doubt.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mltool.arrays.boxes import Shape
from mltool.compare.claims import Form
from mltool.compare.elements.ranges import is_uniform
from mltool.compare.placement.corners import ValueIndex, corners
from mltool.compare.planner import Planner
from mltool.formulas import moves
from mltool.formulas.arithmetic import Applied, combine, matmul, standardized
from mltool.formulas.expr import Expr
from mltool.weights import names
from mltool.weights.inventory import Inventory, Weight

_MOST_INPUTS = 8
_MOST_TRIES = 16  # Of the leftovers that begin as a result does.
_BOX = 4  # The columns of an anchor: two for its centre, and two for its size.
_DOUBT = "only the values say what was computed ahead from it"
_HOLDS_QKV = re.compile(r"in_proj_|qkv")


class _Result(NamedTuple):
    """A matrix with a row for each of the input's, and the other weights that went into it."""

    rows: Expr
    weights: tuple[Weight, ...] = ()


def place_results(planner: Planner) -> None:
    plan = planner.plan
    inputs = list(itertools.islice(filter(_is_a_learned_input, plan.expected.weights), _MOST_INPUTS))
    if not inputs:
        return
    left = [each for each in plan.unclaimed(plan.actual) if each.is_distinctive and not each.is_table]
    if not left:
        return
    index = ValueIndex(plan, planner.verifier.tolerance, left, lambda _: None, lambda each: not plan.claims_on(each))
    for source in inputs:
        with plan.recording_errors(source):
            for results in _results_of(source):
                found = [list(_holders(planner, index, source, result)) for result in results]
                if not all(found):
                    continue
                for form, target in itertools.chain(*found):
                    planner.accept(form, target, "value")


def _is_a_learned_input(weight: Weight) -> bool:
    is_a_matrix = len(weight.shape) > 1 and weight.elements == math.prod(weight.shape[-2:])
    return is_a_matrix and _is_usable(weight) and names.names_a_learned_input(weight.own_names[0])


def _is_usable(weight: Weight) -> bool:
    return weight.is_distinctive and weight.stored.dtype.is_real and not weight.uses


def _results_of(source: Weight) -> Iterator[list[_Result]]:
    """Those of one list count only together, since each has only some of the columns."""
    table = moves.reshape(source.stored, source.shape[-2:])
    yield [_Result(table)]
    if table.shape[1] == _BOX:
        centres, sizes = moves.split(table, 1, 2)
        yield [_Result(Applied("sigmoid", table))]
        yield [_Result(centres), _Result(Applied("exp", sizes))]
    for rows, norm in (_Result(table), *_normalized(source, table)):
        if norm:
            yield [_Result(rows, norm)]
        for kernel, bias, weights in _dense_layers(source.inventory, table.shape[1]):
            product = matmul(rows, moves.transpose(kernel))
            if source in weights:
                continue
            if bias:
                product = combine("+", product, bias)
            yield [_Result(product, (*norm, *weights))]


def _normalized(source: Weight, table: Expr) -> Iterator[_Result]:
    """By a layer norm that lies beside it, as in DeBERTa."""
    inventory = source.inventory
    module = inventory.modules.get((*source.scope[:-1], "LayerNorm"), {})
    scale, bias = module.get("weight"), module.get("bias")
    if not scale or not bias or not all(_is_usable(each) and each.shape == table.shape[1:] for each in (scale, bias)):
        return
    for epsilon in inventory.settings_named("layer_norm_eps")[:1]:
        if isinstance(epsilon, float):
            scaled = combine("*", standardized(table, [1], epsilon), scale.stored)
            yield _Result(combine("+", scaled, bias.stored), (scale, bias))


def _dense_layers(inventory: Inventory, inputs: int) -> Iterator[tuple[Expr, Expr | None, tuple[Weight, ...]]]:
    """Each kernel, its bias, and their weights. One that joins query, key and value is three."""
    for kernel in inventory.weights:
        if kernel.shape[1:] != (inputs,) or not kernel.name.endswith("weight") or kernel.is_table:
            continue
        bias = inventory.named(kernel.name.removesuffix("weight") + "bias")
        weights = (kernel, bias) if bias else (kernel,)
        if not all(map(_is_usable, weights)) or (bias and bias.shape != kernel.shape[:1]):
            continue
        count = 1
        if _HOLDS_QKV.search(kernel.name) and kernel.shape[0] % 3 == 0:
            count = 3
        biases: Sequence[Expr | None] = [None] * count
        if bias:
            biases = moves.split(bias.stored, 0, count)
        for own_kernel, own_bias in zip(moves.split(kernel.stored, 0, count), biases, strict=True):
            yield own_kernel, own_bias, weights


def _holders(planner: Planner, index: ValueIndex, source: Weight, result: _Result) -> Iterator[tuple[Form, Weight]]:
    """The leftovers that hold a result. They are found by its first element, which no layout moves."""
    for target in itertools.islice(index.near(None, corners(result.rows).only_first()), _MOST_TRIES):
        for expr in _laid_out(result.rows, target.shape):
            form = Form(expr, source, result.weights, "computed ahead", doubt=_DOUBT, may_drop=True, is_laid_out=True)
            if planner.verifier.holds(form, target) and not is_uniform(target.stored):
                yield form, target
                break


def _laid_out(rows: Expr, shape: Shape) -> Iterator[Expr]:
    """Whole or cut into heads, and perhaps repeated for a batch.

    A detector may train several groups of queries, and use only the first.
    """
    length, width = rows.shape
    for count in dict.fromkeys(size for size in (*shape, 1) if length % size == 0 and (size > 1 or length == 1)):
        if math.prod(shape) % (count * width):
            continue
        first = moves.part(rows, 0, range(count))
        yield moves.repeated_to(first, shape)
        for head_size in dict.fromkeys(size for size in shape[-2:] if 1 < size <= width and width % size == 0):
            heads = moves.reshape(first, (count, -1, head_size))
            if shape[-2:] == (count, head_size):
                yield moves.repeated_to(moves.transpose(heads, (1, 0, 2)), shape)
            if shape[-2:] == (head_size, count):
                yield moves.repeated_to(moves.transpose(heads, (1, 2, 0)), shape)
