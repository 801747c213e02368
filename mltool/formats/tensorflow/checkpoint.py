"""Checkpoints: PREFIX.index names the tensors, and PREFIX.data-* hold their values."""

from __future__ import annotations

import itertools
import math
import posixpath
import re
from dataclasses import dataclass

from mltool.arrays import dtypes
from mltool.arrays.boxes import Box, Shape, shape_of
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Checked, Deferred, Raw, Storage, dense
from mltool.arrays.tensor import Tensor, absent_tensor, stored_tensor
from mltool.arrays.views import Assembled
from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.formats.origin import Origin
from mltool.formats.protobuf.document import parse_bytes
from mltool.formats.protobuf.schema import Message
from mltool.formats.protobuf.varints import read_lengths, strings_between
from mltool.formats.tensorflow import table
from mltool.formats.tensorflow.tensors import dtype_of, opaque, sizes_of
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.support.wording import decode

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_LACKS_SLICE = "the index lacks one of its slices"
_SLICE_OUTSIDE = "one of its slices lies outside its shape"
_SLICE_MARK = b"\0"  # The key of each slice of a partitioned variable begins with it.
_WHOLE_AXIS = -1  # As the length of a slice.
_ONE_FILE = (
    "it is a one-file checkpoint of early TensorFlow, which mltool does not read; "
    "restore it and save it again with tf.compat.v1.train.Saver()"
)


def read(origin: Origin) -> Model:
    variables, notes = read_variables(origin, "main")
    return Model(origin.path, origin.folder, "checkpoint", [variables], producer="TensorFlow", notes=notes)


def index_of_shard(shard: Origin) -> str:
    index = f"{shard.name.rpartition('.data-')[0]}.index"
    if not shard.folder.exists(index):
        raise ModelError(f"it holds a checkpoint's values, whose names are in {index}, which is missing")
    return index


def current_index(state: Origin) -> str:
    """The index that a `checkpoint` file names. A path that leads out of its folder is a stale one."""
    from mltool.formats.protobuf.text_format import parse_text

    prefix = parse_text(state.text(), "tensorflow.CheckpointState").model_checkpoint_path.replace("\\", "/")
    beside = f"{posixpath.basename(prefix)}.index"
    for index in (f"{prefix}.index", beside):
        if state.folder.exists(index):
            return index
    raise ModelError(f"its current checkpoint is {prefix}, but {beside} is missing")


def read_variables(origin: Origin, graph_name: str) -> tuple[Weights, list[str]]:
    """The graph of a checkpoint's tensors, and notes on what could not be read."""
    stream = table.entries(origin.source)
    key, header = next(stream, (None, b""))
    if key != b"":
        raise ModelError("it is a table, but has no checkpoint header")
    if header.startswith(b"\x0a"):  # Field 1 is then a message. In a header, it is the number of shards.
        raise ModelError(_ONE_FILE)
    bundle = _Bundle(origin, parse_bytes(header, "tensorflow.CheckpointHeader"), dict(stream))
    keys = {decode(key): key for key in bundle.entries if not key.startswith(_SLICE_MARK)}
    aliases: dict[str, tuple[str, ...]] = {
        name: (name.removesuffix(_VALUE_SUFFIX),) for name in keys if name.endswith(_VALUE_SUFFIX)
    }
    notes = []
    if objects := keys.pop(_OBJECT_GRAPH, None):
        try:
            for name, variable in _variable_names(bundle.tensor(objects)):
                aliases[name] = tuple(dict.fromkeys((variable, *aliases.get(name, ())[-1:])))
        except ModelError as error:
            notes.append(f"the names of its variables cannot be read: {error.cause}")
    in_order = list(keys.values())
    return Weights(keys, lambda row: bundle.tensor(in_order[row]), aliases, graph_name), notes


def _variable_names(objects: Tensor) -> list[tuple[str, str]]:
    """Each key of the checkpoint, with the name of the variable that is saved under it."""
    if objects.dtype is not dtypes.STRING or objects.elements != 1:
        raise ModelError(f"{_OBJECT_GRAPH} is not one string")
    saved = parse_bytes(objects.read(0, 1)[0], "tensorflow.ObjectGraph").nodes
    return [(each.checkpoint_key, each.full_name) for node in saved for each in node.attributes if each.full_name]


