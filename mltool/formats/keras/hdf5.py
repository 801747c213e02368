"""The groups and datasets of an HDF5 file. h5py finds them; the bytes of a plain dataset are then read directly."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import h5py

from mltool import limits
from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Raw, Storage, string_array
from mltool.arrays.tensor import Tensor, stored_tensor
from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.formats.keras.guarded_stream import GuardedStream
from mltool.support.lazy import Array, np
from mltool.support.wording import byte_size

SIGNATURE = b"\x89HDF\r\n\x1a\n"

# A list that is too long for one attribute is stored in numbered ones.
_TEXT_ATTRIBUTES = re.compile(rb"name|dtype|backend|keras_version|(model|training)_config|(layer|weight)_names\d*")
# h5py turns libhdf5's errors into all of these.
_DAMAGE = (OSError, RuntimeError, ValueError, KeyError, TypeError, OverflowError, MemoryError, SystemError)
# For any other filter, libhdf5 would look for a plug-in and load it.
_FILTERS = (h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_LZF)
_NEVER_FOLLOWED = "Keras writes none, and mltool does not follow it"


@dataclass
class Tree:
    """What a file holds, by paths with no leading slash. The root's path is empty."""

    groups: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # With the attributes that Keras writes.
    datasets: dict[str, Tensor] = field(default_factory=dict)

    def text(self, group: str, attribute: str) -> str | None:
        texts = self.groups.get(group, {}).get(attribute)
        if not texts:
            return None
        return texts[0]

    def texts(self, group: str, attribute: str) -> list[str]:
        """With those of the numbered attributes that continue it."""
        attributes = self.groups.get(group, {})
        found = list(attributes.get(attribute, ()))
        number = 0
        while f"{attribute}{number}" in attributes:
            found += attributes[f"{attribute}{number}"]
            number += 1
        return found


def joined(*steps: str) -> str:
    return "/".join(step for step in steps if step)


def read_tree(source: Source) -> Tree:
    if source.peek(0, len(SIGNATURE)) != SIGNATURE:
        raise ModelError(f"{source.label} does not begin as HDF5 does; is it truncated?")
    tree = Tree()
    with _opened(source) as file:
        _walk(source, file, tree)
    return tree


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    stream = GuardedStream(source)
    try:
        with h5py.File(stream, "r") as file:
            yield file
    except _DAMAGE as error:
        raise ModelError(stream.fault or _cause_of(error, source)) from None
    if stream.fault:
        raise ModelError(stream.fault)


def _cause_of(error: Exception, source: Source) -> str:
    if stated := re.search(r"truncated file.*stored_eof = (\d+)", str(error)):
        return f"its HDF5 header states {int(stated[1]):,} bytes, but there are {source.size:,}; is it truncated?"
    message = str(error).strip("'")  # A KeyError quotes its message.
    return f"its HDF5 structure is damaged or truncated: {message or type(error).__name__}"


def _walk(source: Source, file: Any, tree: Tree) -> None:
    """Each link is looked at before it is opened, since opening one would follow it."""
    pending = [("", h5py.h5g.open(file.id, b"/"))]
    seen: set[int] = set()
    while pending:
        path, group = pending.pop()
        if path.count("/") >= limits.NESTING:
            raise ModelError(f"its groups are nested more than {limits.NESTING} deep")
        tree.groups[path] = _text_attributes(group, source)
        names: list[bytes] = []
        group.links.iterate(names.append)
        children = []
        for name in names:
            child_path = joined(path, name.decode("utf-8", "replace"))
            address = _address_of(group, name, child_path)
            child = h5py.h5o.open(group, name)
            if isinstance(child, h5py.h5d.DatasetID):
                tree.datasets[child_path] = _tensor(source, child_path, child)
            elif isinstance(child, h5py.h5g.GroupID):
                if address in seen:
                    raise ModelError(f"{child_path} is a second link to a group; {_NEVER_FOLLOWED}")
                seen.add(address)
                children.append((child_path, child))
        pending += reversed(children)


def _address_of(group: Any, name: bytes, path: str) -> int:
    if b"/" in name or name in (b"", b"."):
        raise ModelError(f"its HDF5 structure is damaged: {path} is no name for a member of a group")
    link = group.links.get_info(name)
    if link.type == h5py.h5l.TYPE_SOFT:
        raise ModelError(f"{path} is a soft link; {_NEVER_FOLLOWED}")
    if link.type != h5py.h5l.TYPE_HARD:
        raise ModelError(f"{path} is a link to another file; {_NEVER_FOLLOWED}")
    return int(link.u)


def _text_attributes(holder: Any, source: Source) -> dict[str, list[str]]:
    names: list[bytes] = []
    h5py.h5a.iterate(holder, names.append)
    found: dict[str, list[str]] = {}
    for name in filter(_TEXT_ATTRIBUTES.fullmatch, names):
        attribute = h5py.h5a.open(holder, name)
        stored_type = attribute.get_type()
        # An empty list is stored as floats.
        if stored_type.get_class() != h5py.h5t.STRING or attribute.shape is None:
            found[name.decode()] = []
            continue
        if math.prod(attribute.shape) * stored_type.get_size() > source.size:
            raise ModelError(f"its HDF5 structure is damaged: the attribute {name.decode()} is larger than the file")
        values = np.zeros(attribute.shape, attribute.dtype)
        attribute.read(values, mtype=h5py.h5t.py_create(attribute.dtype))
        found[name.decode()] = [_decoded(item) for item in values.reshape(-1).tolist()]
    return found


