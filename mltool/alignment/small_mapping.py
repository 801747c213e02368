"""A mapping of a few entries, in less than half the memory of a dict. A wide graph needs one for each node."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")

_FEW = 8


class _SmallMapping(Mapping[Key, Item]):
    """Mappings that have the same keys share the dict of their places."""

    __slots__ = ("_items", "_places")

    def __init__(self, entries: Mapping[Key, Item]) -> None:
        self._places = _places_of(tuple(entries))
        self._items = tuple(entries.values())

    def __getitem__(self, key: Key) -> Item:
        return self._items[self._places[key]]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._places)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self._items)

    # `Mapping` has the rest too, but takes several times as long.

    def get(self, key: Key, default: Any = None) -> Any:
        place = self._places.get(key)
        if place is None:
            return default
        return self._items[place]

    def keys(self) -> Any:
        return self._places.keys()

    def items(self) -> Any:
        """They can be gone through only once."""
        return zip(self._places, self._items, strict=True)


@lru_cache(maxsize=256)
def _places_of(keys: tuple[object, ...]) -> dict[object, int]:
    return {key: place for place, key in enumerate(keys)}


def compact(entries: Mapping[Key, Item]) -> Mapping[Key, Item]:
    if len(entries) > _FEW:
        return entries
    return _SmallMapping(entries)
