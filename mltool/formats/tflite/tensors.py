"""TFLite tensors: where their bytes are, and the forms that those take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape, strides_of
from mltool.arrays.dtypes import DType
from mltool.arrays.storage import Deferred, Filled, InMemory, Raw, Sparse, Storage, Strings, dense, string_array
from mltool.arrays.tensor import Tensor, stored_tensor
from mltool.errors import ModelError
from mltool.files.folders import Folder
from mltool.files.sources import Source
from mltool.formats.tflite import slots
from mltool.formats.tflite.flatbuffer import Table
from mltool.support.lazy import Array, np

DTYPES = {
    0: dtypes.FLOAT32,
    1: dtypes.FLOAT16,
    2: dtypes.INT32,
    3: dtypes.UINT8,
    4: dtypes.INT64,
    5: dtypes.STRING,
    6: dtypes.BOOL,
    7: dtypes.INT16,
    8: dtypes.COMPLEX64,
    9: dtypes.INT8,
    10: dtypes.FLOAT64,
    11: dtypes.COMPLEX128,
    12: dtypes.UINT64,
    13: dtypes.RESOURCE,
    14: dtypes.VARIANT,
    15: dtypes.UINT32,
    16: dtypes.UINT16,
    17: dtypes.INT4,
    18: dtypes.BFLOAT16,
    19: dtypes.INT2,
    20: dtypes.UINT4,
    21: dtypes.FLOAT8_E4M3FN,
    22: dtypes.FLOAT8_E5M2,
}
_INDEX_DTYPES = {1: dtypes.INT32, 2: dtypes.UINT16, 3: dtypes.UINT8}
_NO_BUFFER = 0  # The runtime never reads buffer 0, whatever it holds.
_BAD_SPARSITY = "the description of its sparse layout is corrupt"


def dtype_of(tensor: Table) -> DType:
    code = tensor.scalar(slots.Tensor.TYPE, "b")
    return DTYPES.get(code) or dtypes.unknown(code)


@dataclass(frozen=True)
class Buffers:
    """Where the bytes of a model's tensors are: in its file, or in others of its folder."""

    source: Source
    buffers: Sequence[Table]
    external_groups: Sequence[Table]
    external_buffers: dict[int, Table]
    folder: Folder

    def holds_data(self, tensor: Table) -> bool:
        if tensor.scalar(slots.Tensor.EXTERNAL_BUFFER, "I"):
            return True
        index = tensor.scalar(slots.Tensor.BUFFER, "I")
        if index == _NO_BUFFER:
            return False
        return index >= len(self.buffers) or self.own_place(self.buffers[index])[1] > 0

    def tensor(self, table: Table, name: str) -> Tensor:
        dtype = dtype_of(table)
        shape = table.numbers(slots.Tensor.SHAPE, "i")

        def locate(count: int) -> Storage:
            source, offset, size = self._place(table)
            if fault := source.shortfall(offset, size):
                raise ModelError(fault)
            if dtype.bits and (sparsity := table.table(slots.Tensor.SPARSITY)):
                stored = size * 8 // int(dtype.bits)
                values = dense(source, offset, size, stored, dtype)
                return Deferred(lambda: _sparse(self.source, sparsity, shape, values, stored), size)
            if dtype is dtypes.STRING and count:
                return Deferred(lambda: _strings(source, offset, size, count), size)
            if not dtype.bits:
                return Deferred(lambda: Filled(InMemory(string_array([source.read(offset, size)])), 1), size)
            # The runtime asks only that the buffer is long enough.
            return dense(source, offset, min(size, dtype.size_of(count)), count, dtype)

        return stored_tensor(name, dtype, shape, locate)

    def own_place(self, buffer: Table) -> tuple[int, int]:
        """The offset and size of a buffer in the model's own file."""
        offset = buffer.scalar(slots.Buffer.OFFSET, "Q")
        is_after_flatbuffer = offset > 1
        if is_after_flatbuffer:
            return offset, buffer.scalar(slots.Buffer.SIZE, "Q")
        return buffer.extent(slots.Buffer.DATA)

    def _place(self, tensor: Table) -> tuple[Source, int, int]:
        if identifier := tensor.scalar(slots.Tensor.EXTERNAL_BUFFER, "I"):
            return self._external_place(identifier)
        index = tensor.scalar(slots.Tensor.BUFFER, "I")
        if index == _NO_BUFFER:
            return self.source, 0, 0
        if index >= len(self.buffers):
            raise ModelError(f"it names buffer {index}, but the model has {len(self.buffers)}")
        return self.source, *self.own_place(self.buffers[index])

    def _external_place(self, identifier: int) -> tuple[Source, int, int]:
        buffer = self.external_buffers.get(identifier)
        if buffer is None or buffer.scalar(slots.ExternalBuffer.GROUP, "I") >= len(self.external_groups):
            raise ModelError(f"it names the external buffer {identifier}, which the model does not describe")
        packing = buffer.text(slots.ExternalBuffer.PACKING)
        if packing not in ("", "unpacked"):
            raise ModelError(f"its external data is packed as {packing}, which mltool cannot read")
        group = self.external_groups[buffer.scalar(slots.ExternalBuffer.GROUP, "I")]
        source = self.folder.open(group.text(slots.ExternalBufferGroup.NAME))
        return source, buffer.scalar(slots.ExternalBuffer.OFFSET, "Q"), buffer.scalar(slots.ExternalBuffer.LENGTH, "Q")


