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
        roles = [role.lower() if role else "" for role in node.roles]
        if not any(role.endswith("_scale") for role in roles):
            continue
        by_role = dict(zip(roles, node.inputs, strict=True))
        for role, value in by_role.items():
            scale, zero_point = by_role.get(f"{role}_scale"), by_role.get(f"{role}_zero_point")
            if value and scale:
                with suppress(ModelError):  # `bad-scale` tells of scales that cannot be read.
                    yield from _disagreements(model, node, value, scale, zero_point)


def _disagreements(model: Model, node: Node, codes: Value, scale: Value, zero_point: Value | None) -> Iterator[Finding]:
    found = _as_made(model, codes)
    if found is None or scale.node.constant is None or (zero_point and zero_point.node.constant is None):
        return
    producer, made = found
    if producer is codes.node and (axis := _other_axis(node, made)) is not None:
        message = f"{node.op} has its scales along axis {axis}, and {producer.name} along {made.axis}"
        yield Finding(model.path, "scale-mismatch", "warning", node.name, message)
        return
    pairs = {
        "scale": (made.scale, scale.node.constant, _SAME_SCALE),
        "zero point": (made.zero_point, zero_point and zero_point.node.constant, 0),
    }
    for word, (before, after, tolerance) in pairs.items():
        if max(each.elements if each else 0 for each in (before, after)) > _MOST_SCALES:
            return
        if difference := _difference(word, _numbers(before), _numbers(after), tolerance):
            message = f"{node.op} reads the result of {producer.name} with {difference}"
            yield Finding(model.path, "scale-mismatch", "warning", node.name, message)
            return


def _other_axis(node: Node, made: Scales) -> int | None:
    axis = node.setting("axis")
    if node.op != "DequantizeLinear" or made.axis is None or not isinstance(axis, int):
        return None
    count_alike = (axis < 0) == (made.axis < 0)  # Else only the rank would tell.
    return axis if count_alike and axis != made.axis else None


def _as_made(model: Model, codes: Value) -> tuple[Node, Scales] | None:
    """The op that gave the integers, which may lie behind casts and reshapes, and the scales that it states."""
    value: Value | None = codes
    for _ in range(_MOST_STEPS):
        if value is None or value.node.kind != "op":
            return None
        node = value.node
        if any(role and role.endswith("_scale") for role in node.roles):
            scales = value.quantization()
            return (node, scales) if scales else None
        source = 0 if node.op == "MaxPool" else model.semantics.hands_on(node)
        value = None if source is None else node.input(source)
    return None


def _numbers(tensor: Tensor | None) -> Array:
    """A zero point that is left out is 0."""
    return tensor.numpy().astype(np.float64).reshape(-1) if tensor and tensor.dtype.is_real else np.zeros(1)


def _difference(word: str, before: Array, after: Array, tolerance: float) -> str | None:
    if len(before) != len(after) and 1 not in (len(before), len(after)):
        return f"{len(after):,} {word}s, and it was made with {len(before):,}"
    before, after = np.broadcast_arrays(before, after)
    wrong = np.flatnonzero(~np.isclose(after, before, tolerance, 0, equal_nan=True))
    if not len(wrong):
        return None
    return f"the {word} {after[wrong[0]]:.4g}, and it was made with {before[wrong[0]]:.4g}"
