"""Folders as transformers reads them."""

import json
import pickle

import pytest

import mltool
from tests.commands import EXAMPLES, run
from tests.files import normal, safetensors_file

INDEX = "model.safetensors.index.json"
SHARD = "model-00001-of-00001.safetensors"
ONNX = (EXAMPLES / "net.onnx").read_bytes()


def holding(name, **metadata):
    return safetensors_file({name: normal(2)}, metadata)


SINGLE = {"model.safetensors": holding("single")}
SHARDED = {INDEX: json.dumps({"weight_map": {"sharded": SHARD}}), SHARD: holding("sharded")}


def config(**settings):
    return {"config.json": json.dumps({"vocab_size": 7, **settings})}


@pytest.fixture
def folder_of(write, tmp_path):
    def write_folder(files):
        for name, content in files.items():
            write(f"m/{name}", content)
        return tmp_path / "m"

    return write_folder


@pytest.mark.parametrize(
    ("files", "read", "left_out"),
    [
        (config() | SINGLE | SHARDED, "single", f"{SHARD}, {INDEX}"),
        (SINGLE | {INDEX: SHARDED[INDEX]}, "single", INDEX),
        (config(transformers_weights=INDEX) | SINGLE | SHARDED, "sharded", "model.safetensors"),
        (
            config(transformers_weights="a/b.safetensors") | SINGLE | {"a/b.safetensors": holding("b")},
            "b",
            "model.safetensors",
        ),
        (SHARDED | {"model_vision.safetensors": holding("v")}, "sharded", "model_vision.safetensors"),
        (SHARDED | {"exported": ONNX}, "sharded", "exported"),
        (config() | SINGLE | {"a.onnx": ONNX, "pytorch_model.bin": "PK"}, "single", "a.onnx, pytorch_model.bin"),
        (config() | SINGLE | {"2_Dense/model.safetensors": holding("d")}, "single", "2_Dense/model.safetensors"),
        ({"w.safetensors": holding("w"), "pytorch_model.bin": "PK"}, "w", "pytorch_model.bin"),
    ],
)
def test_one_model_is_read_and_other_weights_are_named(folder_of, files, read, left_out):
    model = mltool.load(folder_of(files))
    assert [tensor.name for tensor in model.constants] == [read]
    assert [warning.partition("left out: ")[2] for warning in model.warnings] == [left_out]


def test_what_is_not_weights_gets_no_warning(folder_of):
    others = ("training_args.bin", "optimizer.pt", "rng_state_0.pth", "vocab.txt", ".cache/a.safetensors", "._a.onnx")
    assert mltool.load(folder_of(config() | SHARDED | dict.fromkeys(others, "text"))).warnings == []


@pytest.mark.parametrize(
    "command", ["summary M", "check M", "show M single", "inspect-tensor M", "match Const M", "diff-const M M"]
)
def test_every_command_shows_the_warning(folder_of, command):
    folder = folder_of(SINGLE | SHARDED)
    result = run(*[folder if word == "M" else word for word in command.split()])
    assert (result.status, f"left out: {SHARD}" in result.err) == (0, True)


def test_an_index_that_transformers_would_pass_over_gets_a_warning(folder_of):
    folder = folder_of(SINGLE | SHARDED)
    assert "transformers would load model.safetensors" in mltool.load(folder / INDEX).warnings[0]
    assert mltool.load(folder / "model.safetensors").warnings == []


@pytest.mark.parametrize(
    ("name", "has_config"),
    [("model.safetensors", True), (INDEX, True), ("named.safetensors", True), (SHARD, False), ("model.onnx", False)],
)
def test_the_config_describes_only_a_file_that_stands_for_the_folder(folder_of, name, has_config):
    others = {"named.safetensors": holding("named"), "model.onnx": ONNX}
    folder = folder_of(config(transformers_weights="named.safetensors") | SINGLE | SHARDED | others)
    assert ("config.vocab_size" in mltool.load(folder / name).metadata) == has_config


@pytest.mark.parametrize(
    "files",
    [{"model.safetensors": holding("sharded", head="sharded")}, SHARDED | {SHARD: holding("sharded", head="sharded")}],
)
def test_a_tie_may_be_in_the_metadata_of_any_file(folder_of, files):
    assert mltool.load(folder_of(files)).constant("head").name == "sharded"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (config(transformers_weights="gone.safetensors") | SINGLE, "names gone.safetensors in transformers_weights"),
        (config(transformers_weights="../m/model.safetensors") | SINGLE, "the folder has no such file"),
        (config() | SHARDED | {"model.safetensors": "version https://git-lfs"}, "git lfs pull"),
        (config() | {"pytorch_model.bin": b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"}, "its pickle breaks off"),
        (SINGLE | {"net.onnx": ONNX}, "several models"),
    ],
)
def test_no_other_file_stands_in_for_the_one_that_would_be_loaded(folder_of, files, cause):
    result = run("summary", folder_of(files))
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert cause in result.err


PICKLE = pickle.dumps({"pickled": normal(2)})


@pytest.mark.parametrize(
    ("files", "format"),
    [
        ({"source.pt": PICKLE, "net.onnx": ONNX}, "onnx"),
        ({"model.pt": PICKLE, "optimizer.pt": PICKLE}, "pytorch"),
        (config() | {"pytorch_model.bin": PICKLE, "older.pt": PICKLE}, "pytorch"),
    ],
)
def test_a_folder_means_a_pickle_only_if_it_has_no_other_model(folder_of, files, format):
    assert mltool.load(folder_of(files)).format == format


def test_of_a_tensor_in_two_shards_the_last_copy_counts(folder_of):
    old, new = normal(2), normal(2, seed=1)
    files = {
        INDEX: json.dumps({"weight_map": {"b": "2.safetensors", "a": "1.safetensors"}}),
        "1.safetensors": safetensors_file({"a": old}),
        "2.safetensors": safetensors_file({"a": new, "b": old}),
    }
    model = mltool.load(folder_of(files))
    assert model.constant("a").numpy().tolist() == new.tolist()
    assert "several shards hold a;" in model.warnings[0]


def test_an_adapter_beside_a_model_gets_a_warning_of_its_own(folder_of):
    adapter = {"adapter_config.json": "{}", "adapter_model.safetensors": holding("a")}
    assert "would apply the adapter" in mltool.load(folder_of(config() | SINGLE | adapter)).warnings[1]