@dataclass(frozen=True)
class _Bundle:
    """The entries of an index, each of which says where in the data files a tensor is."""

    origin: Origin
    header: Message
    entries: dict[bytes, bytes]

    def tensor(self, key: bytes) -> Tensor:
        try:
            entry = parse_bytes(self.entries[key], "tensorflow.CheckpointEntry")
        except ModelError as error:
            return absent_tensor(decode(key), error.cause)
        dtype, shape = dtype_of(entry.dtype), sizes_of(entry.shape)

        def locate(count: int) -> Storage:
            if not entry.slices:
                return self._values(entry, dtype, count)
            return Assembled(shape, [self._piece(key, entry, shape, piece) for piece in entry.slices])

        return stored_tensor(decode(key), dtype, shape, locate)

    def _piece(self, key: bytes, whole: Message, shape: Shape, piece: Message) -> tuple[Box, Storage]:
        extents = [_start_and_length(extent) for extent in piece.extent]
        box = _box_of(extents, shape)
        stored = self.entries.get(_slice_key(key, extents))
        if not stored:
            raise ModelError(_LACKS_SLICE)
        entry = parse_bytes(stored, "tensorflow.CheckpointEntry")
        if entry.dtype != whole.dtype or sizes_of(entry.shape) != shape_of(box):
            raise ModelError(_LACKS_SLICE)
        return box, self._values(entry, dtype_of(entry.dtype), math.prod(shape_of(box)))

    def _values(self, entry: Message, dtype: DType, count: int) -> Storage:
        prefix = posixpath.splitext(self.origin.name)[0]
        shard = f"{prefix}.data-{entry.shard_id:05d}-of-{self.header.num_shards:05d}"
        source = self.origin.folder.open(shard)
        offset, size = entry.offset, entry.size
        if fault := source.shortfall(offset, size):
            raise ModelError(fault)
        if dtype.kind == "opaque":
            return Deferred(lambda: opaque([source.read(offset, size)], count), size)
        if dtype is dtypes.STRING:
            return Deferred(lambda: _strings(source, entry, count), size)
        values = dense(source, offset, size, count, dtype, packed=False)
        if self.header.endianness and not values.fault:
            values = Raw(source, offset, count, dtype, big_endian=True)
        return Checked(values, lambda: table.masked_crc(source.blocks(offset, size)) == entry.crc32c, size)


def _strings(source: Source, entry: Message, count: int) -> Storage:
    """The lengths as varints, four bytes of checksum for those, and the strings."""
    lengths, start = read_lengths(source, entry.offset, entry.size, count)
    stop = entry.offset + entry.size

    def checksum_holds() -> bool:
        blocks = itertools.chain([lengths.astype("<u4").tobytes()], source.blocks(start, stop - start))
        return bool(table.masked_crc(blocks) == entry.crc32c)

    return Checked(strings_between(source, start + 4, stop, lengths), checksum_holds, entry.size)


def _start_and_length(extent: Message) -> tuple[int, int]:
    if extent.HasField("length"):
        return extent.start, extent.length
    return extent.start, _WHOLE_AXIS


def _box_of(extents: list[tuple[int, int]], shape: Shape) -> Box:
    if len(extents) != len(shape):
        raise ModelError(_SLICE_OUTSIDE)
    box = []
    for (start, length), size in zip(extents, shape, strict=True):
        if start < 0 or length < _WHOLE_AXIS or start + length > size:
            raise ModelError(_SLICE_OUTSIDE)
        if length == _WHOLE_AXIS:
            box.append(range(size))
        else:
            box.append(range(start, start + length))
    return tuple(box)


def _slice_key(name: bytes, extents: list[tuple[int, int]]) -> bytes:
    """In TensorFlow's OrderedCode: a zero, the name, the rank, and the start and length on each axis."""
    escaped = re.sub(rb"[\x00\xff]", lambda byte: byte[0] + bytes([byte[0][0] ^ 0xFF]), name)
    rank = bytes([1, len(extents)]) if extents else b"\0"  # The count of its bytes comes first.
    numbers = b"".join(_ordered(number) for extent in extents for number in extent)
    return _SLICE_MARK + escaped + b"\0\1" + rank + numbers


def _ordered(number: int) -> bytes:
    """A number from -1 up, in a code that sorts as numbers do: n bytes begin with n one bits."""
    if number < 0:
        return b"\x7f"
    size = number.bit_length() // 7 + 1
    return (((1 << size) - 1) << 7 * size | number).to_bytes(size)
