import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest

import mltool
from tests.commands import EXAMPLES, run
from tests.files import const, graph, normal, safetensors_file


def test_numpy_reads_what_was_saved(write, tmp_path, chunk_size):
    chunk_size(7)
    path = write(
        "g.pb",
        graph(
            const("a/w", normal(5, 6)), const("words", ["x", "yz"], object), const("one", 3, np.int8)
        ).SerializeToString(),
    )
    assert run("inspect-tensor", path, "--save", tmp_path / "all.npz").status == 0
    assert {name: array.tolist() for name, array in np.load(tmp_path / "all.npz").items()} == {
        "a/w": normal(5, 6).tolist(),
        "words": [b"x", b"yz"],
        "one": 3,
    }
    assert run("inspect-tensor", path, "a/w", "--slice", "1:3, 2", "--save", tmp_path / "part.npy").status == 0
    assert np.load(tmp_path / "part.npy").tolist() == normal(5, 6)[1:3, 2].tolist()


def test_a_dtype_that_the_format_lacks_is_widened_with_a_warning(write, tmp_path):
    path = write("g.pb", graph(const("w", [1.5, -3], ml_dtypes.bfloat16)).SerializeToString())
    assert "w (float32)" in run("inspect-tensor", path, "--save", tmp_path / "w.npy").err
    assert np.load(tmp_path / "w.npy").tolist() == [1.5, -3]


def test_repeated_names_lose_nothing(write, tmp_path):
    path = write("g.pb", graph(const("c", 1), const("c", 2), const("c#2", 3)).SerializeToString())
    run("inspect-tensor", path, "--save", tmp_path / "c.npz")
    assert sorted(array.item() for array in np.load(tmp_path / "c.npz").values()) == [1, 2, 3]


def test_an_input_is_never_overwritten(write, tmp_path):
    path = write("w.safetensors", safetensors_file({"w": normal(3)}))
    (tmp_path / "hard.safetensors").hardlink_to(path)
    alias = tmp_path / "W.safetensors"
    if not alias.exists():  # Where case counts, it takes a link to make it the same file.
        alias.symlink_to(path)
    for target in (path, tmp_path / "hard.safetensors", alias):
        assert "it is an input" in run("inspect-tensor", path, "--slice", "0", "--save", target).err
    with path.open("rb") as redirected:
        assert (
            subprocess.run(
                ["mltool", "inspect-tensor", "-", "--slice", "0", "--save", path], stdin=redirected
            ).returncode
            == 2
        )
    assert mltool.load(path).constant("w").shape == (3,)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("out.npz", "checksum"),
        ("out.npy", "one tensor"),
        ("out.safetensors", "cannot hold string"),
        ("out.txt", "must end in"),
    ],
)
def test_a_failed_save_leaves_what_was_there(write, tmp_path, name, cause):
    folder = shutil.copytree(EXAMPLES / "checkpoint", tmp_path / "model")
    data = folder / "net.data-00000-of-00001"
    data.write_bytes(b"!" + data.read_bytes()[1:])
    target = write(f"saved/{name}", "precious")
    result = run("inspect-tensor", folder, "--save", target)
    assert (result.status, cause in result.err) == (2, True)
    assert [(path.name, path.read_text()) for path in target.parent.iterdir()] == [(name, "precious")]


def test_a_name_cannot_climb_out_of_an_archive(write, tmp_path):
    path = write("w.safetensors", safetensors_file({"../w": normal(3)}))
    assert "not safe" in run("inspect-tensor", path, "--save", tmp_path / "w.npz").err


def test_a_backslash_in_a_name_is_no_slash(write, tmp_path):
    path = write("w.safetensors", safetensors_file({"a\\b": normal(3), "a/b": normal(4)}))
    assert run("inspect-tensor", path, "--save", tmp_path / "w.npz").status == 0
    assert {tensor.name: tensor.shape for tensor in mltool.load(tmp_path / "w.npz").constants} == {
        "a\\b": (3,),
        "a/b": (4,),
    }


def test_a_save_replaces_a_file_and_has_the_usual_permissions(write):
    target = write("saved/w.npy", "earlier")
    usual = target.stat().st_mode
    assert run("inspect-tensor", EXAMPLES / "net.pb", "head/bias", "--save", target).status == 0
    assert (list(target.parent.iterdir()), target.stat().st_mode) == ([target], usual)
    assert np.load(target).tolist() == mltool.load(EXAMPLES / "net.pb").constant("head/bias").numpy().tolist()


def test_strings_are_refused_with_the_format_that_takes_them(tmp_path):
    result = run("inspect-tensor", EXAMPLES / "checkpoint", "labels", "--save", tmp_path / "w.safetensors")
    assert (result.status, "save to .npz" in result.err) == (2, True)
    assert run("inspect-tensor", EXAMPLES / "checkpoint", "labels", "--save", tmp_path / "w.npz").status == 0
