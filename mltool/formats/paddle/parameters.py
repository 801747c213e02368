"""Finding a program's parameter data, and giving each record its name."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Mapping

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Raw, Unreadable
from mltool.arrays.tensor import Tensor, shape_fault
from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.formats.origin import Origin
from mltool.formats.protobuf.document import parse_bytes
from mltool.formats.signs import PADDLE_PARAMETERS
from mltool.model.declarations import Declaration
from mltool.support.wording import shape_text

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
_MOST_LEVELS = 64  # Of a tensor's LoD, the nested offsets of the sequences in it.


def dtype_of(code: int) -> DType:
    if code in TYPES:
        return TYPES[code][0]
    return dtypes.unknown(code)


class Parameters:
    """The stored variables of a program. If there is no data at all, none of them is listed."""

    def __init__(self, origin: Origin, declared: Mapping[str, Declaration]) -> None:
        self._folder = origin.folder
        self._declared = declared
        self._tensors: dict[str, Tensor] = {}
        self.fault = "the program's parameter data is not beside it"
        self.found = False
        if declared:
            self._locate(origin.name)

    def tensor(self, name: str) -> Tensor:
        return self._tensors.get(name) or self._unreadable(name, self.fault)

    def _unreadable(self, name: str, fault: str) -> Tensor:
        declared = self._declared[name]
        sizes = tuple(size if isinstance(size, int) else -1 for size in declared.shape or ())
        return Tensor(name, declared.dtype or dtypes.unknown("none"), sizes, Unreadable(fault))

    def _locate(self, program: str) -> None:
        """The data is one file for all variables, or a file for each under its name."""
        stem, ending = os.path.splitext(program)
        if self._folder.exists(f"{stem}.pdiparams"):
            self._read_combined(f"{stem}.pdiparams")
        elif any(map(self._folder.exists, self._declared)):
            self._tensors = {name: self._read_separate(name) for name in self._declared}
            self.found = True
        elif stem == "__model__" or not ending:  # The writer chose the other file's name.
            candidates = list(filter(self._holds_parameters, self._folder.names()))
            if "__params__" in candidates:
                self._read_combined("__params__")
            elif len(candidates) == 1:
                self._read_combined(candidates[0])

    def _holds_parameters(self, name: str) -> bool:
        try:
            return bool(PADDLE_PARAMETERS.match(self._folder.glance(name).peek(0, 64)))
        except ModelError:
            return False

    def _read_separate(self, name: str) -> Tensor:
        try:
            return _record(self._folder.open(name), 0, name)[0]
        except ModelError as error:
            return self._unreadable(name, error.cause)

    def _read_combined(self, file_name: str) -> None:
        """The records are in the order of their names, so a file that does not fit the program names none rightly."""
        self.found = True
        try:
            source = self._folder.open(file_name)
            offset = 0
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
            self.fault = error.cause

    def _fits(self, tensor: Tensor) -> bool:
        shape = self._declared[tensor.name].shape or ()
        sizes = [size for size in shape if isinstance(size, int)]
        # Quantizers declare one number for scales that they store by channel.
        return len(sizes) != len(shape) or math.prod(sizes) in (0, 1, tensor.elements)


def _record(source: Source, offset: int, name: str) -> tuple[Tensor, int]:
    """The tensor at `offset`, and where the next begins.

    A record is a version, the levels of its LoD, another version, a TensorType message, and the values.
    """
    version, levels = struct.unpack("<IQ", source.read(offset, 12))
    if version or levels > _MOST_LEVELS:
        raise ModelError(f"{source.label} has no dense tensor at byte {offset}")
    offset += 12
    for _ in range(levels):
        offset += 8 + int.from_bytes(source.read(offset, 8), "little")
    version, length = struct.unpack("<II", source.read(offset, 8))
    if version or length > _LONGEST_DESCRIPTION:
        raise ModelError(f"{source.label} has no dense tensor at byte {offset}")
    offset += 8
    description = parse_bytes(source.read(offset, length), "paddle.TensorType")
    offset += length
    dtype, shape = dtype_of(description.data_type), tuple(description.dims)
    fault = shape_fault(shape)
    if not fault and not dtype.bits:
        fault = f"its element type is {dtype}"
    if fault:
        raise ModelError(f"{source.label} has a tensor that cannot be read: {fault}")
    storage = Raw(source, offset, math.prod(shape), dtype)
    return Tensor(name, dtype, shape, storage), offset + storage.stored_bytes
