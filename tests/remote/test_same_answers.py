"""A URL works wherever a path does."""

import gzip
import struct
from urllib.parse import quote

import numpy as np
import pytest

import mltool
from tests.commands import EXAMPLES, ROOT, run
from tests.files import gguf_file, normal, onnx_model, safetensors_file, saved_by
from tests.remote.models import EVERY_FORMAT, assert_reads_alike, counting, write_shards
from tests.remote.server import Server


@pytest.fixture(scope="module")
def project():
    with Server(ROOT) as started:
        yield started.url


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_every_format(project, name):
    assert_reads_alike(f"{project}/{name}", ROOT / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w.npy", lambda values: saved_by(np.save, np.asfortranarray(values.reshape(1500, -1)))),
        ("w.npz", lambda values: saved_by(np.savez, a=values, b=values[:7])),
        ("packed.npz", lambda values: saved_by(np.savez_compressed, a=values, b=values[:7])),
        ("w.onnx", lambda values: onnx_model([], {"a": values, "b": values[:7]})),
        ("w.gguf", lambda values: gguf_file([("a", values.shape, 26, values.tobytes())])),
        ("a b%20#é?.safetensors", lambda values: safetensors_file({"a": values, "b": values[:7]})),
    ],
)
def test_a_file_of_several_requests(server, write, name, content):
    assert_reads_alike(f"{server.url}/{quote(name)}", write(name, content(counting(1500 * 1001))))


@pytest.mark.parametrize("lists_folders", [True, False])
@pytest.mark.parametrize("ending", ["", "/", "/model.safetensors.index.json"])
def test_shards_are_found_beside_the_url(server, write, lists_folders, ending):
    server.lists_folders = lists_folders
    folder = write_shards(write, "llama")
    result = run("diff-const", f"{server.url}/llama{ending}", folder, "--json")
    assert (result.status, [row["status"] for row in result.rows]) == (0, ["equal"] * 3)
    is_guessed = not lists_folders and "json" not in ending
    assert ("does not list this folder" in result.err) == is_guessed


def test_external_data_is_found_beside_the_url(server, write):
    place = [{"key": b"location", "value": b"sub/w.data"}]
    tensor = {"name": "w", "dims": [4], "data_type": 1, "data_location": 1, "external_data": place}
    write("m/sub/w.data", normal(4).tobytes())
    write("m/net.onnx", onnx_model([], {"w": tensor}))
    assert mltool.load(f"{server.url}/m/net.onnx").constant("w").numpy().tolist() == normal(4).tolist()


def test_the_parts_of_a_split_gguf_are_found_beside_the_url(server, write):
    for number in range(2):
        split = [("split.no", 2, struct.pack("<H", number)), ("split.count", 2, struct.pack("<H", 2))]
        split.append(("split.tensors.count", 5, struct.pack("<i", 2)))
        tensors = [(f"w{number}", (8,), 0, normal(8, seed=number).tobytes())]
        path = write(f"m-0000{number + 1}-of-00002.gguf", gguf_file(tensors, split))
    assert [tensor.name for tensor in mltool.load(f"{server.url}/{path.name}").constants] == ["w0", "w1"]
    assert_reads_alike(f"{server.url}/{path.name}", path)


def test_a_changed_value_is_found_at_its_place(server, write):
    values = counting(3 << 20)
    local = write("local.safetensors", safetensors_file({"w": values}))
    values[2_500_000] = -1
    write("remote.safetensors", safetensors_file({"w": values}))
    result = run("diff-const", local, f"{server.url}/remote.safetensors", "--json")
    assert (result.status, result.rows[0]["mismatches"], result.rows[0]["first"]["index"]) == (1, 1, [2_500_000])


@pytest.mark.parametrize(
    "command",
    [
        "diff-const net.safetensors net_int8.tflite --allow-converted --json",
        "diff-const net.safetensors port.npz --map port.toml --json",
        "diff net.pb net_edited.pb --json",
        "check net.onnx --rules rules.toml --json",
        "show net.pb conv/Conv2D --json",
        "readers pipeline.pb --json",
    ],
)
def test_every_path_of_a_command_may_be_a_url(project, command):
    def within(folder):
        result = run(*(f"{folder}/{word}" if "." in word else word for word in command.split()))
        return result.status, result.out.replace(folder, "")

    assert within(f"{project}/examples") == within(EXAMPLES.as_posix())
    assert within(EXAMPLES.as_posix())[1]


def test_a_tensor_is_saved_from_a_url_but_never_to_one(project, tmp_path):
    url = f"{project}/examples/net.pb"
    assert run("inspect-tensor", url, "head/bias", "--save", tmp_path / "bias.npy").status == 0
    expected = mltool.load(EXAMPLES / "net.pb").constant("head/bias").numpy()
    assert np.load(tmp_path / "bias.npy").tolist() == expected.tolist()
    assert "only local files" in run("inspect-tensor", url, "--save", f"{project}/bias.npy").err


@pytest.mark.parametrize("content", [b"", b"no model", gzip.compress(b"no model")])
def test_what_is_no_model_has_the_same_error(server, write, content):
    path = write("w.bin", content)
    url = f"{server.url}/w.bin"
    assert run("summary", url).err.replace(url, "") == run("summary", path).err.replace(str(path), "")
