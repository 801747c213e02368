"""The calls with which numpy would rebuild an array or a number. An array's bytes stay in the pickle."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape, Strides
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Raw, Storage
from mltool.arrays.tensor import Tensor, stored_tensor
from mltool.arrays.views import Strided
from mltool.errors import ModelError
from mltool.formats.pytorch.byte_strings import source_of
from mltool.formats.pytorch.inert import Call, Name, integers

_RECONSTRUCT = "numpy._core.multiarray._reconstruct"
_FROM_BUFFER = "numpy._core.numeric._frombuffer"  # At protocol 5.
_SCALAR = "numpy._core.multiarray.scalar"
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}


class PickledArray(NamedTuple):
    """What numpy says of an array, or of a number, which has no shape."""

    code: str  # Such as f4, U12, O8 or bfloat16.
    is_big_endian: bool
    shape: Shape | None
    axes: Shape  # Its axes in the order in which they are stored, the slowest first.
    data: Any

    @property
    def dtype(self) -> DType | None:
        """None unless it holds numbers."""
        if self.code == "b1":
            return dtypes.BOOL
        name = self.code
        if parts := re.fullmatch(r"([iufc])(\d\d?)", self.code):
            name = f"{_KINDS[parts[1]]}{8 * int(parts[2])}"
        dtype = dtypes.BY_NAME.get(name)
        if dtype is None or not dtype.bits:
            return None
        return dtype


def pickled_array(call: Call) -> PickledArray | None:
    if call.name not in (_RECONSTRUCT, _FROM_BUFFER, _SCALAR):
        return None
    match call.name, call.arguments, call.state:
        case (name, _, (_, sizes, dtype, is_fortran, data)) if name == _RECONSTRUCT:
            return _described(dtype, sizes, data, is_fortran=bool(is_fortran))
        case (name, (data, dtype, sizes, "C" | "F" as order, *_), _) if name == _FROM_BUFFER:
            return _described(dtype, sizes, data, is_fortran=order == "F")
        case (name, (data, dtype, sizes, "K", axes), _) if name == _FROM_BUFFER:
            return _permuted(_described(dtype, sizes, data), integers(axes))
        case (name, (dtype, data), _) if name == _SCALAR:
            if array := _described(dtype, (), data):
                return array._replace(shape=None)
    return None


def _described(dtype: Any, sizes: Any, data: Any, *, is_fortran: bool = False) -> PickledArray | None:
    shape = integers(sizes)
    match dtype:
        case Call(name="numpy.dtype", arguments=(str(code) | Name(text=code), *_), state=(_, byte_order, *_)):
            if shape is not None:
                axes = tuple(range(len(shape)))
                if is_fortran:
                    axes = axes[::-1]
                return PickledArray(code.removeprefix("ml_dtypes."), byte_order == ">", shape, axes, data)
    return None


def _permuted(stored: PickledArray | None, order: Shape | None) -> PickledArray | None:
    """numpy would reshape the bytes, and then transpose them by `order`."""
    if stored is None or stored.shape is None or order is None or tuple(sorted(order)) != stored.axes:
        return None
    shape = tuple(stored.shape[axis] for axis in order)
    return stored._replace(shape=shape, axes=tuple(map(order.index, stored.axes)))


def array_tensor(array: PickledArray, dtype: DType) -> Tensor:
    shape = array.shape or ()

    def locate(count: int) -> Storage:
        size = count * dtype.item_size
        source = source_of(array.data, size)
        if source is None or source.size != size:
            stored_size = source.size if source else 0
            raise ModelError(f"{count} {dtype} elements need {size} bytes, but {stored_size} are stored")
        storage = Raw(source, 0, count, dtype, array.is_big_endian)
        if list(array.axes) == sorted(array.axes):
            return storage
        stored = Strides.row_major(tuple(shape[axis] for axis in array.axes))
        order = [array.axes.index(axis) for axis in range(len(shape))]
        return Strided(storage, stored.transposed(order), is_whole=True)

    return stored_tensor("", dtype, shape, locate)


def scalar_value(array: PickledArray, dtype: DType) -> bool | int | float | str:
    value: bool | int | float | complex = array_tensor(array, dtype).storage.read(0, 1).astype(dtype.widened).item()
    if isinstance(value, complex):
        return str(value)
    return value


def strings_of(array: PickledArray) -> list[str] | None:
    """The items of an array of text, in stored order. None for any other."""
    parts = re.fullmatch(r"([US])([1-9]\d{0,8})", array.code)
    if parts is None:
        return None
    source = source_of(array.data)
    if source is None:
        return None
    encoding = "utf-8"
    width = int(parts[2])
    if parts[1] == "U":
        encoding = "utf-32-be" if array.is_big_endian else "utf-32-le"
        width *= 4
    if source.size != width * math.prod(array.shape or ()):
        return None
    data = source.read(0, source.size)
    items = (data[start : start + width] for start in range(0, len(data), width))
    return [item.decode(encoding, "replace").rstrip("\0") for item in items]
