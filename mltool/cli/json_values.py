"""The JSON forms that several commands share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mltool import limits
from mltool.arrays.printing import DEFAULT_MAX_VALUES, python_values
from mltool.arrays.quantization import Quantization, Scales
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.model.attributes import TypeCode, Unrecorded
from mltool.model.metadata import MetadataValue


def scales_json(scales: Scales, max_values: int | None = DEFAULT_MAX_VALUES) -> dict[str, object]:
    if isinstance(scales, Quantization) and scales.layout:
        return _layer_json(scales, max_values)
    scale, *zero_points = (python_values(part.numpy().reshape(-1), part.dtype) for part in scales.parameters)
    zero_point = [0]
    if zero_points and zero_points[0]:
        zero_point = zero_points[0]
    return {
        "scale": scale,
        "zero_point": zero_point * (len(scale) // len(zero_point)),
        "axis": scales.axis,
        "block_size": scales.block_size,
    }


def _layer_json(layer: Quantization, max_values: int | None) -> dict[str, object]:
    """A layer may have millions of scales, which are listed as tensors of their own. So these are only the first."""
    scale, *zero_points = (_first_values(part, max_values) or [] for part in layer.parameters)
    zero_point = zero_points[0] if zero_points else [0]
    if len(zero_point) == 1:
        zero_point = zero_point * len(scale)
    return {
        "scale": scale,
        "zero_point": zero_point,
        "axis": layer.axis,
        "block_size": layer.block_size,
        "layout": layer.layout,
        "dtype": layer.codes.dtype,
        "shape": layer.codes.shape,
        "blocks": layer.blocks,
    }


def _first_values(tensor: Tensor, max_values: int | None) -> list[Any] | None:
    values = tensor.first_values(max_values)
    if values is None:
        return None
    return python_values(values, tensor.dtype)


def attribute_json(value: object, max_values: int | None) -> object:
    if isinstance(value, Tensor):
        values = None
        if not value.storage.fault:
            values = _first_values(value, max_values)
        return {"dtype": value.dtype, "shape": value.shape, "values": values}
    if isinstance(value, TypeCode):
        return value.spellings[-1]
    if isinstance(value, Unrecorded):
        return {"description": value.description, "digest": value.digest}
    if isinstance(value, tuple):
        return [attribute_json(item, max_values) for item in value]
    return value


def metadata_json(value: MetadataValue, max_values: int | None) -> object:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return value
    return [metadata_json(item, max_values) for item in value[:max_values]]


def require_printable(key: str, value: MetadataValue, max_values: int | None) -> None:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return
    count = len(value)
    if max_values is not None:
        count = min(count, max_values)
    if count > limits.PRINTED_VALUES:
        raise ModelError(f"{key}: {count:,} values are past the limit of {limits.PRINTED_VALUES:,}")
