import gzip
import io
import json
import shutil
import struct
import zipfile

import numpy as np
import pytest

from mltool import limits
from tests.commands import EXAMPLES, FIXTURES, run
from tests.files import gguf_file, normal, onnx_model, onnx_node, safetensors_file, saved_by, text_const, with_header


def zipped(*names):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "x")
    return file.getvalue()


def cut(data):
    return data[: len(data) * 3 // 5]


WRONG = {
    "empty.pb": (b"", "empty"),
    "pointer.onnx": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
    "page.onnx": (b"\n<!doctype html><p>Sign in", "HTML"),
    "model.tgz": (gzip.compress(b"x"), "gzip archive"),
    "model.zip": (zipped("model.onnx"), "zip archive"),
    "model.pt": (zipped("archive/data.pkl"), "its pickle"),
    "model.keras": (zipped("config.json", "model.weights.h5"), "config.json is not valid JSON"),
    "model.h5": (b"\x89HDF\r\n\x1a\n" + bytes(50), "its HDF5 structure is damaged"),
    "objects.npy": (saved_by(np.save, np.array([{}])), "pickle"),
    "wide.pbtxt": ('node { name: "a" op: "A" }'.encode("utf-16"), "UTF-16"),
    "latin.pbtxt": (b'node { name: "a" op: "A" }\n# caf\xe9\n', "line 2 is not UTF-8"),
    "labels.pbtxt": (b'item { id: 1 name: "cat" }', "fields item"),
    "broken.pbtxt": (b'node {\n  name: "a"\n  op: Relu"\n}\n', "line 3"),
    "deep.pbtxt": (b'node { op: "A" ' + b'attr { key: "f" value { func { ' * 2000, "nested"),
    "negative.pbtxt": (text_const("c", "dtype: DT_FLOAT tensor_shape { dim { size: -3 } }"), "negative dimension"),
    "short.pbtxt": (text_const("c", 'dtype: DT_INT32 tensor_content: "ab"'), "need 4 bytes, but 2"),
    "counts.gguf": (b"GGUF" + struct.pack("<IQQ", 3, 1 << 60, 0), "count"),
    "rare.gguf": (gguf_file([("w", (32,), 99, bytes(18))]), "unknown(99)"),
    "header.safetensors": (struct.pack("<Q", 1 << 60) + b'{"a": 1}', "header"),
    "twice.safetensors": (with_header('{"a": 1, "a": 2}'), "key a twice"),
    "deep.safetensors": (with_header('{"a":' + "[" * 100_000), "nested"),
    "cut.safetensors": (safetensors_file({"bias": normal(4)})[:-1], "bias: needs 16 bytes"),
    "cut.npz": (cut(saved_by(np.savez, w=normal(99))), "truncated"),
    "cut.npy": (cut(saved_by(np.save, normal(99))), "truncated"),
    "cut.index": (cut((EXAMPLES / "checkpoint/net.index").read_bytes()), "truncated"),
    "cut.json": (cut((FIXTURES / "paddle/pir/net.json").read_bytes()), "truncated"),
    "cut.pdmodel": (cut((FIXTURES / "paddle/desc/net.pdmodel").read_bytes()), "truncated"),
    **{
        f"cut_{name}": (cut((EXAMPLES / name).read_bytes()), "truncated")
        for name in ("net.pb", "net.onnx", "net_int8.tflite")
    },
}


def assert_refused(path, cause, *names):
    result = run("inspect-tensor", path, *names, "--stats", "--json")
    assert result.status == 2
    assert result.err.startswith(f"mltool: {path}: ")
    assert result.err.count("\n") == 1
    assert cause in result.err.removeprefix(f"mltool: {path}: ")


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_file_is_named_for_what_it_is(write, name):
    content, cause = WRONG[name]
    assert_refused(write(name, content), cause)


def test_a_folder_needs_exactly_one_model(tmp_path, write):
    assert_refused(tmp_path / "absent", "no such file")
    assert_refused(write("notes.txt", "notes").parent, "no model")
    shutil.copy(EXAMPLES / "net.onnx", tmp_path)
    assert run("summary", tmp_path).status == 0
    shutil.copy(EXAMPLES / "net.pb", tmp_path)
    assert_refused(tmp_path, "net.onnx, net.pb")


def external_model(location):
    entries = [{"key": b"location", "value": location.encode()}]
    tensor = {"name": "w", "dims": [2], "data_type": 1, "data_location": 1, "external_data": entries}
    return onnx_model([onnx_node("Add", ["x", "w"], "y")], {"w": tensor})


@pytest.mark.parametrize("location", ["../w.data", "sub/../../w.data", "{tmp}/w.data"])
def test_a_model_cannot_name_a_file_outside_its_folder(tmp_path, write, location):
    write("w.data", safetensors_file({"w": normal(2)}))
    location = location.format(tmp=tmp_path)
    assert_refused(write("model/m.onnx", external_model(location)), "outside")
    assert_refused(write("model/index.json", json.dumps({"weight_map": {"w": location}})), "outside")


def test_missing_data_leaves_the_graph_searchable(write):
    path = write("m.onnx", external_model("w.data"))
    assert run("match", "Add(_, Const)", path).status == 0
    assert_refused(path, "w.data")
    assert run("diff-const", path, path).status == 2
    assert run("check", path).status == 2


def test_one_unreadable_tensor_does_not_hide_the_others(write):
    path = write("g.pbtxt", WRONG["short.pbtxt"][0] + text_const("good", "dtype: DT_INT32 int_val: 7"))
    result = run("inspect-tensor", path, "--json")
    assert (result.status, [row["values"] for row in result.rows]) == (2, [[7]])
    assert run("inspect-tensor", path, "good").status == 0
    result = run("match", "Const(max > 1)", path, "--count")
    assert (result.status, result.out, result.err.count("\n")) == (2, "1\n", 1)


def test_a_damaged_checkpoint_fails_its_checksum(tmp_path):
    folder = shutil.copytree(EXAMPLES / "checkpoint", tmp_path / "copy")
    data = folder / "net.data-00000-of-00001"
    data.write_bytes(
        data.read_bytes().replace(b"cat", b"bat")[:900] + b"!" + data.read_bytes().replace(b"cat", b"bat")[901:]
    )
    assert_refused(folder, "checksum", "head.weight")
    assert_refused(folder, "checksum", "labels")
    assert run("diff-const", folder, folder).status == 2
    assert run("inspect-tensor", folder, "head.bias", "--stats").status == 0


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_fails_its_checksum(write, save):
    data = bytearray(saved_by(save, w=normal(500)))
    data[1000] ^= 1
    assert_refused(write("w.npz", bytes(data)), "checksum")


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("TEXT_BYTES", text_const("c", "dtype: DT_FLOAT")),
        ("HEADER_BYTES", safetensors_file({"w": normal(2)})),
        ("HEADER_BYTES", (EXAMPLES / "checkpoint/net.index").read_bytes()),
        ("INDEX_BLOCK_BYTES", (EXAMPLES / "checkpoint/net.index").read_bytes()),
        ("STRUCTURE_BYTES", (EXAMPLES / "net.pb").read_bytes()),
        ("INFLATED_BYTES", saved_by(np.savez_compressed, w=normal(9))),
    ],
    ids=lambda value: value if str(value).isupper() else "",
)
def test_input_past_a_limit_is_refused(write, monkeypatch, limit, content):
    monkeypatch.setattr(limits, limit, 20)
    assert_refused(write("model", content), "limit")


def test_every_unknown_field_of_a_text_graph_is_named(write):
    result = run("match", "Relu", write("g.pbtxt", 'node { name: "r" op: "Relu"\nimput: "x"\nextra { deep: 1 } }'))
    assert result.status == 0
    assert "line 2: skipped the unknown field imput; did you mean input?" in result.err
    assert "line 3: skipped the unknown field extra" in result.err
    assert "deep" not in result.err
