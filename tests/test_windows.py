"""What differs on Windows, and what must not."""

import json
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

import mltool
from mltool.errors import ModelError
from mltool.files.local import File
from mltool.support.wording import shell_word
from tests.commands import EXAMPLES, run
from tests.files import normal, onnx_model, safetensors_file
from tests.platforms import windows_only

VALUES = normal(4)


def with_data_in(location):
    entries = [{"key": b"location", "value": location.encode()}]
    return onnx_model(
        [], {"w": {"name": "w", "dims": [4], "data_type": 1, "data_location": 1, "external_data": entries}}
    )


def output_of(*arguments, **settings):
    return subprocess.run(["mltool", *arguments], capture_output=True, **settings)


@pytest.mark.parametrize("size", [64, 1 << 20])
def test_threads_read_each_at_its_own_offset(write, size):
    content = np.random.default_rng(0).bytes(4 * size)
    file, wrong = File(str(write("data", content)), "data"), []

    def read_often(start):
        for _ in range(200):
            if file.read(start, size) != content[start : start + size]:
                return
        wrong.remove(start)

    wrong += range(0, len(content), size)
    threads = [threading.Thread(target=read_often, args=[start]) for start in wrong]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == []


@windows_only
def test_a_large_read_does_not_wait_for_another(write):
    content = np.random.default_rng(0).bytes(1 << 20)
    file, found = File(str(write("data", content)), "data"), []
    reader = threading.Thread(target=lambda: found.append(file.read(1, len(content) - 1)))
    with file._descriptor._turn:
        reader.start()
        reader.join(60)
        assert found == [content[1:]]


@windows_only
@pytest.mark.parametrize(
    ("location", "cause"),
    [
        *((name, "lies outside") for name in (r"..\w.data", r"sub\..\..\w.data", r"\w.data", "/w.data")),
        *((name, "lies outside") for name in ("C:w.data", r"C:\w.data", r"\\.\NUL", r"\\?\C:\w.data")),
        *((name, "not a file name") for name in ("NUL", "con", r"sub\NUL", "w.data:stream", "w.data.", "w.*", ".. ")),
    ],
)
def test_a_model_names_only_files_in_its_folder(write, location, cause):
    for name in ("w.data", "model/w.data"):
        write(name, VALUES.tobytes())
    with pytest.raises(ModelError, match=cause):
        mltool.load(write("model/m.onnx", with_data_in(location))).constant("w").numpy()


@windows_only
@pytest.mark.parametrize("location", [r"sub\w.data", "sub/w.data", r".\SUB\W.Data"])
def test_a_data_file_may_be_named_as_windows_allows(write, location):
    write("sub/w.data", VALUES.tobytes())
    assert mltool.load(write("m.onnx", with_data_in(location))).constant("w").numpy().tolist() == VALUES.tolist()


@windows_only
def test_a_shard_in_another_case_is_not_said_to_be_left_out(write):
    write("Part.safetensors", safetensors_file({"w": VALUES}))
    index = write("model.safetensors.index.json", json.dumps({"weight_map": {"w": "part.safetensors"}}))
    assert mltool.load(index.parent).warnings == []


@windows_only
def test_a_path_may_be_relative_to_a_drive_or_verbatim(write, monkeypatch):
    write("a/w.data", VALUES.tobytes())
    path = write("a/m.onnx", with_data_in("w.data"))
    monkeypatch.chdir(path.parent)
    models = [mltool.load(name) for name in (f"{path.drive}m.onnx", str(path)[2:], f"\\\\?\\{path}", r"..\a\M.ONNX")]
    monkeypatch.chdir(EXAMPLES)
    assert [model.constant("w").numpy().tolist() for model in models] == [VALUES.tolist()] * 4


