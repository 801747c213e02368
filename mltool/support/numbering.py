"""Names with numbers in them: sorting 2 before 10, and folding layers that repeat."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")

_NUMBER = re.compile(r"([0-9]{1,18})")
_MOST_NUMBERS = 8  # Of one name, that are tried for folding.


def natural_key(name: str) -> tuple[list[str | int], str]:
    parts: list[str | int] = _NUMBER.split(name)  # Text and numbers in turn.
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def by_layer_number(items: Sequence[Item], name_of: Callable[[Item], str]) -> Sequence[Item]:
    """Weights files are often sorted as a dictionary is, with layer 10 before layer 2. Any other order is kept."""
    if _is_out_of_order(map(name_of, items)):
        return sorted(items, key=lambda item: natural_key(name_of(item)))
    return items


def _is_out_of_order(names: Iterable[str]) -> bool:
    """Whether a name follows one that differs only by larger numbers, as 2 follows 10 in a dictionary."""
    latest: dict[tuple[str, ...], list[int]] = {}
    for name in names:
        parts = _NUMBER.split(name)
        words = tuple(parts[::2])
        numbers = [int(part) for part in parts[1::2]]
        if numbers < latest.get(words, numbers):
            return True
        latest[words] = numbers
    return False


class Folded(NamedTuple, Generic[Item]):
    """Items whose names differ only in consecutive numbers. The name has those as a shell writes them: {0..29}."""

    name: str
    members: list[Item]


class _Group(NamedTuple):
    """Items that are folded so far, by their `indices`, with the name that they share."""

    parts: tuple[str, ...]  # Text and numbers in turn.
    kind: Hashable
    indices: list[int]


def fold(
    items: Sequence[Item], name_of: Callable[[Item], str], kind_of: Callable[[Item], Hashable]
) -> list[Folded[Item]]:
    """Only items of one kind are folded. Each group stands where its first member stood."""
    groups = [_Group(tuple(_NUMBER.split(name_of(item))), kind_of(item), [index]) for index, item in enumerate(items)]
    longest = max((len(group.parts) for group in groups), default=0)
    for place in range(1, min(longest, 2 * _MOST_NUMBERS), 2):
        groups = _folded_at(place, groups)
    groups.sort(key=lambda group: min(group.indices))
    return [Folded("".join(group.parts), [items[index] for index in group.indices]) for group in groups]


def _folded_at(place: int, groups: list[_Group]) -> list[_Group]:
    result = [group for group in groups if place >= len(group.parts)]
    alike: dict[Hashable, list[_Group]] = {}
    for group in groups:
        if place < len(group.parts):
            alike.setdefault((group.parts[:place], group.parts[place + 1 :], group.kind), []).append(group)
    for members in alike.values():
        runs: list[list[_Group]] = []
        for group in sorted(members, key=lambda group: int(group.parts[place])):
            if runs and _follows(group.parts[place], runs[-1][-1].parts[place]):
                runs[-1].append(group)
            else:
                runs.append([group])
        result += [_joined(run, place) for run in runs]
    return result


def _follows(number: str, previous: str) -> bool:
    return number == str(int(previous) + 1).zfill(len(previous))


def _joined(run: list[_Group], place: int) -> _Group:
    first, last = run[0], run[-1]
    if first is last:
        return first
    numbers = f"{{{first.parts[place]}..{last.parts[place]}}}"
    parts = (*first.parts[:place], numbers, *first.parts[place + 1 :])
    return _Group(parts, first.kind, [index for group in run for index in group.indices])
