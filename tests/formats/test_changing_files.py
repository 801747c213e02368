"""Files and folders that change, or are gone, while a model is open."""

import errno
import itertools
import os
import time

import pytest

import mltool
from mltool.compare.diagnoses.order import Diagnostician
from mltool.compare.elements import equality, small_floats, sums
from mltool.errors import ModelError
from mltool.files import local
from mltool.files.descriptors import Descriptor
from mltool.files.local import File
from mltool.files.sources import Memory, Window
from tests.compare.scenarios import changed
from tests.files import normal, onnx_model, safetensors_file
from tests.platforms import posix_only

OLD, NEW = normal(8, 8), normal(8, 8, seed=1)
LARGE = normal(small_floats.MOST + 1024)
EXTERNAL = {"name": "w", "dims": [8, 8], "data_type": 1, "data_location": 1}
WITH_A_DATA_FILE = onnx_model([], {"w": EXTERNAL | {"external_data": [{"key": b"location", "value": b"w.data"}]}})


def rewrite_later(path, content):
    """File times come from a clock that ticks only every few milliseconds."""
    start = time.time_ns()
    path.write_bytes(content)
    while path.stat().st_mtime_ns <= start:
        path.write_bytes(content)


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_rewritten_file_is_not_read_as_the_old_one(write, is_closed):
    path = write("m.safetensors", safetensors_file({"w": OLD}))
    before = mltool.load(path)
    if is_closed:
        before.close()
    rewrite_later(path, safetensors_file({"w": NEW}))
    with pytest.raises(ModelError, match="has changed since"):
        mltool.diff(before, path)


@pytest.mark.parametrize(("content", "message"), [(NEW.tobytes(), "has changed since"), (b"short", "was truncated")])
@pytest.mark.parametrize("is_closed", [False, True])
def test_a_file_that_is_rewritten_between_two_blocks(write, content, message, is_closed):
    path = write("w.data", OLD.tobytes())
    file, block = File(str(path), "w.data"), bytearray(64)
    if is_closed:
        file.close()
    fills = file.fill_in_turn(32, memoryview(block), 3)
    assert [bytes(block) for _ in itertools.islice(fills, 2)] == [OLD.tobytes()[32:96], OLD.tobytes()[96:160]]
    rewrite_later(path, content)
    with pytest.raises(ModelError, match=message):
        list(fills)


@pytest.mark.parametrize("actual", [LARGE, LARGE + 1])
@pytest.mark.parametrize("side", [0, 1])
def test_a_write_during_the_last_block_of_a_comparison_is_seen(write, monkeypatch, actual, side):
    contents = [safetensors_file({"w": each}) for each in (LARGE, actual)]
    paths = [write(f"{at}.safetensors", content) for at, content in enumerate(contents)]
    read_into = Descriptor.read_into

    def with_a_write(descriptor, offset, target):
        if len(target) == LARGE.nbytes:
            rewrite_later(paths[side], contents[side])
        return read_into(descriptor, offset, target)

    monkeypatch.setattr(Descriptor, "read_into", with_a_write)
    monkeypatch.setattr(sums, "_first_mismatch", lambda *_: None)  # It reads again, and would notice by itself.
    monkeypatch.setattr(Diagnostician, "why_different", lambda *_: None)
    with pytest.raises(ModelError, match="has changed since"):
        mltool.diff(*paths)


def test_a_disk_that_fails_during_a_comparison(write, monkeypatch):
    path, read_into = write("m.safetensors", safetensors_file({"w": LARGE})), Descriptor.read_into

    def failing(descriptor, offset, target):
        if len(target) == LARGE.nbytes:
            raise OSError(errno.EIO, "Input/output error")
        return read_into(descriptor, offset, target)

    monkeypatch.setattr(Descriptor, "read_into", failing)
    with pytest.raises(ModelError, match=r"m\.safetensors.*w.*cannot read .*: Input/output error"):
        mltool.diff(path, path)


def test_a_pass_that_ends_early_closes_its_files(write, monkeypatch):
    """The command hardly ever collects garbage, so nothing may wait for that."""
    paths = [write(f"{at}.safetensors", safetensors_file({"w": changed(LARGE, 999, at)})) for at in range(2)]
    models = [mltool.load(path) for path in paths]
    for model in models:
        model.close()
    opened, errors, open_file = [], [], local._open
    monkeypatch.setattr(local, "_open", lambda *given: opened.append(open_file(*given)) or opened[-1])
    monkeypatch.setattr(equality.Refuted, "__init__", lambda error: errors.append(error))  # As a future holds it.
    assert mltool.diff(*models).pairs[0].mismatches == 1
    assert errors
    assert not any(descriptor.close.alive for descriptor in opened)


def test_blocks_are_not_read_past_the_end_of_a_member():
    with pytest.raises(ModelError, match="needs 12 bytes at offset 0, but a member has 10"):
        Window(Memory(bytes(99)), 0, 10, "a member").fill_in_turn(0, memoryview(bytearray(4)), 3)


@posix_only("a system that replaces an open file")
def test_an_open_file_keeps_its_values_when_another_takes_its_name(write):
    path = write("m.safetensors", safetensors_file({"w": OLD}))
    before = mltool.load(path)
    write("draft", safetensors_file({"w": NEW})).replace(path)
    assert before.constant("w").numpy().tolist() == OLD.tolist()


def test_a_data_file_that_is_rewritten_before_its_first_use(write):
    data = write("w.data", OLD.tobytes())
    path = write("m.onnx", WITH_A_DATA_FILE)
    before = mltool.load(path)
    rewrite_later(data, NEW.tobytes())
    with pytest.raises(ModelError, match=r"w\.data has changed since"):
        mltool.diff(before, path)


def test_a_data_file_from_a_clock_that_is_ahead_is_read(write):
    tomorrow = time.time() + 86400
    os.utime(write("w.data", OLD.tobytes()), (tomorrow, tomorrow))
    assert mltool.load(write("m.onnx", WITH_A_DATA_FILE)).constant("w").numpy().tolist() == OLD.tolist()


def test_a_data_file_is_found_after_a_change_of_directory(write, monkeypatch):
    write("a/m.onnx", WITH_A_DATA_FILE)
    own, other = write("a/w.data", OLD.tobytes()), write("b/w.data", NEW.tobytes())
    monkeypatch.chdir(own.parent)
    model = mltool.load("m.onnx")
    monkeypatch.chdir(other.parent)
    assert model.constant("w").numpy().tolist() == OLD.tolist()


@posix_only("a system that removes a working directory")
def test_an_absolute_path_needs_no_working_directory(write, tmp_path, monkeypatch):
    path = write("m/w.safetensors", safetensors_file({"w": OLD}))
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert mltool.diff(path, path.parent).ok
    with pytest.raises(ModelError, match="the working directory no longer exists"):
        mltool.load("w.safetensors")
