"""The stored tensors of one layer, each checked as a decoder takes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import LONGEST_GROUP, Quantization, grid_of
from mltool.arrays.storage import Mapped
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.model.quantized_layers import QuantizedLayer
from mltool.support.lazy import Array
from mltool.support.wording import shape_text

FLOATS = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.BFLOAT16)
FLOAT8S = (dtypes.FLOAT8_E4M3FN, dtypes.FLOAT8_E5M2, dtypes.FLOAT8_E4M3FNUZ, dtypes.FLOAT8_E5M2FNUZ)


class Parts:
    """A part is asked for by its key in `QuantizedLayer.parts`. One that is never taken is `unused`."""

    def __init__(self, codes: Tensor, layer: QuantizedLayer, tensors: Mapping[str, Tensor]) -> None:
        self.codes = codes
        self._layer = layer
        self._tensors = tensors
        self.keys = set(layer.parts)
        self.unused = dict(layer.parts)

    def __contains__(self, key: str) -> bool:
        return key in self._layer.parts

    def anew(self) -> Parts:
        """With nothing taken yet."""
        return Parts(self.codes, self._layer, self._tensors)

    def shape_of(self, key: str) -> Shape:
        return self._tensors[key].shape

    def require_all_taken(self) -> None:
        """A part that played no role may be one that changes the values."""
        if self.unused:
            raise ModelError(f"it has a {_label(next(iter(self.unused)))}, which its layout does not call for")

    def require_codes(self, ending: str, types: Sequence[DType], rank: int | None = None) -> Tensor:
        codes = self.codes
        if not codes.name.endswith(ending):
            raise ModelError(f"the config calls for codes whose name ends in {ending}")
        _require_dtype(codes, "its codes", types)
        if rank is not None and len(codes.shape) != rank:
            raise ModelError(f"its codes should have {rank} axes, but have the shape {shape_text(codes.shape)}")
        return codes

    def require_activation_scale(self) -> None:
        if not any(name.endswith("scale") for name in self._layer.activation_scales):
            raise ModelError("the config calls for an input_scale, which is missing")

    def take(self, key: str, types: Sequence[DType], shape: Shape | None = None) -> Tensor:
        label = _label(key)
        if key not in self:
            raise ModelError(f"its {label} is missing; if another shard holds that, give the folder")
        part = self._tensors[key]
        self.unused.pop(key, None)
        if part.storage.fault:
            raise ModelError(f"its {label} cannot be read: {part.storage.fault}")
        _require_dtype(part, f"its {label}", types)
        if shape is not None and not fits(part.shape, shape):
            raise ModelError(f"its {label} should have the shape {shape_text(shape)}, but has {shape_text(part.shape)}")
        return part

    def take_groups(self, key: str, columns: int, count: int) -> Tensor:
        """The group of each column. One that is not among the `count` groups fails when it is read."""
        if columns > LONGEST_GROUP:
            raise ModelError(f"its {columns:,} reordered columns are past the limit of {LONGEST_GROUP:,}")
        groups = self.take(key, (dtypes.INT32, dtypes.INT64), (columns,))

        def checked(values: Array) -> Array:
            wrong = values[(values < 0) | (values >= count)]
            if len(wrong):
                raise ModelError(f"it should name groups from 0 to {count - 1}, but holds {wrong[0]}")
            return values

        return groups.derived(groups.dtype, (columns,), Mapped(groups.storage, checked))


def _label(key: str) -> str:
    """What an error calls a part."""
    if key == "_scales":
        return "scales"
    if key.startswith("_"):
        return f"weight{key}"
    return key.removeprefix(".")


def _require_dtype(tensor: Tensor, what: str, types: Sequence[DType]) -> None:
    if tensor.dtype not in types:
        raise ModelError(f"{what} should be {' or '.join(types)}, but the file has {tensor.dtype}")


def fits(found: Shape, wanted: Shape) -> bool:
    """[] and [1] are the same, and so are [out] and [out, 1]. [1, out] is not."""
    return _without_last_ones(found) == _without_last_ones(wanted)


def _without_last_ones(shape: Shape) -> Shape:
    while shape and shape[-1] == 1:
        shape = shape[:-1]
    return shape


def blocks_of(shape: Shape, rows: int, columns: int) -> Shape:
    """Of a matrix or a stack of them. No block is larger than the matrix."""
    return (*[1] * (len(shape) - 2), min(rows, shape[-2]), min(columns, shape[-1]))


def in_blocks(layout: str, codes: Tensor, scale: Tensor, zero_point: Tensor | None, blocks: Shape) -> Quantization:
    """The scales are known to fit."""
    divided_axes = [axis for axis, count in enumerate(grid_of(codes.shape, blocks)) if count > 1]
    axis = max(divided_axes, default=None)
    block_size = None
    if axis is not None and blocks[axis] > 1:
        block_size = blocks[axis]
    return Quantization(scale, zero_point, axis, block_size, codes=codes, blocks=blocks, layout=layout)
