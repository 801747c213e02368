"""The rule `scale-mismatch`, for a node that reads integers with other scales than they were made with."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from mltool.arrays.quantization import Scales
from mltool.arrays.tensor import Tensor
from mltool.checks.findings import Finding
from mltool.errors import ModelError
from mltool.model.graph import Node, Value
from mltool.model.model import Model
from mltool.support.lazy import Array, np

_SAME_SCALE = 2.0**-7  # One of the two may have been rounded to 16 bits.
_MOST_STEPS = 16
_MOST_SCALES = 1 << 22


def dequantizer_findings(model: Model) -> Iterator[Finding]:
    for node in model.nodes:
        roles = [(role or "").lower() for role in node.roles]
        if not any(role.endswith("_scale") for role in roles):
            continue
        by_role = dict(zip(roles, node.inputs, strict=True))
        for role, value in by_role.items():
            scale = by_role.get(f"{role}_scale")
            zero_point = by_role.get(f"{role}_zero_point")
            if value and scale:
                with suppress(ModelError):  # `bad-scale` tells of scales that cannot be read.
                    yield from _disagreements(model, node, value, scale, zero_point)


def _disagreements(model: Model, node: Node, codes: Value, scale: Value, zero_point: Value | None) -> Iterator[Finding]:
    found = _as_made(model, codes)
    if found is None or scale.node.constant is None:
        return
    stated_zero_point = None
    if zero_point:
        stated_zero_point = zero_point.node.constant
        if stated_zero_point is None:
            return  # It is computed at run time.
    producer, made = found
    if producer is codes.node and (axis := _other_axis(node, made)) is not None:
        message = f"{node.op} has its scales along axis {axis}, and {producer.name} along {made.axis}"
        yield Finding(model.path, "scale-mismatch", "warning", node.name, message)
        return
    pairs = {
        "scale": (made.scale, scale.node.constant, _SAME_SCALE),
        "zero point": (made.zero_point, stated_zero_point, 0),
    }
    for word, (before, after, tolerance) in pairs.items():
        if any(each and each.elements > _MOST_SCALES for each in (before, after)):
            return
        if difference := _difference(word, _numbers(before), _numbers(after), tolerance):
            message = f"{node.op} reads the result of {producer.name} with {difference}"
            yield Finding(model.path, "scale-mismatch", "warning", node.name, message)
            return


def _other_axis(node: Node, made: Scales) -> int | None:
    """The axis of a DequantizeLinear, if that is certain to differ from the one that the codes were made with."""
    axis = node.setting("axis")
    if node.op != "DequantizeLinear" or made.axis is None or not isinstance(axis, int):
        return None
    if (axis < 0) != (made.axis < 0):
        return None  # They count from different ends, so only the rank would tell.
    if axis == made.axis:
        return None
    return axis


def _as_made(model: Model, codes: Value) -> tuple[Node, Scales] | None:
    """The op that gave the integers, which may lie behind casts and reshapes, and the scales that it states."""
    value: Value | None = codes
    for _ in range(_MOST_STEPS):
        if value is None or value.node.kind != "op":
            return None
        node = value.node
        if any(role and role.endswith("_scale") for role in node.roles):
            scales = value.quantization()
            if scales is None:
                return None
            return node, scales
        # A MaxPool picks among the codes, so they keep their scales.
        source = 0 if node.op == "MaxPool" else model.semantics.hands_on(node)
        if source is None:
            return None
        value = node.input(source)
    return None


def _numbers(tensor: Tensor | None) -> Array:
    """A zero point that is left out is 0."""
    if tensor is None or not tensor.dtype.is_real:
        return np.zeros(1)
    return tensor.numpy().astype(np.float64).reshape(-1)


def _difference(word: str, before: Array, after: Array, tolerance: float) -> str | None:
    if len(before) != len(after) and 1 not in (len(before), len(after)):
        return f"{len(after):,} {word}s, and it was made with {len(before):,}"
    before, after = np.broadcast_arrays(before, after)
    wrong = np.flatnonzero(~np.isclose(after, before, rtol=tolerance, atol=0, equal_nan=True))
    if not len(wrong):
        return None
    return f"the {word} {after[wrong[0]]:.4g}, and it was made with {before[wrong[0]]:.4g}"
