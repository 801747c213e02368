"""Files that torch wrote, against what torch read from them; and pickles of numpy's arrays, against numpy."""

import collections
import json
import pickle
import shutil
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest

import mltool
from mltool.errors import ModelError
from tests.commands import FIXTURES, run
from tests.fuzz_seeds.pytorch import without_checksums

FOLDER = FIXTURES / "pytorch"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def loaded(value, protocol=4):
    return mltool.load(pickle.dumps(value, protocol))


def rezipped(path, source, change=lambda members: members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(FOLDER / source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in change(members).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("file", EXPECTED)
def test_every_tensor_is_what_torch_reads(file, tmp_path):
    model = mltool.load(FOLDER / file)
    assert {name for each in model.constants for name in (each.name, *each.aliases)} == EXPECTED[file].keys()
    for name, (dtype, shape, values) in EXPECTED[file].items():
        tensor = model.constant(name)
        assert (tensor.dtype, list(tensor.shape)) == (dtype, shape), name
        if tensor.find_quantization():
            run("inspect-tensor", FOLDER / file, name, "--dequantize", "--save", tmp_path / f"{name}.npy")
            np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy").ravel(), values, rtol=1e-6)
            continue
        found = tensor.numpy().ravel()
        if found.dtype.kind == "c":
            found = found.astype(complex).view(float)
        assert found.astype(float).tolist() == values, name


@pytest.mark.parametrize("file", EXPECTED)
def test_nothing_in_a_sound_file_is_skipped_or_an_error(file):
    notes = mltool.load(FOLDER / file).warnings
    is_script = file in ("script.pt", "frozen.pt")
    assert notes == ["it is TorchScript: its weights are read, but not its code"] * is_script
    assert run("check", FOLDER / file).status == 0


def test_a_tie_is_listed_once():
    model = mltool.load(FOLDER / "module.pt")
    assert model.constant("head.weight").name == "embed.weight"
    assert model.constant("rnn.weight_ih_l0").aliases == ()


def test_what_is_no_tensor_is_metadata():
    metadata = mltool.load(FOLDER / "checkpoint.pt").metadata
    expected = {"epoch": 3, "args.lr": 0.5, "args.widths": [8, 16], "args.device": "torch.device('cpu')"}
    expected |= {"opt.param_groups.0.lr": 0.25, "args.__class__": "argparse.Namespace"}
    assert {key: metadata[key] for key in expected} == expected
    assert mltool.load(FOLDER / "module.pt").metadata["head.__class__"] == "torch.nn.modules.linear.Linear"


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_numpy_arrays(protocol):
    base = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    arrays = {
        "plain": base,
        "fortran": np.asfortranarray(base),
        "permuted": base.transpose(1, 2, 0),
        "big": base.astype(">i2"),
        "flags": base > 5,
        "narrow": base.astype(ml_dtypes.bfloat16),
        "empty": base[:0],
        "long": np.random.default_rng(0).integers(0, 256, 500_000, np.uint8),
    }
    model = loaded(arrays, protocol)
    np.testing.assert_array_equal(model.constant("long").read(300_001, 400_003), arrays["long"][300_001:400_003])
    for name, array in arrays.items():
        np.testing.assert_array_equal(model.constant(name).numpy(), array)


@pytest.mark.parametrize("protocol", [2, 4])
def test_an_array_stays_in_the_pickle(tmp_path, protocol):
    (tmp_path / "big.pdparams").write_bytes(pickle.dumps({"w": np.full(8 << 20, 1.5, np.float32)}, protocol))
    loaded({"warm": np.zeros(1)})
    tracemalloc.start()
    values = mltool.load(tmp_path / "big.pdparams").constant("w").read(4 << 20, (4 << 20) + 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.tolist() == [1.5, 1.5]
    assert peak < 4 << 20


def test_paddle_has_names_in_its_program_and_bfloat16_as_uint16():
    halves = np.array([1.5, -2], ml_dtypes.bfloat16)
    saved = {"fc.weight": halves.view(np.uint16), "inner": {"b": ("linear_0.b_0", np.ones(2))}}
    model = loaded(saved | {"StructuredToParameterName@@": {"fc.weight": "linear_0.w_0"}})
    assert model.constant("linear_0.w_0").numpy().tolist() == [1.5, -2]
    assert model.constant("linear_0.b_0").name == "inner.b"
    assert not model.metadata


def test_values_of_other_kinds():
    saved = {"classes": np.array(["cat", "dög"]), "losses": [np.float32(0.5), 2], "set": {3, 1}, "raw": b"ab"}
    saved |= {(1, "a"): 2**70, "objects": np.array([{"x": 1}]), "text": "é" * 3000, "none": None}
    assert loaded(saved).metadata == {
        "classes": ["cat", "dög"],
        "losses": [0.5, 2],
        "set": [1, 3],
        "raw": "ab",
        "(1, 'a')": 2**70,
        "objects.0.x": 1,
        "text": "é" * 3000,
        "none": None,
    }


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_numpy_scalar_as_a_key_is_spelt_as_its_value(protocol):
    model = loaded({np.int64(7): np.ones(2), np.str_("cat"): np.ones(3), "ids": {np.int32(4): "dog"}}, protocol)
    assert [each.name for each in model.constants] == ["7", "cat"]
    assert model.metadata == {"ids.4": "dog"}


def test_two_paths_with_one_spelling_are_both_listed():
    model = loaded({"a.b": np.zeros(2), "a": {"b": np.ones(2)}})
    assert [each.numpy()[0] for each in model.constants] == [0, 1]


def test_python_2_gave_an_ordered_dict_its_items_as_an_argument():
    content = b"\x80\x02ccollections\nOrderedDict\n]](U\x02lrK\x07ea\x85R."
    assert pickle.loads(content) == collections.OrderedDict(lr=7)
    assert mltool.load(content).metadata == {"lr": 7}


class Doubled:
    def __reduce__(self):
        return np.dot, (np.ones(2), 2)


def test_what_is_not_understood_is_said(tmp_path):
    model = mltool.load(pickle.dumps({"blob": bytes(5000), "dates": np.zeros(1, "M8[s]"), "w": Doubled()}) + b"xyz")
    said = " ".join(model.warnings)
    for words in ("blob (4.9 KiB of bytes)", "dates (a numpy array of M8)", "w (numpy.dot)", "skipped 3 B after"):
        assert words in said
    path = rezipped(tmp_path / "a.pt", "views.pt", lambda members: members | {"views/notes.txt": b""})
    assert mltool.load(path).warnings == ["skipped in the archive: notes.txt"]
    popped = rezipped(path, "views.pt", lambda m: m | {"views/data.pkl": m["views/data.pkl"][:-1] + b"0}."})
    assert mltool.load(popped).warnings == ["skipped 3 storages that no listed tensor is made of"]


def test_an_archive_that_was_deflated_or_has_no_checksums(tmp_path):
    deflated = rezipped(tmp_path / "a.pt", "views.pt", compression=zipfile.ZIP_DEFLATED)
    (tmp_path / "b.pt").write_bytes(without_checksums((FOLDER / "views.pt").read_bytes()))
    assert run("diff-const", deflated, tmp_path / "b.pt").status == 0


def test_a_big_endian_archive(tmp_path):
    swapped = {"views/byteorder": b"big", "views/data/0": np.arange(24, dtype=">f4").tobytes()}
    path = rezipped(tmp_path / "a.pt", "views.pt", lambda members: members | swapped)
    assert mltool.load(path).constant("row").numpy().tolist() == [20, 21, 22, 23]


def test_diff_sees_that_torchscript_has_other_code(tmp_path):
    def without_the_bias(members):
        return {name: content.replace(b"weight, bias)", b"weight, None)") for name, content in members.items()}

    assert run("diff", FOLDER / "script.pt", rezipped(tmp_path / "same.pt", "script.pt")).status == 0
    result = run("diff", FOLDER / "script.pt", rezipped(tmp_path / "other.pt", "script.pt", without_the_bias), "--json")
    assert (result.status, [row["key"] for row in result.rows]) == (1, ["__code__.sha256"])


def test_deflated_members_with_no_checksums(tmp_path):
    content = rezipped(tmp_path / "a.pt", "script.pt", compression=zipfile.ZIP_DEFLATED).read_bytes()
    (tmp_path / "a.pt").write_bytes(without_checksums(content))
    assert run("diff", FOLDER / "script.pt", tmp_path / "a.pt").status == 0


def test_diff_tells_none_from_a_key_that_is_absent(write):
    weights = {"w": np.ones(2)}
    result = run("diff", write("a.pkl", pickle.dumps(weights | {"lr": None})), write("b.pkl", pickle.dumps(weights)))
    assert "null -> absent" in result.out


def test_of_a_tensor_in_two_shards_the_last_copy_counts(write):
    for number in (1, 2):
        write(f"{number}.bin", pickle.dumps({"w": np.full(2, number), f"own{number}": np.ones(2)}))
    places = {"w": "1.bin", "own1": "1.bin", "own2": "2.bin"}
    model = mltool.load(write("pytorch_model.bin.index.json", json.dumps({"weight_map": places})))
    assert model.constant("w").numpy().tolist() == [2, 2]
    assert "several shards hold w" in model.warnings[0]


def test_shards(tmp_path):
    shutil.copy(FOLDER / "views.pt", tmp_path / "one.bin")
    shutil.copy(FOLDER / "module_legacy.pt", tmp_path / "two.bin")
    places = {"base": "one.bin", "tied": "one.bin", "0.bias": "two.bin", "lost": "two.bin", "far": "three.bin"}
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))
    model = mltool.load(tmp_path / "pytorch_model.bin.index.json")
    assert model.constant("tied").name == "base"
    assert model.constant("0.bias").numpy().tolist() == EXPECTED["module_legacy.pt"]["0.bias"][2]
    assert model.constant("lost").storage.fault == "the index places it in two.bin, which does not hold it"
    assert "cannot open three.bin" in model.constant("far").storage.fault
    assert "it is in one.bin" in run("check", tmp_path / "pytorch_model.bin.index.json", "--json").out


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: {k: v for k, v in m.items() if k != "views/data/0"}, "data/0, which the archive lacks"),
        (lambda m: m | {"views/data/0": bytes(92)}, "reaches to byte 96 of a storage of 92 bytes"),
        (lambda m: m | {"views/DATA.PKL": b"\x80\x02}."}, "two pickles"),
        (lambda m: m | {"views/data.pkl": m["views/data.pkl"][:99]}, "is it truncated?"),
    ],
)
def test_a_damaged_archive(tmp_path, change, cause):
    result = run("inspect-tensor", rezipped(tmp_path / "a.pt", "views.pt", change), "base")
    assert (result.status, cause in result.err) == (2, True)


