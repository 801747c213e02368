"""FakeQuantize rounds the values of an input range to a number of levels, and spreads those over an output range."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.arrays.quantization import Scales, activation_scales
from mltool.arrays.tensor import tensor_of
from mltool.formats.openvino.decompression import constant_behind
from mltool.formats.operands import integer
from mltool.model.graph import Constant, Node
from mltool.support.lazy import Array, np

_MOST_CHANNELS = 1 << 22
_CODE_TYPES = (dtypes.UINT2, dtypes.UINT4, dtypes.UINT8, dtypes.UINT16)


def _is_usable(end: Constant) -> bool:
    return end.dtype.kind == "float" and 0 < end.elements <= _MOST_CHANNELS and not end.storage.fault


def _ends(node: Node) -> list[Array] | None:
    """The low and the high end of the input, and those of the output, all in one shape."""
    constants = [constant_behind(node.input(position)) for position in range(1, 5)]
    usable = [each for each in constants if each and _is_usable(each)]
    if len(usable) < len(constants):
        return None
    if len({each.shape for each in usable if each.elements > 1}) > 1:
        return None
    shape = max(usable, key=lambda each: each.elements).shape
    with np.errstate(invalid="ignore"):  # A signalling NaN.
        flat = [each.read(0, each.elements).astype(np.float64) for each in usable]
    return [np.broadcast_to(each, max(map(len, flat))).reshape(shape) for each in flat]


def scales_after(node: Node) -> Scales | None:
    """The levels of its output, as codes from 0 up. None if the ranges are computed, or vary along several axes."""
    ends = _ends(node)
    levels = integer(node, "levels", 0)
    code_type = next((dtype for dtype in _CODE_TYPES if 1 < levels <= 2**dtype.bits), None)
    if ends is None or code_type is None:
        return None
    low, high = ends[2:]
    # These count from the end, since that is where the ranges are aligned with the data.
    long_axes = [axis - low.ndim for axis, size in enumerate(low.shape) if size > 1]
    if len(long_axes) > 1:
        return None
    with np.errstate(all="ignore"):
        step = (high - low).reshape(-1) / (levels - 1)
        zero_point = np.clip(np.nan_to_num(np.rint(-low.reshape(-1) / step)), 0, levels - 1)
        scale = tensor_of("scale", step.astype(np.float32))
    axis = 0
    if long_axes:
        axis = long_axes[0]
    rank = len(node.graph.declaration_of(node, 0).shape or ())
    if -rank <= axis < 0:
        axis += rank
    return activation_scales(scale, tensor_of("zero point", zero_point.astype(np.int64).astype(code_type.numpy)), axis)
