"""Folders with something missing or broken: an index, a shard, a link or a config."""

import json
import pickle

import numpy as np
import pytest

import mltool
from tests.commands import run
from tests.files import normal, onnx_model, safetensors_file
from tests.platforms import needs_links

ONNX = onnx_model([], {"w": normal(2)})


def shard(number, total=2):
    return f"model-{number:05}-of-{total:05}.safetensors"


def holding(name):
    return safetensors_file({name: normal(2)})


@pytest.fixture
def folder_of(write, tmp_path):
    def write_folder(files, name="m"):
        (tmp_path / name).mkdir()
        for file, content in files.items():
            write(f"{name}/{file}", content)
        return tmp_path / name

    return write_folder


@pytest.mark.parametrize(
    ("name", "content"),
    [(shard(2), holding("b")), ("pytorch_model-00002-of-00002.bin", pickle.dumps({"b": normal(2)}))],
)
def test_a_lone_shard_says_that_it_is_a_part(write, name, content):
    assert "shard 2 of 2" in mltool.load(write(name, content)).warnings[0]


def test_the_only_shard_is_the_whole(write):
    path = write(shard(1, 1), holding("a"))
    assert mltool.load(path).warnings == mltool.load(path.parent).warnings == []


@pytest.mark.parametrize("numbers", [(1, 2), (0, 1, 2)])
def test_shards_without_an_index_are_one_model(folder_of, numbers):
    model = mltool.load(folder_of({shard(number): holding(f"w{number}") for number in numbers}))
    assert [tensor.name for tensor in model.constants] == [f"w{number}" for number in numbers]
    assert model.warnings == [f"its {len(numbers)} shards have no index, which transformers needs; all are read"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({shard(1): holding("a")}, "lacks number 2"),
        ({shard(0): holding("a"), shard(1): holding("b")}, "lacks number 2"),
        ({shard(1): holding("a"), shard(2): "version https://git-lfs"}, shard(2)),
        ({shard(1): holding("a"), shard(2): holding("a")}, "both hold a"),
        ({shard(1): holding("a"), shard(2): holding("b"), shard(1, 1): holding("c")}, "several models"),
        ({"net.onnx": "version https://git-lfs", "README.md": "A net"}, "net.onnx: it is a Git LFS pointer"),
        ({"net.tflite": ""}, "net.tflite: the file is empty"),
        ({"model.safetensors.index.json": '// edited by hand\n{"weight_map": {}}'}, "JSON has no comments"),
        ({"README.md": "A net", "optimizer.pt": "?"}, "no model in this folder"),
    ],
)
def test_the_error_names_what_is_wrong(folder_of, files, cause):
    result = run("summary", folder_of(files))
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert cause in result.err


@pytest.mark.parametrize("target", ["absent", "weights"])
@needs_links
def test_a_folder_whose_only_file_cannot_be_opened(folder_of, target):
    folder = folder_of({})
    (folder / "weights").symlink_to(target)
    assert "cannot open weights" in run("summary", folder).err


@needs_links
def test_a_link_loop_does_not_spoil_a_folder(folder_of):
    folder = folder_of({"w.safetensors": holding("w"), "sub/notes": ""})
    for name in ("loop", "sub/loop", "other.onnx"):
        (folder / name).symlink_to(folder / name)
    assert [warning.partition("left out: ")[2] for warning in mltool.load(folder).warnings] == ["other.onnx"]


def test_two_configs_that_cannot_be_read_are_not_equal(folder_of):
    folders = [
        folder_of({"model.safetensors": holding("w"), "config.json": f'{{"rope_theta": {base},}}'}, base)
        for base in ("10000", "500000")
    ]
    result = run("diff", *folders)
    assert result.status == 2
    assert "config.json: it is not valid JSON" in result.err
    assert run("diff-const", *folders).status == 0


@pytest.mark.parametrize("config", ['{"peft_type": "LORA",}', json.dumps({"r": 2})])
def test_a_broken_adapter_config_is_not_called_absent(folder_of, write, config):
    adapter = folder_of({"adapter_model.safetensors": holding("a"), "adapter_config.json": config})
    base = write("base.onnx", ONNX)
    result = run("diff-const", base, base, "--lora", adapter)
    assert (result.status, "cannot be read, or gives no peft_type" in result.err) == (2, True)


def test_pickled_shards_need_no_index_either(folder_of):
    files = {f"pytorch_model-0000{n}-of-00002.bin": pickle.dumps({f"w{n}": np.ones(n)}) for n in (1, 2)}
    model = mltool.load(folder_of(files))
    assert [(tensor.name, tensor.elements) for tensor in model.constants] == [("w1", 1), ("w2", 2)]
