"""Keras files that Keras wrote (see make_keras.py), and damaged or hostile ones that h5py makes here."""

import json
import shutil
import struct
import zipfile

import h5py
import numpy as np
import pytest

import mltool
from tests.commands import FIXTURES, on_terminal, run

KERAS = FIXTURES / "keras"
EXPECTED = json.loads((KERAS / "expected.json").read_text())
TANGLED = ["tangled.keras", "tangled_keras2.h5", "tangled_keras2.keras"]


def unpacked(name, folder):
    with zipfile.ZipFile(KERAS / name) as archive:
        archive.extractall(folder)
    return folder


def edited(name, folder, edit):
    config = json.loads((unpacked(name, folder) / "config.json").read_text())
    edit({layer["name"]: layer for layer in config["config"]["layers"]})
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def refusal(path):
    result = run("inspect-tensor", path, "--stats")
    assert result.status == 2
    assert "a bug in mltool" not in result.err
    return result.err


def require_weights(path, weights):
    with mltool.load(path) as model:
        for name, values in weights.items():
            np.testing.assert_array_equal(model.constant(name).numpy(), np.float32(values), name)


def producers(node):
    return [value.node.name for value in node.inputs if value.node.kind != "constant"]


@pytest.mark.parametrize("name", EXPECTED)
def test_weights_answer_to_their_keras_paths(name):
    require_weights(KERAS / name, EXPECTED[name])


def test_a_screen_lists_keras_paths_and_a_pipe_stored_names():
    assert "dense_1/kernel" in on_terminal("inspect-tensor", KERAS / "small.keras").out
    assert run("inspect-tensor", KERAS / "small.keras").out.startswith("layers/conv2d/vars/0\t")


def test_a_node_shows_its_variables_by_their_keras_paths():
    assert "dense_1/kernel" in on_terminal("show", KERAS / "small.keras", "dense_1").out


def test_a_folder_is_read_as_its_archive(tmp_path):
    require_weights(unpacked("small.keras", tmp_path), EXPECTED["small.keras"])
    assert run("diff", KERAS / "small.keras", tmp_path).status == 0


def test_a_deflated_archive_is_read(tmp_path):
    packed = shutil.make_archive(tmp_path / "again", "zip", unpacked("small.keras", tmp_path / "parts"))
    require_weights(packed, EXPECTED["small.keras"])


def test_shards_are_one_model():
    weights = dict(EXPECTED["small.keras"])
    weights["norm/0"] = weights.pop("norm/beta")  # Only a config tells that it is not gamma.
    require_weights(KERAS / "shards" / "small.weights.json", weights)
    assert "one shard" in run("summary", KERAS / "shards" / "small_00001.weights.h5").err


def test_a_missing_shard_is_named(tmp_path):
    shutil.copytree(KERAS / "shards", tmp_path, dirs_exist_ok=True)
    (tmp_path / "small_00001.weights.h5").unlink()
    assert "small_00001.weights.h5" in refusal(tmp_path / "small.weights.json")


@pytest.mark.parametrize("name", TANGLED)
def test_each_call_of_a_layer_is_a_node(name):
    with mltool.load(KERAS / name) as model:
        assert producers(model.node("tower")) == ["left"]
        assert producers(model.node("tower#2")) == ["right"]
        assert [value.node.name for value in model.graphs[0].outputs] == ["both", "tower#2"]
        product, value = (each.node for each in model.node("attend").inputs[:2])
        assert (value.name, model.node("attend").roles[1]) == ("tower#2", "value")
        assert producers(product) == ["tower"]
        assert product.inputs[1].node.constant.numpy() == 2
        assert model.node("project").roles == ("inputs", "kernel", "bias")
    assert run("check", KERAS / name, "--json").rows == []


@pytest.mark.parametrize("name", TANGLED)
def test_a_lambda_stays_undecoded(name):
    with mltool.load(KERAS / name) as model:
        assert "bytecode" in str(model.node("shift").attributes["function"])


def test_a_config_gives_attributes():
    pattern = 'Dense(Dense(Flatten, ..., activation="relu"), ..., units=3, kernel_initializer="GlorotUniform")'
    assert [row["name"] for row in run("match", pattern, KERAS / "small.keras", "--json").rows] == ["dense"]
    with mltool.load(KERAS / "tangled.keras") as model:
        assert model.node("both").attributes["layer.units"] == 2
        assert model.node("project").outputs[0].name == "project"
        assert model.node("attend").outputs[0].shape == (None, 3, 2)