def _decoded(item: object) -> str:
    if isinstance(item, bytes):
        return item.decode("utf-8", "replace")
    return str(item)


def _tensor(source: Source, path: str, dataset: Any) -> Tensor:
    properties = dataset.get_create_plist()
    layout = properties.get_layout()
    # Before its shape is asked for, which makes a virtual dataset open the files that it names.
    if layout == h5py.h5d.VIRTUAL:
        raise ModelError(f"{path} is a virtual dataset, which may lead to other files; {_NEVER_FOLLOWED}")
    if properties.get_external_count():
        raise ModelError(f"{path} keeps its data in another file; {_NEVER_FOLLOWED}")
    dtype, is_big_endian = _dtype_of(dataset, source)
    shape = dataset.shape
    if shape is None:  # HDF5's null dataspace, which has no elements.
        shape = (0,)

    def locate(count: int) -> Storage:
        if count == 0 and dtype is not dtypes.STRING:
            return Raw(source, 0, 0, dtype)
        size = dataset.get_storage_size()
        if not size and count:
            raise ModelError("its values were never written")
        if layout != h5py.h5d.CONTIGUOUS or dtype is dtypes.STRING:
            _require_decodable(properties, shape, dataset.get_type().get_size())
            return _Decoded(source, path, shape, dtype, size)
        if size != count * dtype.item_size:
            raise ModelError(f"{count} {dtype} elements need {count * dtype.item_size} bytes, but {size} are stored")
        return Raw(source, dataset.get_offset() or -1, count, dtype, is_big_endian)

    return stored_tensor(path, dtype, shape, locate)


def _dtype_of(dataset: Any, source: Source) -> tuple[DType, bool]:
    """With whether it is big-endian."""
    stored_type = dataset.get_type()
    kind = stored_type.get_class()
    if kind == h5py.h5t.STRING:
        return dtypes.STRING, False
    if kind == h5py.h5t.OPAQUE:
        # numpy has no bfloat16, so Keras stores bytes and names their type.
        named = dtypes.BY_NAME.get("".join(_text_attributes(dataset, source).get("dtype", ())))
        if named and named.bits == 8 * stored_type.get_size():
            return named, False
    elif kind in (h5py.h5t.INTEGER, h5py.h5t.FLOAT, h5py.h5t.ENUM, h5py.h5t.COMPOUND):
        native = dataset.dtype
        # h5py also gives a numpy type for odd layouts of bits, which it would convert.
        if native.name in dtypes.BY_NAME and stored_type == h5py.h5t.py_create(native, logical=True):
            return dtypes.BY_NAME[native.name], native.byteorder == ">"
    return dtypes.unknown(f"HDF5 class {kind}"), False


def _require_decodable(properties: Any, shape: Shape, item_size: int) -> None:
    for index in range(properties.get_nfilters()):
        if (code := properties.get_filter(index)[0]) not in _FILTERS:
            raise ModelError(f"it is compressed with the HDF5 filter {code}; mltool reads gzip and lzf")
    chunk = ()
    if properties.get_layout() == h5py.h5d.CHUNKED:
        chunk = properties.get_chunk()
    if chunk and len(chunk) != len(shape):
        raise ModelError(f"its chunks have {len(chunk)} dimensions, but it has {len(shape)}")
    largest = max(math.prod(chunk), math.prod(shape[1:])) * item_size
    if largest > limits.STRUCTURE_BYTES:
        raise ModelError(f"a chunk or a row of it unpacks to {byte_size(largest)}, which is past the limit")


class _Decoded(Storage):
    """Chunks, strings and the like, which h5py reads by whole rows."""

    def __init__(self, source: Source, path: str, shape: Shape, dtype: DType, stored_bytes: int) -> None:
        self._source, self._path, self._shape, self._dtype = source, path, shape, dtype
        self.stored_bytes = min(stored_bytes, source.size)

    def read(self, start: int, stop: int) -> Array:
        if start == stop:
            return np.empty(0, self._dtype.numpy)
        row_size = math.prod(self._shape[1:])
        rows: slice | tuple[()] = ()  # The only index that a scalar takes.
        if self._shape:
            rows = slice(start // row_size, -(-stop // row_size))
        with _opened(self._source) as file:
            whole_rows = np.asarray(file[self._path][rows]).reshape(-1)
        values: Array = whole_rows[start % row_size :][: stop - start]
        if self._dtype is dtypes.STRING:
            return string_array(values.tolist())
        if values.dtype.kind == "V":
            return values.view(self._dtype.numpy)
        return values.astype(self._dtype.numpy, copy=False)
