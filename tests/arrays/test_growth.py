"""Transposed storage is read a few times at most, and strings in chunks of a bounded size."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mltool
from mltool.arrays import bands, boxes, storage, streaming
from mltool.arrays.boxes import Strides
from mltool.arrays.dtypes import INT64
from mltool.arrays.storage import InMemory, Strings
from mltool.arrays.tensor import Tensor
from mltool.arrays.views import Strided
from mltool.files.local import File
from mltool.files.sources import Memory
from mltool.tensors.digest import values_digest
from mltool.tensors.slicing import sliced
from tests.commands import run
from tests.files import normal


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, read_into = [], File.read_into

    def counted(self, offset, target):
        sizes.append(len(target))
        read_into(self, offset, target)

    monkeypatch.setattr(File, "read_into", counted)
    return sizes


@pytest.mark.parametrize(
    ("command", "passes"),
    [
        ("inspect-tensor F --stats", 1),
        ("inspect-tensor F --stats --slice 1:,::2", 1),
        ("inspect-tensor F --save OUT", 1),
        ("summary F --full", 1),
        ("diff-const F F", 2),
    ],
)
def test_fortran_order_costs_no_pass_for_each_chunk(command, passes, tmp_path, chunk_size, bytes_read):
    array = normal(300, 400).T
    np.save(tmp_path / "f.npy", array)
    chunk_size(2000)
    paths = {"F": tmp_path / "f.npy", "OUT": tmp_path / "out.npy"}
    assert (
        run(*(paths.get(word, word) for word in command.split()), *["--max-values=0"] * ("insp" in command)).status == 0
    )
    assert sum(bytes_read) < (passes + 0.5) * array.nbytes


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_fortran_order_gives_the_answers_of_numpy(save, tmp_path, chunk_size):
    array = normal(7, 30, 11)
    changed = array.copy()
    changed[2, 29, 1] += 1
    changed[5, 0, 0] += 2
    save(path := tmp_path / "f.npz", w=np.asfortranarray(array))
    chunk_size(50)
    (row,) = run("inspect-tensor", path, "--stats", "--json").rows
    assert (row["stats"]["min"], row["stats"]["mean"]) == pytest.approx((array.min(), array.mean(dtype=float)))
    (pair,) = mltool.diff(path, {"w": changed}).pairs
    assert (pair.mismatches, pair.first.index) == (2, (2, 29, 1))
    assert mltool.diff({"w": array}, path).ok


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-9, 9)), min_size=2, max_size=4), st.integers(1, 30))
def test_any_strides_read_in_bands_give_what_numpy_gives(axes, band):
    stored = np.arange(300)
    shape, strides = tuple(size for size, _ in axes), tuple(stride for _, stride in axes)
    wanted = np.lib.stride_tricks.as_strided(stored[150:], shape, [stride * 8 for stride in strides])
    tensor = Tensor("t", INT64, shape, Strided(InMemory(stored), Strides(shape, strides, 150), is_whole=False))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "CHUNK", 3)
        patch.setattr(bands, "BAND_BYTES", 8 * band)
        patch.setattr(boxes, "_MOST_RUNS", 2)
        assert np.concatenate(list(tensor.chunks())).tolist() == wanted.ravel().tolist()
        for values, span in tensor.scan(lambda *piece: piece):
            assert values.tolist() == wanted.ravel()[span.start : span.stop].tolist()
        assert sorted(tensor.in_stored_order().numpy().ravel()) == sorted(wanted.ravel())
        assert sliced(tensor, (slice(None, None, -2), 0)).numpy().tolist() == wanted[::-2, 0].tolist()
        digest = values_digest(tensor)
    assert digest == values_digest(mltool.load({"t": wanted}).constant("t"))


def test_a_damaged_transposed_member_fails_its_checksum(tmp_path, chunk_size):
    np.savez(path := tmp_path / "f.npz", w=np.ones((30, 40), np.float32).T)
    path.write_bytes(path.read_bytes().replace(np.float32(1).tobytes(), np.float32(2).tobytes(), 1))
    chunk_size(50)
    assert "checksum" in run("inspect-tensor", path, "--stats").err


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("command", ["summary S --full", "diff-const S S", "inspect-tensor S --save OUT"])
def test_wide_strings_are_not_held_whole(command, order, tmp_path, monkeypatch):
    strings = np.char.add(np.arange(4000).astype("S8"), b"x" * 3992).reshape(50, 80).copy(order)
    paths = {"S": tmp_path / "s.npy", "OUT": tmp_path / "out.npy"}
    np.save(paths["S"], strings)
    arguments = [paths.get(word, word) for word in command.split()]
    monkeypatch.setattr(storage, "CHUNK_BYTES", 1 << 17)
    run(*arguments)  # Imports would count.
    tracemalloc.start()
    status = run(*arguments).status
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == 0
    assert peak < strings.nbytes / 4
    assert "OUT" not in command or (np.load(paths["OUT"]) == strings).all()


def test_strings_of_many_lengths_are_cut_by_their_bytes(monkeypatch):
    monkeypatch.setattr(storage, "CHUNK_BYTES", 10)
    strings = Strings(Memory(bytes(50)), np.cumsum([0, 4, 6, 1, 30, 0, 9]))
    assert [span[:2] for span in streaming.spans(6, None, strings.most_at_once)] == [(0, 2), (2, 3), (3, 4), (4, 6)]