def test_an_old_sequential_gets_an_input(tmp_path):
    layers = [{"class_name": "Dense", "config": {"name": "only", "batch_input_shape": [None, 2]}}]
    with h5py.File(tmp_path / "old.h5", "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": layers})
        group = file.create_group("model_weights/only")
        group.parent.attrs["layer_names0"], group.attrs["weight_names"] = [b"only"], [b"only_W:0", b"only_b:0"]
        group["only_W:0"], group["only_b:0"] = np.eye(2), np.ones(2)
    with mltool.load(tmp_path / "old.h5") as model:
        assert model.graphs[0].inputs[0].shape == (None, 2)
        assert model.node("only").roles == ("inputs", "kernel", "bias")


def test_both_forms_of_a_model_are_one_model():
    assert run("diff", KERAS / "small.keras", KERAS / "small.h5").status == 0


def test_diff_sees_a_setting(tmp_path):
    folder = edited("small.keras", tmp_path, lambda layers: layers["norm"]["config"].update(epsilon=0.5))
    (row,) = run("diff", KERAS / "small.keras", folder, "--json").rows
    assert (row["key"], row["before"], row["after"]) == ("epsilon", 0.01, 0.5)


def test_check_finds_a_layer_that_is_not_there(tmp_path):
    def rewire(layers):
        layers["dense"]["inbound_nodes"][0]["args"][0]["config"]["keras_history"][0] = "gone"

    assert "gone" in run("check", edited("small.keras", tmp_path, rewire)).out


@pytest.mark.parametrize(("epsilon", "status"), [(0.01, 0), (0.001, 1)])
def test_a_norm_is_folded_with_its_own_epsilon(tmp_path, epsilon, status):
    np.savez(tmp_path / "folded.npz", **folded(epsilon))
    assert run("diff-const", KERAS / "small.keras", tmp_path / "folded.npz", "--allow-converted").status == status


def test_an_epsilon_may_be_an_integer(tmp_path):
    np.savez(tmp_path / "folded.npz", **folded(1))
    source = edited("small.keras", tmp_path / "a", lambda layers: layers["norm"]["config"].update(epsilon=1))
    assert run("diff-const", source, tmp_path / "folded.npz", "--allow-converted").status == 0


def test_a_norm_is_not_folded_past_an_activation(tmp_path):
    np.savez(tmp_path / "folded.npz", **folded(0.01))
    source = edited("small.keras", tmp_path / "a", lambda layers: layers["stem"]["config"].update(activation="relu"))
    assert run("diff-const", source, tmp_path / "folded.npz", "--allow-converted").status == 1


def test_a_users_class_is_not_taken_for_its_namesake(tmp_path):
    np.savez(tmp_path / "folded.npz", **folded(0.01))
    source = edited("small.keras", tmp_path / "a", lambda layers: layers["norm"].update(module="mine"))
    assert run("diff-const", source, tmp_path / "folded.npz", "--allow-converted").status == 1


def test_a_layer_without_its_variables_is_named(tmp_path):
    with h5py.File(unpacked("small.keras", tmp_path) / "model.weights.h5", "r+") as file:
        del file["layers/conv2d"]
    assert "found no variables for stem" in run("summary", tmp_path).err


@pytest.mark.parametrize(("first", "is_state"), [(np.int64(7), True), (np.ones((2, 2), "f4"), False)])
def test_an_optimizer_is_told_by_its_count_of_steps(tmp_path, first, is_state):
    with h5py.File(tmp_path / "gan.weights.h5", "w") as file:
        file["d_optimizer/vars/0"], file["d_optimizer/vars/1"] = first, np.ones(2, "f4")
    with mltool.load(tmp_path / "gan.weights.h5") as model:
        assert ("d_optimizer/vars/1" in model.training_state) == is_state


def folded(epsilon):
    weights = {name: np.float32(values) for name, values in EXPECTED["small.keras"].items()}
    scale = 1 / np.sqrt(weights.pop("norm/moving_variance") + np.float32(epsilon))
    weights["stem/kernel"] *= scale
    weights["stem/bias"] = weights.pop("norm/beta") - weights.pop("norm/moving_mean") * scale
    return weights