@pytest.mark.parametrize("old", [np.float32(23).tobytes(), b"permuted"])
def test_a_changed_byte_fails_its_checksum(old):
    content = (FOLDER / "views.pt").read_bytes().replace(old, b"x" + old[1:])
    with pytest.raises(ModelError, match="checksum"):
        mltool.load(content).constant("base").numpy()


@pytest.mark.parametrize("file", ["views.pt", "views_legacy.pt"])
def test_a_file_that_was_cut_anywhere_is_said_to_be_truncated(file):
    content = (FOLDER / file).read_bytes()
    for size in range(4, len(content), 37):
        with pytest.raises(ModelError, match="truncated"):
            [each.numpy() for each in mltool.load(content[:size]).constants]


@pytest.mark.parametrize(
    ("opcodes", "cause"),
    [
        (b"\xff", "damaged at byte 2: 0xff is no opcode"),
        (b".", "a value that it has not made"),
        (b"h\x05.", "refers to value 5"),
        (b"t.", "a group that it has not begun"),
        (b"}(K\x01u.", "a key of a dict has no value"),
        (b"\x8e" + (1 << 60).to_bytes(8, "little"), "is it truncated"),
        (b"\x97.", "buffers that were saved apart"),
        (b")" + b"\x85" * 200_000 + b".", "nested past the limit of 100"),
        (b"]" + b"2\x86" * 60 + b".", "shared references expand past the limit"),
        (b"(X\x00\x00\x10\x00" + b"a" * (1 << 20) + b"2" * 1000 + b"l.", "shared references expand past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_pickle(opcodes, cause):
    with pytest.raises(ModelError, match=cause):
        mltool.load(b"\x80\x04" + opcodes)


def test_the_limit_on_opcodes(monkeypatch):
    monkeypatch.setattr("mltool.limits.PICKLE_OPCODES", 50)
    with pytest.raises(ModelError, match="limit of 50 opcodes"):
        loaded(list(range(50)))


def test_a_cycle_and_a_deep_key_do_no_harm():
    parent = {"size": 1}
    parent["child"] = {"parent": parent, "size": 2}
    assert loaded(parent).metadata == {"size": 1, "child.size": 2}
    assert mltool.load(b"\x80\x04})" + b"\x85" * 200_000 + b"K\x01s.").metadata == {"#0": 1}
