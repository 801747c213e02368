"""The metadata of two files of one format, key by key."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mltool.changes.found import Found, plain
from mltool.changes.results import Change
from mltool.formats.tokenizer_files import folder_settings
from mltool.model.attributes import Symbol
from mltool.model.metadata import MetadataValue, is_array
from mltool.model.model import Model

_OF_A_SIGNATURE = re.compile(r"signature_defs?\..*\.(in|out)puts\.")  # The graphs tell these, without inner names.
_OF_TRANSFORMERS = (".transformers_version", "._name_or_path", "._from_model_config", ".is_local")
_LONGEST_WHOLE = 64  # Of an array that only one side has.


def are_equal(one: object, other: object) -> bool:
    if isinstance(one, Sequence) and isinstance(other, Sequence) and is_array(one) and is_array(other):
        return len(one) == len(other) and next(differing_indices(one, other), None) is None
    are_both_nan = one != one and other != other
    return one == other or are_both_nan


def differing_indices(one: Sequence[object], other: Sequence[object]) -> Iterator[int]:
    """Past the end of the shorter one, all differ."""
    shared = (
        at
        for at, (ours, theirs) in enumerate(zip(one, other, strict=False))
        if ours != theirs and not are_equal(ours, theirs)
    )
    shorter, longer = sorted((len(one), len(other)))
    return itertools.chain(shared, range(shorter, longer))


def metadata_change(key: str, before: MetadataValue | None, after: MetadataValue | None) -> Found:
    """Of two arrays, the change holds only the first elements that differ."""
    index = None
    old, new = before, after
    if isinstance(before, Sequence) and isinstance(after, Sequence) and is_array(before) and is_array(after):
        index = next(differing_indices(before, after))
        old, new = _element(before, index), _element(after, index)
    change = Change("metadata", (), (), key, _plain_start(old), _plain_start(new), f"metadata: {key}", index=index)
    return Found(change, values=(before, after))


def _element(array: Sequence[MetadataValue], index: int) -> MetadataValue | None:
    if index < len(array):
        return array[index]
    return None


def _plain_start(value: object) -> object:
    if isinstance(value, Sequence) and is_array(value):
        return plain(value[:_LONGEST_WHOLE])
    return plain(value)


def metadata_changes(expected: Model, actual: Model, *, of_folders: bool = True) -> tuple[list[Found], list[str]]:
    """Those that count, and the differing keys that only say who wrote the file, or how."""
    ours, theirs = dict(expected.metadata), dict(actual.metadata)
    if of_folders:
        ours |= folder_settings(expected)
        theirs |= folder_settings(actual)
    counted: list[Found] = []
    incidental: list[str] = []
    ops = expected.op_counts().keys() | actual.op_counts().keys()
    identity = expected.semantics.identity()
    has_signatures = expected.signatures or actual.signatures
    for key in ours | theirs:
        if has_signatures and _OF_A_SIGNATURE.match(key):
            continue
        if key in ours and key in theirs and are_equal(ours[key], theirs[key]):
            continue
        if identity.is_incidental_key(key, ops) or key.endswith(_OF_TRANSFORMERS):
            incidental.append(key)
        else:
            found = metadata_change(key, ours.get(key), theirs.get(key))
            counted.append(replace(found, values=(_as_told(ours, key), _as_told(theirs, key))))
    return counted, incidental


def _as_told(metadata: Mapping[str, MetadataValue], key: str) -> object:
    """A report takes None for an absent key, so a stored null needs a word of its own."""
    if key in metadata and metadata[key] is None:
        return Symbol("null")
    return metadata.get(key)
