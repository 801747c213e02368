"""Which tensors have a shape to go by."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.model.graph import Constant


def is_unpacked_matrix(tensor: Constant) -> bool:
    """Quantizers pack several weights into an integer, and bitsandbytes also puts them all in one column."""
    if len(tensor.shape) != 2 or tensor.shape[1] == 1:
        return False
    return tensor.dtype.is_inexact or tensor.dtype is dtypes.INT8
