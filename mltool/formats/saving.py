"""Writing tensors to a file, all or nothing."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO

from mltool.arrays import dtypes
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Mapped
from mltool.arrays.tensor import Tensor
from mltool.arrays.widening import widened
from mltool.errors import MltoolError, OptionError
from mltool.files.file_names import is_file_name
from mltool.formats import npy, npz, safetensors
from mltool.model.model import Model
from mltool.support.wording import listed

_WRITERS = {".npy": npy, ".npz": npz, ".safetensors": safetensors}


def save(path: str, tensors: Sequence[Tensor], source: Model | None = None) -> list[str]:
    """Write the format that the path's ending names. Returns warnings."""
    ending = os.path.splitext(path)[1].lower()
    if ending not in _WRITERS:
        raise OptionError(f"{path}: the file to save must end in .npy, .npz or .safetensors")
    if not is_file_name(os.path.basename(path)):
        raise OptionError(f"{path}: Windows allows no file of this name; save to another")
    if source and source.folder.has_opened(path):
        raise OptionError(f"{path}: it is an input, and is never overwritten; save to another file")
    writer = _WRITERS[ending]
    fitted = [
        _fitted(tensor, name, writer.holds, ending) for tensor, name in zip(tensors, _names(tensors), strict=True)
    ]
    try:
        with _replacing(path) as file:
            if sum(tensor.dense_bytes for tensor in fitted) > shutil.disk_usage(os.path.dirname(file.name)).free:
                raise MltoolError(f"{path}: the disk has no room for the values; take a slice")
            writer.write(file, fitted)
    except OSError as error:
        raise MltoolError(f"{path}: cannot save: {error.strerror}") from None
    return _warnings(tensors, fitted, ending)


def _warnings(tensors: Sequence[Tensor], fitted: Sequence[Tensor], ending: str) -> list[str]:
    warnings = []
    changed = [f"{old.name} ({new.dtype})" for old, new in zip(tensors, fitted, strict=True) if old.dtype != new.dtype]
    if changed:
        warnings.append(f"{ending} lacks the dtype of {listed(changed, 3)}; the same values are saved in the wider one")
    if len({tensor.name for tensor in tensors}) < len(tensors):
        warnings.append("some names repeat, so all but the first of each are saved with #2, #3 and so on")
    return warnings


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """A draft that takes the place of `path` once it is whole."""
    # Beside the target, so that the rename is atomic. Not by tempfile, whose files only their owner may read.
    draft = os.path.join(os.path.dirname(path) or os.curdir, f".mltool-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


def _names(tensors: Sequence[Tensor]) -> list[str]:
    """A distinct name for each."""
    taken = {tensor.name for tensor in tensors}
    uses = Counter[str]()
    names = []
    for tensor in tensors:
        uses[tensor.name] += 1
        name = tensor.name
        while uses[tensor.name] > 1 and name in taken:
            name = f"{name}#{uses[tensor.name]}"
        taken.add(name)
        names.append(name)
    return names


def _fitted(tensor: Tensor, name: str, holds: Callable[[DType], bool], ending: str) -> Tensor:
    """The tensor under its new name, in a dtype that the format holds."""
    tensor.require_readable()
    if holds(tensor.dtype):
        result = tensor.derived(tensor.dtype, tensor.shape, tensor.storage)
    elif tensor.dtype.is_real:
        wide = dtypes.BY_NAME[tensor.dtype.widened.name]
        result = tensor.derived(wide, tensor.shape, Mapped(tensor.storage, partial(widened, dtype=tensor.dtype)))
    else:
        cure = "leave it out by naming the others"
        if npy.holds(tensor.dtype):
            cure = f"save to .npz or {cure}"
        raise tensor.error(f"{ending} cannot hold {tensor.dtype} values; {cure}")
    result.name = name
    return result