@windows_only
def test_a_file_can_be_replaced_once_its_model_is_closed(write):
    path, draft = (write(name, safetensors_file({"w": normal(4, seed=len(name))})) for name in ("w.safetensors", "new"))
    with mltool.load(path) as model, pytest.raises(PermissionError):
        draft.replace(path)
    draft.replace(path)
    with pytest.raises(ModelError, match="has changed since"):
        model.constant("w").numpy()


@windows_only
@pytest.mark.parametrize("name", ["w:1.npz", "what?.npz", 'a"b.npz', "a|b.npz"])
def test_a_save_refuses_a_name_that_windows_forbids(tmp_path, name):
    result = run("inspect-tensor", EXAMPLES / "net.safetensors", "--save", f"{tmp_path}\\{name}")
    assert (result.status, "Windows allows no file of this name" in result.err) == (2, True)
    assert list(tmp_path.iterdir()) == []


@windows_only
def test_a_save_over_an_open_file_leaves_it(write):
    target = write("w.npz", "earlier")
    with target.open():
        result = run("inspect-tensor", EXAMPLES / "net.safetensors", "--save", target)
    assert (result.status, "cannot save" in result.err) == (2, True)
    assert [path.read_text() for path in target.parent.iterdir()] == ["earlier"]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_pipe_gets_utf8_and_no_carriage_return(write, flags):
    name = "\u6743\u91cd.\u00e9"
    path = write(f"{name}.safetensors", safetensors_file({name: VALUES}))
    result = output_of("inspect-tensor", path, *flags, env=os.environ | {"PYTHONIOENCODING": "cp437"})
    found = json.loads(result.stdout)["name"] if flags else result.stdout.decode().split("\t")[0]
    assert (result.returncode, found, b"\r" in result.stdout + result.stderr) == (0, name, False)


def test_names_are_not_expanded_as_paths_are(write, tmp_path):
    names = ["*", "~", "%PATH%", "$PATH", "w?safetensors", "[w].safetensors"]
    path = write("w.safetensors", safetensors_file(dict.fromkeys(names, VALUES)))
    result = output_of("inspect-tensor", path, *names, "--json", cwd=tmp_path)
    assert [json.loads(line)["name"] for line in result.stdout.splitlines()] == names


@windows_only
@pytest.mark.parametrize("command", [["summary"], ["check"], ["match", "Relu"]])
def test_wildcards_in_the_paths_of_models_are_expanded(tmp_path, command):
    folder = tmp_path / "run[1]"
    folder.mkdir()
    paths = [shutil.copy(EXAMPLES / "net.onnx", folder / name) for name in ("a.onnx", "b.onnx")]
    assert run(*command, folder / "*.onnx") == run(*command, *paths)
    assert "*.pb: no such file" in run(*command, folder / "*.pb").err


def test_a_quoted_word_reaches_a_program_as_it_was():
    words = ["plain", "", "a b", "it's", "a*[0]", "a&b|c>d^e", r"C:\my models\\", r"a\"b", 'say "a&b"', "(a,b);c"]
    script = "import json, sys; print(json.dumps(sys.argv[1:]))"
    command = " ".join(map(shell_word, [sys.executable, "-c", script, *words]))
    assert json.loads(subprocess.check_output(command, shell=True)) == words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_text_files_may_be_as_notepad_and_powershell_save_them(write, encoding):
    def saved(name, text):
        return write(name, ("\ufeff" + text.replace("\n", "\r\n")).encode(encoding))

    pattern = saved("pattern.txt", "# caf\u00e9\nRelu(\n  _\n)\n")
    assert run("match", "-f", pattern, EXAMPLES / "net.onnx") == run("match", "Relu(_)", EXAMPLES / "net.onnx")
    rules = saved("rules.toml", (EXAMPLES / "rules.toml").read_text("utf-8"))
    checked = [run("check", EXAMPLES / "net.onnx", "--rules", path) for path in (rules, EXAMPLES / "rules.toml")]
    assert (checked[0].status, checked[0]) == (1, checked[1])