@pytest.mark.parametrize("damage", ["absent", "cut"])
def test_the_graph_is_searchable_without_its_weights(tmp_path, damage):
    weights = unpacked("small.keras", tmp_path) / "model.weights.h5"
    if damage == "cut":
        weights.write_bytes(weights.read_bytes()[:5000])
    else:
        weights.unlink()
    result = run("match", "Dense", tmp_path, "--count")
    assert result.out.strip() == "2"
    assert "model.weights.h5" in result.err
    assert run("diff-const", tmp_path, KERAS / "small.keras").status == 2


@pytest.mark.parametrize("name", ["small.keras", "small.h5"])
def test_a_cut_file_is_called_truncated(tmp_path, name):
    (tmp_path / name).write_bytes((KERAS / name).read_bytes()[:9000])
    assert "truncated" in refusal(tmp_path / name)


def test_a_changed_weight_fails_the_checksum_of_its_archive(tmp_path):
    content, stored = (KERAS / "small.keras").read_bytes(), np.float32(EXPECTED["small.keras"]["dense/bias"]).tobytes()
    (tmp_path / "bad.keras").write_bytes(content.replace(stored, bytes(len(stored))))
    assert "checksum" in refusal(tmp_path / "bad.keras")


def test_a_heap_that_libhdf5_would_never_leave_is_refused(tmp_path):
    content = bytearray((KERAS / "small.h5").read_bytes())
    struct.pack_into("<16x", content, content.index(b"GCOL") + 16)  # Its first object becomes free space of size 0.
    (tmp_path / "bad.h5").write_bytes(content)
    assert "heap of strings" in refusal(tmp_path / "bad.h5")


def _virtual(group, other):
    layout = h5py.VirtualLayout((2,), "f4")
    layout[:] = h5py.VirtualSource(other, "values", (2,))
    group.create_virtual_dataset("0", layout)


WAYS_OUT = {
    "link to another file": lambda group, other: group.__setitem__("0", h5py.ExternalLink(other, "values")),
    "soft link": lambda group, other: group.__setitem__("0", h5py.SoftLink("/elsewhere")),
    "data in another file": lambda group, other: group.create_dataset("0", (2,), "f4", external=[(other, 0, 8)]),
    "virtual dataset": _virtual,
    "second link to a group": lambda group, other: group.__setitem__("loop", group),
    "nested more than": lambda group, other: group.create_group("a/" * 120),
}


@pytest.mark.parametrize("cause", WAYS_OUT)
def test_what_leads_elsewhere_is_refused(tmp_path, cause):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["values"] = np.ones(2, "f4")
    with h5py.File(tmp_path / "bad.weights.h5", "w") as file:
        WAYS_OUT[cause](file.create_group("vars"), str(tmp_path / "other.h5"))
    assert cause in refusal(tmp_path / "bad.weights.h5")


@pytest.mark.parametrize(
    "options", [{"compression": "gzip", "chunks": (2, 2)}, {"compression": "lzf"}, {"dtype": ">f4"}, {"dtype": "c8"}]
)
def test_other_ways_to_store_a_dataset(tmp_path, options):
    values = np.arange(15, dtype="f4").reshape(5, 3)
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file.create_dataset("values", data=values.astype(options.get("dtype", "f4")), **options)
        file["words"], file["flags"] = [b"ab", b"c"], [True, False]
    with mltool.load(tmp_path / "other.h5") as model:
        np.testing.assert_array_equal(model.constant("values").read(4, 11), np.arange(4, 11))
        assert model.constant("words").numpy().tolist() == [b"ab", b"c"]
        assert model.constant("flags").numpy().tolist() == [True, False]
        assert "only listed" in model.warnings[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"shape": (2,), "dtype": "f4"}, "never written"), ({"data": [1], "scaleoffset": 0}, "filter")],
)
def test_a_dataset_that_is_not_read_says_why(tmp_path, options, cause):
    with h5py.File(tmp_path / "odd.weights.h5", "w") as file:
        file.create_dataset("vars/0", **options)
    assert cause in refusal(tmp_path / "odd.weights.h5")


def test_a_config_may_not_be_nested_without_end(tmp_path):
    deep = json.loads("[" * 200 + "]" * 200)
    assert "nested" in refusal(edited("small.keras", tmp_path, lambda layers: layers["norm"]["config"].update(x=deep)))
