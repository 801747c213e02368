"""mltool as a guest in a long-running process: descriptors, threads, pickles and the caller's arrays."""

import contextlib
import gc
import io
import json
import os
import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

import mltool
from mltool.files import local, standard_input
from mltool.files.descriptors import Descriptor
from mltool.formulas.language import Formula
from mltool.support.literal_warnings import literal_warnings_ignored
from tests.commands import EXAMPLES, ROOT
from tests.files import gguf_file, gguf_text, normal, safetensors_file, saved_by


def open_descriptors():
    count = 0
    for number in range(2048):
        with contextlib.suppress(OSError):
            os.fstat(number)
            count += 1
    return count


@pytest.fixture
def shards(write):
    """Their folder. The cycle collector is off meanwhile."""
    files = {f"w{at}": f"model-{at + 1:05}-of-00100.safetensors" for at in range(100)}
    for at, (name, file) in enumerate(files.items()):
        write(file, safetensors_file({name: np.float32([at])}))
    index = write("model.safetensors.index.json", json.dumps({"weight_map": files}))
    gc.collect()
    gc.disable()
    yield index.parent
    gc.enable()


def test_a_model_that_is_dropped_gives_back_its_descriptors(shards):
    before = open_descriptors()
    model = mltool.load(shards)
    tensor = model.constant("w7")
    assert open_descriptors() > before
    del model
    assert open_descriptors() == before
    assert tensor.numpy().tolist() == [7]


def test_many_models_share_one_allowance_of_descriptors(shards):
    before = open_descriptors()
    models = [mltool.load(shards) for _ in range(5)]
    for number in (70, 80, 99):
        assert [model.constant(f"w{number}").numpy().tolist() for model in models] == [[number]] * 5
    assert open_descriptors() - before <= 64 + 5


def test_a_file_past_the_allowance_is_opened_once_for_many_reads_and_closed_with_its_model(shards, monkeypatch):
    before = open_descriptors()
    with mltool.load(shards) as model:
        opened, open_file = [], local._open
        monkeypatch.setattr(local, "_open", lambda path, label: opened.append(label) or open_file(path, label))
        assert [model.constant(name).numpy().tolist() for name in ("w80", "w81") * 3] == [[80], [81]] * 3
        assert len(opened) == 2
    assert open_descriptors() == before


def test_closing_a_model_does_not_spoil_a_read_that_is_under_way(write, monkeypatch):
    model, read_into = mltool.load(write("w.npy", saved_by(np.save, np.arange(3)))), Descriptor.read_into

    def after_closing(*arguments):
        model.close()
        return read_into(*arguments)

    monkeypatch.setattr(Descriptor, "read_into", after_closing)
    assert model.constant("w").numpy().tolist() == [0, 1, 2]


def test_a_loaded_dict_does_not_follow_its_arrays():
    arrays = {"w": np.zeros(3), "scalar": np.zeros(())}
    before = mltool.load(arrays)
    for array in arrays.values():
        array += 1
    assert [pair.status for pair in mltool.diff(before, arrays).pairs] == ["different"] * 2


@pytest.mark.parametrize("name", ["net.pb", "net.onnx", "net.safetensors", "net_int8.tflite", "pipeline.pb"])
def test_every_result_can_be_pickled(name):
    path = EXAMPLES / name
    results = [mltool.summarize(path, by="module"), mltool.check(path), mltool.readers(path)]
    results.append(mltool.diff_models(EXAMPLES / "net_edited.pb", path))
    assert pickle.loads(pickle.dumps(results)) == results


def test_a_pickled_summary_describes_its_largest_tensors_without_their_values():
    summary = mltool.summarize({"w": normal(500, 40)})
    data = pickle.dumps(summary)
    (tensor,) = pickle.loads(data).largest
    assert (tensor.name, tensor.dtype, tensor.shape, tensor.dense_bytes) == ("w", np.float32, (500, 40), 80_000)
    assert len(data) < 2000
    with pytest.raises(mltool.MltoolError, match="load the model"):
        tensor.numpy()
    assert summary.largest[0].numpy().shape == (500, 40)


def test_an_array_of_the_metadata_is_pickled_as_a_list():
    tokens = (8).to_bytes(4, "little") + (2).to_bytes(8, "little") + gguf_text("a") + gguf_text("b")
    model = mltool.load(gguf_file([], [("tokens", 9, tokens)]))
    assert pickle.loads(pickle.dumps(model.metadata["tokens"])) == ["a", "b"]


def test_an_error_can_be_pickled():
    with pytest.raises(mltool.MltoolError) as caught:
        mltool.load("no_such_model.onnx")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_threads_that_overlap_leave_the_warning_filters_as_they_were():
    before, entered, left = list(warnings.filters), Event(), Event()

    def outlast():
        with literal_warnings_ignored():
            entered.set()
            left.wait()

    with ThreadPoolExecutor(1) as pool:
        with literal_warnings_ignored():
            other = pool.submit(outlast)
            entered.wait()
        left.set()
        other.result()
    assert warnings.filters == before


def test_nothing_swaps_the_warning_filters():
    assert [
        path.name for path in (ROOT / "mltool").rglob("*.py") if "with warnings.catch" in path.read_text("utf-8")
    ] == []


def test_an_unknown_escape_gives_no_warning():
    header = rb"{'descr': [('a\d', '<f4')], 'fortran_order': False, 'shape': ()}"
    with warnings.catch_warnings(action="error"):
        model = mltool.load(rb'node { name: "a\d" op: "NoOp" }')
        assert [match.name for match in mltool.match(r'_(name="a\d")', model)] == ["a\\d"]
        assert [name for name, _ in Formula(r'"a\d"').names()] == ["a\\d"]
        array = mltool.load(b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header + bytes(4))
        assert "structured" in array.constants[0].dtype


def test_piped_input_is_held_once():
    size = 24 << 20
    pipe = io.BufferedReader(io.BytesIO(bytes(size)))
    tracemalloc.start()
    source = standard_input.drain(pipe)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert source.size == size
    assert peak < 1.3 * size
