"""The definitions of TensorFlow's ops. ops.json comes from protos/generate_tensorflow.py."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from mltool.arrays.dtypes import DType
from mltool.files.sources import Memory
from mltool.formats.protobuf.document import parse_binary
from mltool.formats.tables import table
from mltool.formats.tensorflow.tensors import declared_dtype, tensor_from, type_symbol
from mltool.model.attributes import Attribute, Float32, Symbol, Unrecorded

UNKNOWN_RANK = Unrecorded("unknown rank")


class Argument(NamedTuple):
    """An input or an output of an op, which may stand for several positions."""

    name: str
    type: int | str  # A code, or the attribute that holds one or a list of them.
    counted_by: str | None = None  # The attribute that holds the number of positions, or a list that is as long.

    def positions(self, settings: Mapping[str, Attribute]) -> int | None:
        """None where the node does not say, as in a function that leaves it to its caller."""
        if self.counted_by is None:
            return 1
        stated = settings.get(self.counted_by)
        if isinstance(stated, tuple):
            return len(stated)
        if isinstance(stated, int):
            return max(0, stated)
        return None

    def dtype(self, settings: Mapping[str, Attribute], item: int) -> DType | None:
        if isinstance(self.type, int):
            return declared_dtype(self.type)
        stated = settings.get(self.type)
        if isinstance(stated, tuple):
            if item >= len(stated):
                return None
            stated = stated[item]
        if not isinstance(stated, Symbol):
            return None
        return declared_dtype(int(stated.spellings[-1]))  # The last spelling of a type is its code.


class Definition(NamedTuple):
    """What TensorFlow's registry says about an op."""

    inputs: Sequence[Argument]
    outputs: Sequence[Argument]
    defaults: Mapping[str, Attribute]


class Run(NamedTuple):
    """The positions that an argument takes at one node."""

    argument: Argument
    positions: range


def runs_of(arguments: Sequence[Argument], settings: Mapping[str, Attribute]) -> Iterator[Run]:
    """As far as the node says how long each is."""
    start = 0
    for argument in arguments:
        count = argument.positions(settings)
        if count is None:
            return
        yield Run(argument, range(start, start + count))
        start += count


@lru_cache(1024)
def definition_of(op: str) -> Definition | None:
    row = table("tensorflow/ops.json").get(op)
    if row is None:
        return None
    inputs, outputs = ([Argument(*each) for each in arguments] for arguments in row[:2])
    return Definition(inputs, outputs, {name: _default(name, value) for name, value in row[2].items()})


def _default(name: str, value: Any) -> Attribute:
    match value:
        case list():
            return tuple(_default(name, item) for item in value)
        case float():
            return Float32(struct.unpack("f", struct.pack("f", value))[0])
        case {"type": code}:
            return type_symbol(code)
        case {"shape": None}:
            return UNKNOWN_RANK
        case {"shape": sizes}:
            return tuple(sizes)
        case {"tensor": stored}:
            document = parse_binary(Memory(bytes.fromhex(stored)), "tensorflow.Tensor")
            return tensor_from(document, document.root, name)
    plain: Attribute = value
    return plain
