"""Tensors in a type that mltool has no decoder for. Nothing need be wrong with their file."""

from __future__ import annotations

from mltool.arrays import dtypes
from mltool.arrays.storage import Unreadable
from mltool.arrays.tensor import Tensor

_NO_TYPE = (dtypes.unknown("none"), dtypes.unknown(0))  # A lost tensor, and one whose file leaves the type out.


class Undecoded(Unreadable):
    """Bytes that are all there, in a form that cannot be turned into values."""

    def __init__(self, cause: str, stored_bytes: int) -> None:
        super().__init__(cause)
        self.stored_bytes = stored_bytes


def lacks_a_decoder(tensor: Tensor) -> bool:
    if isinstance(tensor.storage, Undecoded):
        return True
    dtype = tensor.dtype
    has_unknown_type = dtype.kind == "opaque" and dtype not in dtypes.BY_NAME and dtype not in _NO_TYPE
    return has_unknown_type and tensor.storage.fault is not None
