"""A GGUF file whose tensors can be changed as floats, whatever their type."""

import struct
import tempfile
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from verdict_cases import llama_runtime
from verdict_cases.llama_tools import gguf
from verdict_cases.model_files import Constant

START = struct.Struct("<4sIQ")  # The magic number, the version and the number of tensors.


@dataclass(frozen=True)
class Tensor:
    """Its ggml type, its values, and the bytes of each of its rows."""

    kind: int
    values: np.ndarray
    rows: list[bytes]


@dataclass(frozen=True)
class Contents:
    """A file as it was read."""

    version: int
    metadata: bytes
    alignment: int
    architecture: str
    head_size: int | None  # Of the query and the key.
    tensors: dict[str, Tensor]
    encodings: dict[tuple[int, bytes], bytes]  # From a type and a row's floats to its bytes.


def as_rows(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32).reshape(-1, values.shape[-1])


def read_head_size(reader: gguf.GGUFReader) -> int | None:
    numbers = {key.partition(".")[2]: field for key, field in reader.fields.items()}
    if "attention.key_length" in numbers:
        return numbers["attention.key_length"].contents()
    heads = np.max(numbers["attention.head_count"].contents())
    return int(numbers["embedding_length"].contents() // heads) if heads else None


@lru_cache(maxsize=1)
def read(path: Path) -> Contents:
    reader = gguf.GGUFReader(path)
    tensors, encodings = {}, {}
    for tensor in reader.tensors:
        kind, stored = tensor.tensor_type, np.array(tensor.data)
        values = gguf.dequantize(stored, kind)
        rows = [row.tobytes() for row in stored.reshape(-1, stored.shape[-1])]
        tensors[tensor.name] = Tensor(kind, values, rows)
        encodings |= {(kind, floats.tobytes()): row for floats, row in zip(as_rows(values), rows, strict=True)}
    start = reader.data[: reader.tensors[0].field.offset].tobytes()
    version = START.unpack_from(start)[1]
    architecture = reader.fields["general.architecture"].contents()
    return Contents(
        version, start[START.size :], int(reader.alignment), architecture, read_head_size(reader), tensors, encodings
    )


class GgufFile:
    """Takes the place of a `ModelFile` for `gguf_faults`. It has no graph, so a tensor's name says what reads it."""

    def __init__(self, path: Path) -> None:
        self.contents = read(path)
        self.tensors = dict(self.contents.tensors)
        self.constants = [Constant(name, each.values, partial(self.store, name)) for name, each in self.tensors.items()]

    def store(self, name: str, values: np.ndarray) -> None:
        """A row that stays, or only moves, keeps its bytes. Encoding it again would add an error of its own."""
        kind = self.tensors[name].kind
        known = self.contents.encodings
        rows = [known.get((kind, row.tobytes())) or llama_runtime.encode_row(row, kind) for row in as_rows(values)]
        self.tensors[name] = Tensor(kind, values, rows)

    def exchange(self, first: str, second: str) -> None:
        """Each takes its type with it."""
        self.tensors[first], self.tensors[second] = self.tensors[second], self.tensors[first]

    def drop(self, name: str) -> None:
        del self.tensors[name]

    def serialize(self) -> bytes:
        header = bytearray(START.pack(b"GGUF", self.contents.version, len(self.tensors)) + self.contents.metadata)
        data = bytearray()
        for name, tensor in self.tensors.items():
            text, shape = name.encode(), tensor.values.shape[::-1]
            layout = f"<Q{len(text)}sI{len(shape)}QIQ"
            header += struct.pack(layout, len(text), text, len(shape), *shape, tensor.kind, len(data))
            data += self.padded(b"".join(tensor.rows))
        return self.padded(bytes(header)) + data

    def padded(self, part: bytes) -> bytes:
        return part + bytes(-len(part) % self.contents.alignment)

    def run(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        with tempfile.NamedTemporaryFile(suffix=".gguf", dir=".") as file:
            file.write(self.serialize())
            file.flush()
            return llama_runtime.run(Path(file.name), inputs["tokens"])
