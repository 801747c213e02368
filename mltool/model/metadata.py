"""What a file says about its model, as keys and values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, overload

from mltool.model.declarations import Declaration
from mltool.model.graph import Graph

MetadataValue: TypeAlias = bool | int | float | str | Sequence[Any] | None

_BLOCK = 1 << 16


class StoredList(Sequence[Any]):
    """An array that stays in the file. `read` gives the items of a range."""

    def __init__(self, length: int, read: Callable[[int, int], list[Any]]) -> None:
        self._length = length
        self._read = read

    def __repr__(self) -> str:
        return f"<list of {self._length:,}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """It is pickled as a plain list, since its file cannot be."""
        return list, (list(self),)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, self._length, _BLOCK):
            yield from self._read(start, min(start + _BLOCK, self._length))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple | StoredList) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        chosen = range(self._length)[index]
        if isinstance(chosen, int):
            return self._read(chosen, chosen + 1)[0]
        if not chosen:
            return []
        first, last = sorted((chosen[0], chosen[-1]))
        return self._read(first, last + 1)[:: chosen.step]


@dataclass
class Metadata:
    """Collects a file's keys for its model. No value ever replaces another."""

    values: dict[str, MetadataValue] = field(default_factory=dict)
    main_keys: list[str] = field(default_factory=list)  # Those that a summary shows.

    def add(self, key: str, value: MetadataValue, *, main: bool = False) -> None:
        """A key that is taken gets # and a number, as the name of a graph does."""
        if key in self.values and self.values[key] == value:
            return
        while key in self.values:
            key = f"{key}#{len(self.values)}"
        self.values[key] = value
        if main:
            self.main_keys.append(key)

    def add_tree(self, key: str, tree: object, is_main: Callable[[str], bool] = lambda _: False) -> None:
        """Parsed JSON, with a key for the dotted path of each number, string and list of those."""
        pending: list[tuple[str, Any]] = [(key, tree)]
        while pending:
            path, value = pending.pop()
            if isinstance(value, dict):
                children = list(value.items())
            elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
                children = list(enumerate(value))
            else:
                self.add(path, value, main=is_main(path))
                continue
            if path and not children:
                self.add(path, [])
            prefix = f"{path}." if path else ""
            pending += [(f"{prefix}{name}", child) for name, child in reversed(children)]


@dataclass(frozen=True)
class Signature:
    """A way to call a model, with its own names for the values of `graph` that go in and come out."""

    name: str
    graph: Graph
    inputs: Mapping[str, Declaration]
    outputs: Mapping[str, Declaration]

    def describe_in(self, metadata: Metadata, word: str) -> None:
        """`word` is the format's own for its signatures."""
        for side, values in (("inputs", self.inputs), ("outputs", self.outputs)):
            for key, value in values.items():
                metadata.add(f"{word}.{self.name}.{side}.{key}", value.name)


def is_array(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)
