"""numpy's .npz: a zip archive of .npy files, stored or compressed."""

from __future__ import annotations

import io
import struct
import threading
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Sequence
from typing import IO, Any, BinaryIO

from mltool import limits
from mltool.arrays.storage import Checked
from mltool.arrays.tensor import Tensor, absent_tensor
from mltool.errors import MltoolError, ModelError
from mltool.files.sources import Source
from mltool.formats import impostors, npy
from mltool.formats.npy import holds
from mltool.formats.origin import Origin
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.wording import byte_size, listed

__all__ = ["holds", "read", "write"]

_BLOCK = 1 << 18
_CACHED_BLOCKS = 64
_OPEN_MEMBERS = 4
# Everything that zipfile and its decompressors raise on a damaged archive.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, RuntimeError)


def read(origin: Origin) -> Model:
    try:
        archive = zipfile.ZipFile(_Stream(origin.source))
    except _DAMAGE:
        raise ModelError(
            "it begins as a zip archive, but its table of contents is unreadable; is it truncated?"
        ) from None
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    arrays = [member for member in members if member.filename.endswith(".npy")]
    others = [member.filename for member in members if not member.filename.endswith(".npy")]
    if others and not arrays:
        raise ModelError(_describe(others))
    notes = [f"skipped what is no array: {listed(others)}"] if others else []
    inflater = _Inflater(archive)
    names = (member.filename.removesuffix(".npy") for member in arrays)
    weights = Weights(names, lambda row: _tensor(origin.source, inflater, arrays[row]))
    return Model(origin.path, origin.folder, "npz", [weights], notes=notes)


def _describe(names: list[str]) -> str:
    if any(name.endswith("data.pkl") for name in names):
        return impostors.PYTORCH
    if "model.weights.h5" in names or {"config.json", "metadata.json"} <= set(names):
        return impostors.KERAS
    return f"it is a zip archive ({listed(names, 3)}); unpack it first"


def _tensor(source: Source, inflater: _Inflater, member: zipfile.ZipInfo) -> Tensor:
    name = member.filename.removesuffix(".npy")
    try:
        if member.flag_bits & 1:
            raise ModelError("it is encrypted")
        if member.compress_type == zipfile.ZIP_STORED:
            # The member's own header may be longer than the table of contents says.
            start = member.header_offset + 30 + sum(struct.unpack("<HH", source.read(member.header_offset + 26, 4)))
        elif member.compress_type != zipfile.ZIP_DEFLATED:
            raise ModelError("it is compressed in a way that numpy does not write; unpack the archive")
        elif member.file_size > min(limits.INFLATED_BYTES, 1100 * source.size):  # Deflate cannot pack tighter.
            raise ModelError(f"it claims to unpack to {byte_size(member.file_size)}, which is past the limit")
        else:
            source, start = _Member(inflater, member), 0
        tensor = npy.array_at(source, start, start + member.file_size, name)
    except ModelError as error:
        return absent_tensor(name, error.cause)

    def checksum_holds() -> bool:
        if isinstance(source, _Member):
            return True  # zipfile tests it as it inflates the last block.
        crc = 0
        for block in source.blocks(start, member.file_size):
            crc = zlib.crc32(block, crc)
        return crc == member.CRC

    spent = member.compress_size if isinstance(source, _Member) else tensor.storage.stored_bytes
    tensor.storage = Checked(tensor.storage, checksum_holds, spent)
    return tensor


class _Stream(io.RawIOBase):
    """A source as the file object that zipfile wants."""

    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._source.size)[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def read(self, size: int = -1) -> Any:
        data = self._source.peek(self._position, self._source.size if size < 0 else size)
        self._position += len(data)
        return data


class _Inflater:
    """Keeps the latest blocks of an archive's members, since threads ask for neighbouring ones out of order."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._lock = threading.Lock()
        self._streams: OrderedDict[zipfile.ZipInfo, IO[bytes]] = OrderedDict()
        self._blocks: OrderedDict[tuple[zipfile.ZipInfo, int], bytes] = OrderedDict()

    def block(self, member: zipfile.ZipInfo, index: int) -> bytes:
        with self._lock:
            if (member, index) not in self._blocks:
                try:
                    self._inflate_to(member, index)
                except _DAMAGE as error:
                    raise ModelError(f"its compressed data is damaged or fails its checksum: {error}") from None
            return self._blocks[member, index]

    def _inflate_to(self, member: zipfile.ZipInfo, index: int) -> None:
        stream = self._streams.pop(member, None)
        if stream is None or stream.tell() > index * _BLOCK:
            stream = self._archive.open(member)
        for number in range(stream.tell() // _BLOCK, index + 1):
            block = stream.read(_BLOCK)
            if len(block) != min(_BLOCK, member.file_size - number * _BLOCK):
                raise EOFError("it ends early")
            self._blocks.pop((member, number), None)
            self._blocks[member, number] = block
            if len(self._blocks) > _CACHED_BLOCKS:
                self._blocks.popitem(last=False)
        self._streams[member] = stream
        if len(self._streams) > _OPEN_MEMBERS:
            self._streams.popitem(last=False)


class _Member(Source):
    label = "its member of the archive"

    def __init__(self, inflater: _Inflater, member: zipfile.ZipInfo) -> None:
        self._inflater, self._member = inflater, member
        self.size = member.file_size

    def _read(self, offset: int, size: int) -> bytes:
        indices = range(offset // _BLOCK, (offset + size - 1) // _BLOCK + 1) if size else ()
        data = b"".join(self._inflater.block(self._member, index) for index in indices)
        return data[offset % _BLOCK : offset % _BLOCK + size]


def write(file: BinaryIO, tensors: Sequence[Tensor]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for tensor in tensors:
            name = tensor.name
            if not name.isprintable() or len(name) > 10_000 or ".." in name.replace("\\", "/").split("/"):
                raise MltoolError(f"{name} is not safe as a name in a zip archive; save to .safetensors")
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write(member, [tensor])
