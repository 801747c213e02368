"""Finding a program's parameter data, and giving each record its name."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Mapping

from mltool.errors import ModelError
from mltool.formats.entry_points import looks_like_paddle_parameters
from mltool.formats.origin import Origin
from mltool.formats.protobuf.document import parse_bytes
from mltool.model import dtypes
from mltool.model.dtypes import DType
from mltool.model.graph import ValueType
from mltool.model.model import Model
from mltool.model.sources import Source
from mltool.model.storage import Raw, Unreadable
from mltool.model.tensor import Tensor, shape_fault
from mltool.wording import shape_text

# By code: the dtype, and Paddle's name for it.
TYPES = {
    0: (dtypes.BOOL, "BOOL"),
    1: (dtypes.INT16, "INT16"),
    2: (dtypes.INT32, "INT32"),
    3: (dtypes.INT64, "INT64"),
    4: (dtypes.FLOAT16, "FP16"),
    5: (dtypes.FLOAT32, "FP32"),
    6: (dtypes.FLOAT64, "FP64"),
    20: (dtypes.UINT8, "UINT8"),
    21: (dtypes.INT8, "INT8"),
    22: (dtypes.BFLOAT16, "BF16"),
    23: (dtypes.COMPLEX64, "COMPLEX64"),
    24: (dtypes.COMPLEX128, "COMPLEX128"),
    32: (dtypes.FLOAT8_E4M3FN, "FP8_E4M3FN"),
    33: (dtypes.FLOAT8_E5M2, "FP8_E5M2"),
    36: (dtypes.UINT16, "UINT16"),
    37: (dtypes.UINT32, "UINT32"),
    38: (dtypes.UINT64, "UINT64"),
}
_LONGEST_DESCRIPTION = 1024
_MOST_LEVELS = 64


def dtype_of(code: int) -> DType:
    return TYPES[code][0] if code in TYPES else dtypes.unknown(code)


class Parameters:
    """The stored variables of a program. If there is no data at all, none of them is listed."""

    def __init__(self, model: Model, origin: Origin, declared: Mapping[str, ValueType]) -> None:
        self._model, self._folder, self._declared = model, origin.folder, declared
        self._tensors: dict[str, Tensor] = {}
        self._fault = "the program's parameter data is not beside it"
        self.found = False
        if declared and origin.folder:
            self._locate(origin.folder, origin.file_name)
        if declared and not self.found:
            model.lose_weights(self._fault)

    def tensor(self, name: str) -> Tensor:
        return self._tensors.get(name) or self._unreadable(name, self._fault)

    def _unreadable(self, name: str, fault: str) -> Tensor:
        dtype, shape = self._declared[name]
        sizes = tuple(-1 if size is None else size for size in shape or ())
        return Tensor(name, dtype or dtypes.unknown("none"), sizes, Unreadable(fault))

    def _locate(self, folder: str, program: str) -> None:
        stem, ending = os.path.splitext(program)
        combined = [f"{stem}.pdiparams"] if os.path.lexists(os.path.join(folder, f"{stem}.pdiparams")) else []
        if not combined and any(os.path.isfile(os.path.join(folder, name)) for name in self._declared):
            self._tensors = {name: self._read_separate(name) for name in self._declared}
            self.found = True
            return
        if not combined and (stem == "__model__" or not ending):  # The writer chose the other file's name.
            names = sorted(os.listdir(folder))
            combined = [name for name in names if looks_like_paddle_parameters(os.path.join(folder, name))]
            combined = [name for name in combined if name == "__params__"] or combined
        if len(combined) == 1:
            self.found = True
            self._read_combined(combined[0])

    def _read_separate(self, name: str) -> Tensor:
        try:
            return _record(self._model.files.open_inside(self._folder, name), 0, name)[0]
        except ModelError as error:
            return self._unreadable(name, error.cause)

    def _read_combined(self, file_name: str) -> None:
        """The records are in the order of their names, so a file that does not fit the program names none rightly."""
        try:
            source, offset = self._model.files.open_inside(self._folder, file_name), 0
            for name in sorted(self._declared):
                if offset == source.size:
                    self._tensors = {}
                    raise ModelError(f"{file_name} has too few tensors; is it truncated, or another program's?")
                tensor, offset = _record(source, offset, name)
                self._tensors[name] = tensor
            misfit = next((tensor for tensor in self._tensors.values() if not self._fits(tensor)), None)
            if offset < source.size:
                self._tensors = {}
                raise ModelError(f"{file_name} has more tensors than the program; is it another program's?")
            if misfit:
                self._tensors = {}
                declared = shape_text(self._declared[misfit.name].shape)
                raise ModelError(
                    f"{file_name} has {shape_text(misfit.shape)} where the program declares {misfit.name} as "
                    f"{declared}; is it another program's?"
                )
        except ModelError as error:
            self._fault = error.cause

    def _fits(self, tensor: Tensor) -> bool:
        shape = self._declared[tensor.name].shape
        sizes = [size for size in shape or () if size is not None]
        # Quantizers declare one number for scales that they store by channel.
        return len(sizes) != len(shape or ()) or math.prod(sizes) in (0, 1, tensor.elements)


def _record(source: Source, offset: int, name: str) -> tuple[Tensor, int]:
    """The tensor at `offset`, and where the next begins."""
    version, levels = struct.unpack("<IQ", source.read(offset, 12))
    if version or levels > _MOST_LEVELS:
        raise ModelError(f"{source.label} has no dense tensor at byte {offset}")
    offset += 12
    for _ in range(levels):
        offset += 8 + int.from_bytes(source.read(offset, 8), "little")
    version, length = struct.unpack("<II", source.read(offset, 8))
    if version or length > _LONGEST_DESCRIPTION:
        raise ModelError(f"{source.label} has no dense tensor at byte {offset}")
    description = parse_bytes(source.read(offset + 8, length), "paddle.TensorType")
    dtype, shape = dtype_of(description.data_type), tuple(description.dims)
    if fault := shape_fault(shape) or (not dtype.bits and f"its element type is {dtype}"):
        raise ModelError(f"{source.label} has a tensor that cannot be read: {fault}")
    storage = Raw(source, offset + 8 + length, math.prod(shape), dtype)
    return Tensor(name, dtype, shape, storage), offset + 8 + length + storage.stored_bytes
