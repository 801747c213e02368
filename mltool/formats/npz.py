"""numpy's .npz: a zip archive of .npy files, stored or compressed."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from typing import BinaryIO

from mltool.arrays.storage import Checked
from mltool.arrays.tensor import Tensor, absent_tensor
from mltool.errors import MltoolError, ModelError
from mltool.formats import npy
from mltool.formats.archives import Archive
from mltool.formats.npy import holds
from mltool.formats.origin import Origin
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.support.wording import listed

__all__ = ["holds", "read", "write"]

_MOST_HEADERS_AHEAD = 1000  # Their pages must fit a remote folder's cache.
_LONGEST_NAME = 10_000


def read(origin: Origin) -> Model:
    archive = origin.sample.archive
    arrays = [member for member in archive.members if member.filename.endswith(".npy")]
    others = [member.filename for member in archive.members if not member.filename.endswith(".npy")]
    if others and not arrays:
        raise ModelError(f"it is a zip archive ({listed(others, 3)}); unpack it first")
    notes = []
    if others:
        notes.append(f"skipped what is no array: {listed(others)}")
    names = map(_name_of, arrays)
    origin.folder.will_look_at(archive.head_of(member) for member in arrays[:_MOST_HEADERS_AHEAD])
    weights = Weights(names, lambda row: _tensor(archive, arrays[row]))
    return Model(origin.path, origin.folder, "npz", [weights], notes=notes)


def _name_of(member: zipfile.ZipInfo) -> str:
    """As it is stored. On Windows, zipfile's `filename` has a slash for each backslash."""
    return member.orig_filename.removesuffix(".npy")


def _tensor(archive: Archive, member: zipfile.ZipInfo) -> Tensor:
    name = _name_of(member)
    try:
        tensor = npy.array_at(archive.open(member), 0, member.file_size, name)
    except ModelError as error:
        return absent_tensor(name, error.cause)
    stored_bytes = member.compress_size
    if member.compress_type == zipfile.ZIP_STORED:
        stored_bytes = tensor.storage.stored_bytes
    tensor.storage = Checked(tensor.storage, lambda: archive.checksum_holds(member), stored_bytes)
    return tensor


def write(file: BinaryIO, tensors: Sequence[Tensor]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for tensor in tensors:
            name = tensor.name
            leaves_the_folder = ".." in name.replace("\\", "/").split("/")
            if not name.isprintable() or len(name) > _LONGEST_NAME or leaves_the_folder:
                raise MltoolError(f"{name} is not safe as a name in a zip archive; save to .safetensors")
            entry = zipfile.ZipInfo()
            entry.filename = f"{name}.npy"  # On Windows the constructor would turn a backslash into a slash.
            with archive.open(entry, "w", force_zip64=True) as member:
                npy.write(member, [tensor])
