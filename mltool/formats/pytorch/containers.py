"""The three forms of a file: a zip archive, torch's legacy run of pickles, and a single pickle."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.formats.pytorch.byte_strings import source_of
from mltool.formats.pytorch.inert import Call
from mltool.formats.pytorch.script_code import code_digest
from mltool.formats.pytorch.storages import LegacyStorages, NoStorages, Storages, ZipStorages, is_intact
from mltool.formats.pytorch.unpickling import Ledger, Machine
from mltool.formats.sample import Sample
from mltool.support.wording import byte_size, listed

if TYPE_CHECKING:
    from zipfile import ZipInfo

    from mltool.formats.archives import Archive

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_LEGACY_VERSION = 1001
_BOOKKEEPING = re.compile(r"byteorder|(\.data/)?version|\.data/serialization_id|\.format_version|\.storage_alignment")
# What pickle.dump makes of a storage: a whole legacy file, as the argument of this function.
_INNER_FILE = "torch.storage._load_from_bytes"


@dataclass
class Saved:
    """One file, unpickled."""

    root: Any = None
    constants: Any = ()  # The tensors that TorchScript's code refers to by number.
    code_digest: str | None = None  # Only TorchScript has code.
    ledger: Ledger = field(default_factory=Ledger)
    storages: list[Storages] = field(default_factory=list)
    inner_files: dict[Call, Any] = field(default_factory=dict)  # What each call of `_INNER_FILE` would give.
    notes: list[str] = field(default_factory=list)


def unpickle(sample: Sample) -> Saved:
    saved = Saved()
    if sample.is_zip:
        _read_zip(saved, sample.archive)
    else:
        saved.root = _read_pickles(saved, sample.source)
    return saved


def _read_zip(saved: Saved, archive: Archive) -> None:
    members, outside = _members_of(archive)
    for member in members.values():
        if member.CRC == 0:  # torch can be told to write them so. With None, zipfile inflates without a test.
            member.CRC = None  # type: ignore[assignment]
    is_big_endian = "byteorder" in members and archive.open(members["byteorder"]).peek(0, 8) == b"big"
    read = set()

    def load(folder: str) -> Any:
        name = f"{folder}.pkl"
        if not is_intact(archive, members[name]):
            raise ModelError(f"its {name} does not match its checksum; the file is damaged, so copy or save it again")
        storages = ZipStorages(archive, members, folder, is_big_endian)
        value, _ = _load(saved, archive.open(members[name]), 0, storages)
        saved.storages.append(storages)
        read.update([name, *map(storages.member_name, storages.references)])
        return value

    saved.root = load("data")
    if "constants.pkl" in members:
        saved.code_digest = code_digest(archive, members)
        saved.constants = load("constants")
        saved.notes.append("it is TorchScript: its weights are read, but not its code")
        read.update(name for name in members if name.startswith("code/"))
    skipped = [name for name in members if name not in read and not _BOOKKEEPING.fullmatch(name)]
    if skipped or outside:
        saved.notes.append(f"skipped in the archive: {listed([*skipped, *outside])}")


def _members_of(archive: Archive) -> tuple[dict[str, ZipInfo], list[str]]:
    """The members in the folder that torch reads, by their names there; and the names of the other members."""
    names = [member.filename for member in archive.members]
    pickles = [name for name in names if re.fullmatch(r"[^/]*/data\.pkl", name, re.IGNORECASE)]
    # With two candidates, torch might load a pickle other than the one that was judged. It ignores case.
    if len(pickles) > 1 or len({name.lower() for name in names}) < len(names):
        raise ModelError("its archive has two pickles or two members of one name, which torch.save never writes")
    if not pickles or not pickles[0].endswith("data.pkl"):
        raise ModelError("it is a zip archive with no data.pkl, so torch.save did not write it")
    folder = pickles[0].removesuffix("data.pkl")
    inside = {each.filename.removeprefix(folder): each for each in archive.members if each.filename.startswith(folder)}
    return inside, [name for name in names if not name.startswith(folder)]


def _read_pickles(saved: Saved, source: Source, *, is_inner: bool = False) -> Any:
    value, end = _load(saved, source, 0, NoStorages(), is_inner=is_inner)
    if type(value) is int and value == _LEGACY_MAGIC:
        value, end = _read_legacy(saved, source, end, is_inner)
    if end < source.size:
        saved.notes.append(f"skipped {byte_size(source.size - end)} after the end of what was saved")
    return value


def _read_legacy(saved: Saved, source: Source, position: int, is_inner: bool) -> tuple[Any, int]:
    """What follows the magic number: four more pickles, and then the storages. Returns the value and its end."""
    storages = LegacyStorages(source)
    values = []
    for _ in range(4):
        value, position = _load(saved, source, position, storages, is_inner=is_inner)
        values.append(value)
    version, _machine_description, root, keys = values
    if type(version) is not int or version != _LEGACY_VERSION:
        raise ModelError(f"it is a legacy PyTorch file, but not of version {_LEGACY_VERSION}")
    if not isinstance(keys, list) or not all(isinstance(key, str) for key in keys):
        raise ModelError("it is a legacy PyTorch file, but its list of storages is damaged")
    saved.storages.append(storages)
    return root, storages.lay_out(keys, position)


def _load(saved: Saved, source: Source, start: int, storages: Storages, *, is_inner: bool = False) -> tuple[Any, int]:
    """One pickle's value, and where it ends."""
    machine = Machine(source, start, saved.ledger, storages.resolve)
    value = machine.load()
    for call in machine.calls:
        if call.name == _INNER_FILE:
            content = None
            if call.arguments:
                content = source_of(call.arguments[0])
            if content is None or is_inner:
                raise ModelError(f"its pickle gives {_INNER_FILE} something other than the bytes of a storage")
            saved.inner_files[call] = _read_pickles(saved, content, is_inner=True)
    return value, machine.position
