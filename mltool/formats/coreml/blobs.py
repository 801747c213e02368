"""weight.bin, in which a record before each tensor says how long it is and where it starts."""

from __future__ import annotations

import struct

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Storage, dense
from mltool.errors import ModelError
from mltool.files.folders import Folder
from mltool.files.sources import Source

_MODEL_PATH = "@model_path/"
_RECORD = struct.Struct("<IIQQ")  # The sentinel, the type, the size in bytes and the offset of the data.
_SENTINEL = 0xDEADBEEF
# A record numbers the types in its own way.
_TYPES = {
    1: dtypes.FLOAT16,
    2: dtypes.FLOAT32,
    3: dtypes.UINT8,
    4: dtypes.INT8,
    8: dtypes.INT4,
    9: dtypes.UINT1,
    10: dtypes.UINT2,
    11: dtypes.UINT4,
    12: dtypes.UINT3,
    13: dtypes.UINT6,
}


class BlobFiles:
    """The weights files that a program names. `home` is the folder of its .mlmodel, with a closing slash."""

    def __init__(self, folder: Folder, home: str) -> None:
        self._folder = folder
        self._home = home
        self._sources: dict[str, Source] = {}
        self.faults: dict[str, str] = {}  # Why a file cannot be opened, by the program's name for it.

    def open(self, name: str) -> None:
        if name in self._sources or name in self.faults:
            return
        try:
            self._sources[name] = self._folder.open(self._home + name.removeprefix(_MODEL_PATH))
        except ModelError as error:
            self.faults[name] = error.cause

    def storage(self, name: str, offset: int, count: int, dtype: DType) -> Storage:
        self.open(name)
        if name in self.faults:
            raise ModelError(self.faults[name])
        source = self._sources[name]
        sentinel, code, size, start = _RECORD.unpack(source.read(offset, _RECORD.size))
        if sentinel != _SENTINEL:
            raise ModelError(f"{source.label} has no record at offset {offset}; is it damaged, or another model's?")
        # Of a type that is not in the table, only the size can be checked.
        is_in_the_table = code in _TYPES or dtype in _TYPES.values()
        if is_in_the_table and _TYPES.get(code) is not dtype:
            found = _TYPES.get(code, f"type {code}")
            raise ModelError(f"it is {dtype}, but {source.label} has {found} there; is that another model's?")
        return dense(source, start, size, count, dtype)
