"""A tensor as torch has it: an offset, a shape and strides in a storage."""

from __future__ import annotations

import math

from mltool.arrays import dtypes
from mltool.arrays.boxes import Strides, strides_of
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Checked, Filled, Packed, Raw, Storage
from mltool.arrays.views import Strided
from mltool.errors import ModelError
from mltool.formats.pytorch.storages import StorageReference
from mltool.support.wording import shape_text


def view_of(reference: StorageReference, dtype: DType, where: Strides) -> Storage:
    """Only the run from its first element to its last is ever read, however large the storage."""
    shape, strides, offset = where
    if len(shape) != len(strides) or min(offset, *strides, 0) < 0:
        raise ModelError(f"its offset {offset} and strides {shape_text(strides)} do not suit its shape")
    source = reference.open()
    elements = math.prod(shape)
    if not elements:
        return Raw(source, 0, 0, dtype)
    strides = _effective(shape, strides)
    is_contiguous = strides == _effective(shape, strides_of(shape))
    # How many elements of the storage lie from its first to its last.
    reach = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    start = (reference.offset + offset) * dtype.item_size
    size = dtype.size_of(reach)
    if start + size > source.size:
        raise ModelError(f"it reaches to byte {start + size:,} of a storage of {source.size:,} bytes")

    storage: Storage
    if dtype.bits < 8:
        if offset or not is_contiguous:
            raise ModelError(f"it is a view of packed {dtype} values, which mltool cannot read")
        storage = Packed(Raw(source, start, size, dtypes.UINT8), dtype)
    else:
        storage = Raw(source, start, reach, dtype, reference.storages.is_big_endian)
    if size == source.size:
        # The checksum covers the whole storage, which a small view should not have to read.
        storage = Checked(storage, lambda: reference.storages.checksum_holds(reference.key), size)
    if is_contiguous:
        return storage
    if reach == 1:
        return Filled(storage, 1)
    storage = Strided(storage, Strides(shape, strides), is_whole=True)
    storage.stored_bytes = dtype.size_of(min(elements, reach))
    return storage


def _effective(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...]:
    """The stride of an axis of size 1 means nothing."""
    return tuple(stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True))
