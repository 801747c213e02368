"""The names of safetensors and PyTorch shards, such as model-00002-of-00004.safetensors."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from mltool.errors import ModelError
from mltool.files.folders import Folder

_Held = TypeVar("_Held")

_SHARD = re.compile(r"(?P<stem>.+[-_.])(?P<number>[0-9]{1,6})-of-(?P<count>[0-9]{1,6})(?P<ending>\.(safetensors|bin))")


class Shard(NamedTuple):
    """What a file's name says of it. All shards of one model have the same `family`."""

    family: str
    number: int
    total: int


def shard_named(name: str) -> Shard | None:
    found = _SHARD.fullmatch(name)
    if found is None:
        return None
    return Shard(f"{found['stem']}*-of-{found['count']}{found['ending']}", int(found["number"]), int(found["count"]))


def all_shards(one: Shard, names: Iterable[str]) -> list[str]:
    """In order. They are numbered from 1 to their total, and some models also have a shard 0."""
    shards = {name: shard for name in names if (shard := shard_named(name)) and shard.family == one.family}
    numbers = {shard.number for shard in shards.values()}
    if lost := [number for number in range(1, one.total + 1) if number not in numbers]:
        cause = f"of the shards {one.family}, this folder lacks number {lost[0]}"
        if len(lost) > 1:
            cause += f" and {len(lost) - 1:,} more"
        raise ModelError(cause)
    return sorted(shards, key=shards.__getitem__)


def note_on_lone_shard(name: str) -> str | None:
    shard = shard_named(name)
    if shard is None or (shard.number, shard.total) == (1, 1):
        return None
    return f"by its name it is shard {shard.number} of {shard.total}; for the whole model give the folder"


def cause_in_shard(shard: str, error: ModelError) -> str:
    """The cause of an error, naming the shard once."""
    if shard in error.cause:
        return error.cause
    return f"{shard}: {error.cause}"


def read_unindexed(
    folder: Folder, one: Shard, read: Callable[[str], Mapping[str, _Held]], notes: list[str]
) -> dict[str, _Held]:
    """The tensors of all shards of `one`'s family. With no index to tell what a broken shard held, it is an error."""
    shards = all_shards(one, folder.names())
    folder.will_open(shards)
    tensors: dict[str, _Held] = {}
    holders: dict[str, str] = {}
    for shard in shards:
        try:
            held = read(shard)
        except ModelError as error:
            raise ModelError(cause_in_shard(shard, error)) from None
        for name in held:
            if holders.setdefault(name, shard) != shard:
                raise ModelError(f"{holders[name]} and {shard} both hold {name}, so they are not shards of one model")
        tensors.update(held)
    if len(shards) > 1:
        notes.append(f"its {len(shards)} shards have no index, which transformers needs; all are read")
    return tensors
