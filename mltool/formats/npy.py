"""numpy's .npy: a header that is a Python literal, and then the values."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Sequence
from typing import IO, Any

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import CHUNK_BYTES, Filled, InMemory, Mapped, Raw, Storage, string_array
from mltool.arrays.tensor import Tensor, stored_tensor
from mltool.arrays.views import column_major
from mltool.errors import MltoolError, ModelError
from mltool.files.sources import Source
from mltool.formats.origin import Origin
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.support.lazy import Array, np
from mltool.support.literal_warnings import literal_warnings_ignored

MAGIC = b"\x93NUMPY"

_LENGTH_OFFSET = 8  # The header's length follows the magic and two bytes of version.
# By the major version: how many bytes hold that length, and how the header is encoded.
_VERSIONS = {1: (2, "latin-1"), 2: (4, "latin-1"), 3: (4, "utf-8")}
_LONGEST_HEADER = 1 << 16
_DESCRIPTION = re.compile(r"([<>|=]?)([A-Za-z])(\d{0,9})")  # The byte order, the kind and the size, as in <f4.
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}


def read(origin: Origin) -> Model:
    name = os.path.splitext(origin.name)[0] or "#0"
    tensor = array_at(origin.source, 0, origin.source.size, name)
    return Model(origin.path, origin.folder, "npy", [Weights.of([tensor])])


def array_at(source: Source, start: int, stop: int, name: str) -> Tensor:
    header, offset = _header(source, start)
    description, shape = header["descr"], header["shape"]
    parts = _DESCRIPTION.fullmatch(description) if isinstance(description, str) else None
    if parts is None:
        return _unsupported(name, shape, description, "structured")
    order, letter, digits = parts.groups()
    size = int(digits or 0)
    dtype = _dtype(letter, size)
    if dtype is None:
        return _unsupported(name, shape, description, description)

    def locate(count: int) -> Storage:
        if dtype is dtypes.STRING:
            storage = _strings(source, offset, count, size, _encoding(letter, order))
        else:
            storage = Raw(source, offset, count, dtype, big_endian=order == ">")
        if offset + storage.stored_bytes > stop:
            raise ModelError(f"needs {storage.stored_bytes} bytes, but {stop - offset} are stored; is it truncated?")
        if header["fortran_order"] and len(shape) > 1:
            return column_major(storage, shape)
        return storage

    return stored_tensor(name, dtype, shape, locate)


def _header(source: Source, start: int) -> tuple[dict[str, Any], int]:
    """The header, and where the values start."""
    opening = source.read(start, _LENGTH_OFFSET + 2)
    if not opening.startswith(MAGIC) or opening[len(MAGIC)] not in _VERSIONS:
        raise ModelError("it is not in a version of the .npy format that mltool knows")
    width, encoding = _VERSIONS[opening[len(MAGIC)]]
    length = int.from_bytes(source.read(start + _LENGTH_OFFSET, width), "little")
    if length > _LONGEST_HEADER:
        raise ModelError(f"its .npy header claims {length} bytes, far more than a plain array's")
    text_start = start + _LENGTH_OFFSET + width
    text = source.read(text_start, length).decode(encoding, "replace")
    try:
        with literal_warnings_ignored():
            header = ast.literal_eval(re.sub(r"(?<=\d)L\b", "", text.strip()))  # Python 2 wrote sizes as 3L.
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        header = None
    match header:
        case {"descr": _, "fortran_order": bool(), "shape": tuple(shape)} if all(type(size) is int for size in shape):
            return header, text_start + length
    raise ModelError("its .npy header is corrupt")


def _dtype(letter: str, size: int) -> DType | None:
    if letter in ("S", "U"):
        return dtypes.STRING
    if (letter, size) == ("b", 1):
        return dtypes.BOOL
    return dtypes.BY_NAME.get(f"{_KINDS.get(letter)}{8 * size}")


def _encoding(letter: str, order: str) -> str | None:
    """Of an array of strings. None if they are plain bytes."""
    if letter == "S":
        return None
    return "utf-32-be" if order == ">" else "utf-32-le"


def _unsupported(name: str, shape: tuple[int, ...], description: object, type_name: str) -> Tensor:
    """It is listed with its shape, and says why when it is read."""
    tensor = stored_tensor(name, dtypes.VARIANT, shape, lambda _: _refuse(description))
    tensor.dtype = dtypes.unknown(type_name)
    return tensor


def _refuse(description: object) -> Storage:
    if description in ("|O", "O", "|O8", "|O4"):
        raise ModelError("it holds Python objects as a pickle, which mltool never loads; save plain arrays instead")
    if description in ("<V1", "<V2", "|V1", "|V2", "<f1"):
        raise ModelError(f"numpy lost its type ({description}), as it does for bfloat16; save it as safetensors")
    raise ModelError(f"its element type {str(description)[:80]} is neither a plain number nor a string")


def _strings(source: Source, offset: int, count: int, characters: int, encoding: str | None) -> Storage:
    """Strings of one width, padded with NULs."""
    width = characters
    if encoding:
        width *= 4  # UTF-32
    if not width:
        return Filled(InMemory(string_array([b""])), 1)

    def split(data: Array) -> Array:
        items = [row.tobytes() for row in data.reshape(-1, width)]
        try:
            if encoding:
                items = [item.decode(encoding, "surrogatepass").encode("utf-8", "surrogatepass") for item in items]
        except UnicodeDecodeError:
            raise ModelError("its strings are not valid UTF-32") from None
        return string_array([item.rstrip(b"\0") for item in items])

    return Mapped(Raw(source, offset, count * width, dtypes.UINT8), split, width)


def holds(dtype: DType) -> bool:
    is_narrow = dtype.from_ml_dtypes or 0 < dtype.bits < 8
    return not is_narrow and dtype.kind not in ("opaque", "block")


def write(file: IO[bytes], tensors: Sequence[Tensor]) -> None:
    if len(tensors) != 1:
        raise MltoolError(f"an .npy file holds one tensor, but {len(tensors)} are selected; save to .npz")
    (tensor,) = tensors
    dtype = _written_dtype(tensor)
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": tensor.shape})
    step = max(1, CHUNK_BYTES // dtype.itemsize)  # Short strings are padded to the widest.
    for chunk in tensor.chunks():
        for start in range(0, len(chunk), step):
            file.write(chunk[start : start + step].astype(dtype, copy=False).tobytes())


def _written_dtype(tensor: Tensor) -> np.dtype[Any]:
    if tensor.dtype is dtypes.STRING:
        return np.dtype(f"S{_widest_string(tensor)}")
    return tensor.dtype.numpy


def _widest_string(tensor: Tensor) -> int:
    widest = 1
    for chunk in tensor.chunks():
        if any(item.endswith(b"\0") for item in chunk):
            raise tensor.error("a string in it ends in a NUL byte, which numpy's format would drop")
        widest = max(widest, max(map(len, chunk), default=0))
    return widest
