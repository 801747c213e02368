"""Deflated members, read at any offset."""

import io
import random
import zipfile

import pytest

from mltool.errors import ModelError
from mltool.files.sources import Memory
from mltool.formats import inflation
from mltool.formats.archives import Archive

BLOCKS, BLOCK = 400, 100
# Runs that pack tightly, between bytes that do not pack at all.
CONTENT = b"".join(random.Random(seed).randbytes(300) + bytes(700) for seed in range(40))


@pytest.fixture
def inflated(monkeypatch):
    """The numbers of the blocks that were inflated."""
    numbers, advance = [], inflation._Cursor.advance
    monkeypatch.setattr(inflation, "_BLOCK", BLOCK)
    monkeypatch.setattr(inflation, "_PACKED_AT_ONCE", 37)
    monkeypatch.setattr(inflation, "_CACHED_BLOCKS", 2)
    monkeypatch.setattr(inflation._Cursor, "advance", lambda cursor: numbers.append(cursor.number) or advance(cursor))
    return numbers


def member(**changes):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as written:
        written.writestr("a", CONTENT)
    archive = Archive(Memory(file.getvalue()))
    for name, value in changes.items():
        setattr(archive.members[0], name, value)
    return archive.open(archive.members[0])


@pytest.mark.parametrize(
    "order",
    [
        range(BLOCKS - 1, -1, -1),
        [number + half for number in range(BLOCKS // 2) for half in (0, BLOCKS // 2)],
        random.Random(0).sample(range(BLOCKS), BLOCKS),
    ],
    ids=["backwards", "two threads", "at random"],
)
def test_going_back_does_not_inflate_from_the_start(order, inflated):
    source = member()
    for start in (number * BLOCK for number in order):
        assert source.read(start, BLOCK) == CONTENT[start : start + BLOCK]
    assert len(inflated) < 5 * BLOCKS


@pytest.mark.parametrize("changes", [{"CRC": 1}, {"file_size": 40_001}, {"file_size": 39_999}, {"compress_size": 500}])
def test_a_member_that_is_not_as_stated_fails_each_time(changes, inflated):
    source = member(**changes)
    for _ in range(2):
        with pytest.raises(ModelError, match="damaged or fails its checksum"):
            source.read(0, source.size)
