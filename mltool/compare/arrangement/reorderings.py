"""Rearrangements that are no transpose, and that the ops on the two sides call for.

Each rule gives the forms of which the target must hold one, or None if it does not apply. An empty list means that it
applies and that nothing fits, so the pair fails.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from mltool.compare.claims import Form
from mltool.formulas import moves
from mltool.model.graph import Node
from mltool.model.semantics import Linear, Passthrough, Plain
from mltool.weights.inventory import Inventory, Weight
from mltool.weights.uses import spelt_out

_BLOCK_SIZES = (16, 8)  # By the width of the processor's vectors. No attribute states it.
_MOST_STEPS_BACK = 8


class _Channels(NamedTuple):
    """Those of a convolution's result, where it is flattened."""

    number: int
    are_last: bool


def is_blocked(target: Weight) -> bool:
    return any(isinstance(use.behaviour, Linear) and use.behaviour.blocked for use in target.uses)


def _padded(size: int, block: int) -> int:
    return -(-size // block) * block


def _in_blocks(form: Form, target: Weight) -> list[Form] | None:
    """onnxruntime's NCHWc: reshape(O/B, B, I/B, B, H, W).transpose(0, 2, 4, 5, 3, 1), padded with zeros."""
    if not is_blocked(target) or not form.expr.elements or any(use.linear and use.linear.blocked for use in form.uses):
        return None
    expr = form.expr
    if len(target.shape) == 1:
        fits = any(_padded(expr.elements, block) == target.elements for block in _BLOCK_SIZES)
        if not fits or expr.elements == target.elements:
            return None
        return [
            replace(form, expr=moves.pad(moves.reshape(expr, (-1,)), target.shape), reordering="padding with zeros")
        ]
    if not form.is_kernel and sum(size > 1 for size in expr.shape) == 1:
        expr = moves.reshape(expr, (-1, 1, 1, 1))  # A scale became a depthwise convolution.
    if len(expr.shape) != 4 or expr.shape[2:] != target.shape[2:] or form.output_axes not in ((), (0,)):
        return []
    found = []
    outputs, inputs, *space = expr.shape
    for block in _BLOCK_SIZES:
        blocked_inputs = inputs >= block and target.shape[1] % block == 0
        shape = (_padded(outputs, block), _padded(inputs, block) if blocked_inputs else inputs, *space)
        if shape != target.shape:
            continue
        order: tuple[int, ...]
        if blocked_inputs:
            split, order = (-1, block, shape[1] // block, block, *space), (0, 2, 4, 5, 3, 1)
        else:
            split, order = (-1, block, inputs, *space), (0, 2, 3, 4, 1)
        moved = moves.reshape(moves.transpose(moves.reshape(moves.pad(expr, shape), split), order), shape)
        found.append(
            replace(form, expr=moved, stated_axes=target.axes, output_axes=(), reordering=f"blocks of {block} channels")
        )
    return found


def _flipped(form: Form, target: Weight) -> list[Form] | None:
    """A transposed convolution of stride 1 is a convolution whose kernel is flipped in space."""
    kinds = {each.kind for each in (form.linear, target.linear) if each}
    if kinds != {"convolution", "transposed"} or form.axes is None:
        return None
    expr = form.expr
    for axis, (letter, _) in enumerate(form.axes):
        if letter == "S":
            expr = moves.part(expr, axis, range(expr.shape[axis])[::-1])
    return [replace(form, expr=expr, reordering="a flip in space")]


def _after_a_flatten(form: Form, target: Weight) -> list[Form] | None:
    """A dense layer's inputs go from channels first to channels last, or back."""
    if len(form.expr.shape) != 2 or not form.axes or len(form.kernel_uses) != 1 or len(target.kernel_uses) != 1:
        return None
    before = _flattened(form.lead.inventory, form.kernel_uses[0].node)
    if before is None:
        return None
    after = _flattened(target.inventory, target.kernel_uses[0].node)
    if after is None or before.are_last == after.are_last or ("I", 0) not in form.axes:
        return None
    channels = before.number
    axis = form.axes.index(("I", 0))
    positions, rest = divmod(form.expr.shape[axis], channels)
    if rest or positions == 1:
        return None
    kernel = moves.transpose(form.expr, (1 - axis, axis))
    if before.are_last:
        split = (-1, positions, channels)
        note = "inputs with their channels first"
    else:
        split = (-1, channels, positions)
        note = "inputs with their channels last"
    moved = moves.reshape(moves.transpose(moves.reshape(kernel, split), (0, 2, 1)), kernel.shape)
    return [replace(form, expr=moved, stated_axes=spelt_out("OI", (0, 1)), output_axes=(), reordering=note)]


def _flattened(inventory: Inventory, dense: Node) -> _Channels | None:
    """Walks back from a dense layer to the convolution whose result it reads."""
    flow = inventory.flow
    behaviour = flow.behaviour(dense)
    if not isinstance(behaviour, Linear) or behaviour.kind != "matrix":
        return None
    value = dense.input(behaviour.data)
    passed: list[Passthrough] = []
    for _ in range(_MOST_STEPS_BACK):
        if value is None:
            break
        *steps, (node, _) = flow.steps_back(value)
        behaviours = (flow.behaviour(step.node) for step in steps)
        passed += (each for each in behaviours if isinstance(each, Passthrough))
        found = flow.behaviour(node)
        if isinstance(found, Linear):
            return _channels_of(inventory.kernels.get(node), found, passed)
        if found is None or (isinstance(found, Plain) and found != Plain()):
            break  # It may move elements about.
        value = next((each for each in node.inputs if each and not flow.is_constant(each)), None)
    return None


def _channels_of(kernel: Weight | None, op: Linear, passed: list[Passthrough]) -> _Channels | None:
    """`passed` are the steps back from the dense layer. The flatten is the first that moves anything."""
    moving = [step for step in passed if step.reshapes or step.permutation]
    if op.kind not in ("convolution", "transposed") or kernel is None or not kernel.axes or not kernel.elements:
        return None
    if not moving or not moving[0].reshapes:
        return None
    last = len(kernel.shape) - 1
    axis = last if op.channels_last else 1
    for step in reversed(moving[1:]):
        if step.permutation is None or len(step.permutation) != last + 1:
            return None
        axis = step.permutation.index(axis)
    channels = math.prod(size for size, (letter, _) in zip(kernel.shape, kernel.axes, strict=True) if letter == "O")
    if axis not in (1, last):
        return None
    return _Channels(channels, are_last=axis == last)


_RULES: tuple[Callable[[Form, Weight], list[Form] | None], ...] = (_in_blocks, _flipped, _after_a_flatten)


def reorderings(form: Form, target: Weight) -> list[Form]:
    for rule in _RULES:
        found = rule(form, target)
        if found is not None:
            return found
    return [form]