def _strings(source: Source, offset: int, size: int, count: int) -> Storage:
    """A count, where each string starts and the last ends, and the strings."""
    if size < 4 * (count + 2) or int.from_bytes(source.read(offset, 4), "little") != count:
        raise ModelError(f"its buffer does not hold the {count} strings that its shape needs")
    bounds = Raw(source, offset + 4, count + 1, dtypes.INT32).read(0, count + 1).astype(np.int64)
    if bounds[0] < 0 or bounds[-1] > size:
        raise ModelError("the offsets of its strings are corrupt")
    return Strings(source, bounds + offset)


def _sparse(source: Source, sparsity: Table, shape: Shape, values: Storage, stored: int) -> Storage:
    """Walk the levels, keeping for each path its place in the next level and its coordinate at each."""
    order = sparsity.numbers(slots.SparsityParameters.TRAVERSAL_ORDER, "i")
    blocked = sparsity.numbers(slots.SparsityParameters.BLOCK_MAP, "i")
    levels = sparsity.tables(slots.SparsityParameters.DIM_METADATA)
    rank = len(shape)
    if sorted(order) != list(range(rank + len(blocked))) or len(levels) != len(order):
        raise ModelError(_BAD_SPARSITY)
    if len(set(blocked) & set(range(rank))) != len(blocked):
        raise ModelError(_BAD_SPARSITY)
    own_axes = (*range(rank), *blocked)  # An axis within a block runs along one of the tensor's.
    places = np.zeros(1, np.int64)
    coordinates: dict[int, Array] = {}
    for axis, level in zip(order, levels, strict=True):
        if level.scalar(slots.DimensionMetadata.FORMAT, "b"):
            counts, places, coordinate = _compressed_level(source, level, places)
        else:
            size = level.scalar(slots.DimensionMetadata.DENSE_SIZE, "i")
            longest = shape[own_axes[axis]]
            if not 0 <= size <= longest or size * max(1, len(places)) > 4 * source.size:
                raise ModelError(_BAD_SPARSITY)
            counts = np.full(len(places), size)
            coordinate = np.tile(np.arange(size), len(places))
            places = np.repeat(places, size) * size + coordinate
        coordinates = {known: np.repeat(earlier, counts) for known, earlier in coordinates.items()}
        coordinates[axis] = coordinate
    for inner, outer in enumerate(blocked, rank):
        block_size = levels[order.index(inner)].scalar(slots.DimensionMetadata.DENSE_SIZE, "i")
        coordinates[outer] = coordinates[outer] * block_size + coordinates[inner]
    positions = np.zeros(len(places), np.int64)
    for axis, stride in enumerate(strides_of(shape)):
        if ((coordinates[axis] < 0) | (coordinates[axis] >= shape[axis])).any():
            raise ModelError("an index of the sparse tensor lies outside its shape")
        positions += coordinates[axis] * stride
    if places.max(initial=-1) >= stored:
        raise ModelError(f"its sparse layout has more entries than the {stored} values stored")
    return Sparse(positions, values.read(0, stored)[places], math.prod(shape))


def _compressed_level(source: Source, level: Table, places: Array) -> tuple[Array, Array, Array]:
    """How many entries each path has in this level, their places, and their coordinates."""
    segments = _index_vector(source, level, slots.DimensionMetadata.ARRAY_SEGMENTS_TYPE)
    indices = _index_vector(source, level, slots.DimensionMetadata.ARRAY_INDICES_TYPE)
    ordered = len(segments) and segments[0] >= 0 and segments[-1] <= len(indices) and (np.diff(segments) >= 0).all()
    if not ordered or places.max(initial=-1) + 1 >= len(segments):
        raise ModelError(_BAD_SPARSITY)
    counts = segments[places + 1] - segments[places]
    entries = np.repeat(segments[places] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    return counts, entries, indices[entries]


def _index_vector(source: Source, level: Table, type_slot: int) -> Array:
    dtype = _INDEX_DTYPES.get(level.scalar(type_slot, "B"))
    vector = level.table(type_slot + 1)
    if dtype is None or vector is None:
        raise ModelError(_BAD_SPARSITY)
    start, count = vector.extent(slots.SparseIndexVector.VALUES)
    return Raw(source, start, count, dtype).read(0, count).astype(np.int64)
