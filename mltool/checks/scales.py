"""The rule `bad-scale`, and `nan` for scales."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from mltool.arrays import dtypes
from mltool.arrays.dequantization import dequantized
from mltool.arrays.quantization import Quantization
from mltool.arrays.storage import Mapped
from mltool.arrays.tensor import Tensor
from mltool.checks.elements import Test, first_of_each, first_where, is_all_zero
from mltool.checks.findings import Finding
from mltool.errors import ModelError
from mltool.model.graph import Constant, Value
from mltool.model.model import Model
from mltool.support import progress
from mltool.support.lazy import np
from mltool.tensors.statistics import extremes

_NEVER_UNDERFLOW = (dtypes.FLOAT32, dtypes.BFLOAT16, dtypes.FLOAT64)


def unreadable_scales(path: str, name: str, error: ModelError) -> Finding:
    """It is only a warning, since the fault may be mltool's."""
    why = error.cause.removeprefix(f"{name}: ").replace(f"{name} ", "it ", 1)
    cause = f"was not checked for its scales: {why}"
    return Finding(path, "bad-scale", "warning", name, cause, cause)


def weight_scale_findings(codes: Constant, quantization: Quantization) -> Iterator[Finding]:
    path = codes.node.graph.path
    faults = _first_faults(quantization.scale)
    yield from _not_finite(path, codes.name, faults)
    if "zero" in faults and _loses_values(codes, quantization):
        yield _finding(path, "bad-scale", codes.name, "has a scale of 0 for values that are not 0", faults["zero"])


def _loses_values(codes: Constant, quantization: Quantization) -> bool:
    """A group of zeros may well have the scale 0. Its codes are then all the same: whatever 0 / 0 came to."""
    scale = quantization.scale
    ones_for_zeros = Mapped(scale.storage, lambda scales: (scales == 0).astype(np.float32))
    is_lost = scale.derived(dtypes.FLOAT32, scale.shape, ones_for_zeros)
    lost_codes = dequantized(codes, replace(quantization, scale=is_lost))
    if is_all_zero(scale):
        return not is_all_zero(lost_codes)
    if (scale.base or scale).dtype not in _NEVER_UNDERFLOW:
        return False  # In a narrow type, the scale of a group of tiny values may have been rounded to 0.
    with progress.unreported():
        ends = extremes(lost_codes)
    one_code = ends.max or ends.min
    return first_where(lost_codes, lambda each: (each != 0) & (each != one_code)) is not None


def activation_scale_findings(model: Model, errors: list[ModelError]) -> Iterator[Finding]:
    checked: set[Tensor] = set()  # A quantize and its dequantize share one scale.
    for name, found in _activation_scales(model):
        if isinstance(found, ModelError):
            yield unreadable_scales(model.path, name, found)
        elif found not in checked and found.dtype.is_real:
            checked.add(found)
            try:
                faults = _first_faults(found)
            except ModelError as error:
                errors.append(error)
                continue
            yield from _not_finite(model.path, name, faults)
            if "zero" in faults:
                yield _finding(model.path, "bad-scale", name, "has a scale of 0", faults["zero"])


def _activation_scales(model: Model) -> Iterator[tuple[str, Tensor | ModelError]]:
    """Each with the name of the node that gives the value or, in a weights file, with its own."""
    for graph in model.graphs:
        stored = [name for layer in graph.quantized_layers.values() for name in layer.activation_scales]
        for name in (*stored, *sorted(graph.cache_scales)):
            if name.endswith("scale"):
                yield name, model.constant(name)
    for node in model.nodes:
        if node.kind == "constant" or node.op == "FakeQuantize":  # It states ranges, and an empty one is a threshold.
            continue
        for value in node.outputs:
            yield from _scale_of(value)


def _scale_of(value: Value) -> Iterator[tuple[str, Tensor | ModelError]]:
    try:
        if scales := value.quantization():
            yield value.node.name, scales.scale
    except ModelError as error:
        yield value.node.name, error


def _first_faults(scale: Tensor) -> dict[str, tuple[int, ...]]:
    """The index of its first "nan", "inf" and "zero", for those that it has."""
    tests: dict[str, Test] = {"inf": np.isinf, "zero": lambda scales: scales == 0}
    is_listed = isinstance(scale.base or scale, Constant)  # Then its NaN has been found among the constants.
    if not is_listed:
        tests["nan"] = np.isnan
    return first_of_each(scale, tests)


def _not_finite(path: str, name: str, faults: dict[str, tuple[int, ...]]) -> Iterator[Finding]:
    if "nan" in faults:
        yield _finding(path, "nan", name, "has a scale that is NaN", faults["nan"])
    if "inf" in faults:
        yield _finding(path, "bad-scale", name, "has an infinite scale", faults["inf"])


def _finding(path: str, rule: str, name: str, cause: str, index: tuple[int, ...]) -> Finding:
    message = cause
    if any(index):
        message += f", at {list(index)} of its scales"
    return Finding(path, rule, "error", name, message, cause, index)
