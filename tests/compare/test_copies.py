"""A model of many constants is first compared in bulk. That must change no answer."""

import ml_dtypes
import numpy as np
import pytest

import mltool
from mltool.arrays.tensor import tensor_of
from mltool.compare import identical, verifier
from mltool.compare.elements.equality import begin_alike
from mltool.formats.onnx.tensors import TensorReader
from tests.commands import EXAMPLES, FIXTURES, run
from tests.compare.scenarios import changed, drawn, exchanged, net, without
from tests.files import normal, onnx_model, safetensors_file
from tests.quantized_files import Layer, saved

LARGE = normal(300, 300)
WEIGHTS = drawn({"w10": (4, 4), "w9": (4, 4), "tall": (8, 4), "bias": (4,), "one": ()}) | {
    "large": LARGE,
    "last": LARGE + 1,
    "steps": np.int64([3, 4]),
    "narrow": normal(6).astype(ml_dtypes.bfloat16),
    "empty": normal(0, 3),
}
WITH_NAN = WEIGHTS | {"narrow": changed(WEIGHTS["narrow"], 2, np.nan)}
LARGE_NAN = WEIGHTS | {"large": changed(LARGE, (299, 0), np.nan)}
CODES = {"codes": np.int8([[1, 2], [3, 4]]), "scale": np.float32(0.5)}


def gemm(flag, weights=WEIGHTS):
    return net(f"Gemm x w9 transB={flag} @layer >y", weights, unread=["bias", "steps"])


def dequantized(weights):
    return net("DequantizeLinear codes scale @dq >w; MatMul x w @product >y", weights)


PAIRS = {
    "a copy": (WEIGHTS, WEIGHTS),
    "in another order": (WEIGHTS, dict(reversed(WEIGHTS.items()))),
    "one small value": (WEIGHTS, WEIGHTS | {"bias": changed(WEIGHTS["bias"], 3, 0)}),
    "one large value": (WEIGHTS, WEIGHTS | {"last": changed(WEIGHTS["last"], (299, 299), 0)}),
    "a transposed square": (WEIGHTS, WEIGHTS | {"w9": WEIGHTS["w9"].T}),
    "the other zero": (WEIGHTS | {"one": np.float32(0.0)}, WEIGHTS | {"one": np.float32(-0.0)}),
    "exchanged": (WEIGHTS, exchanged(WEIGHTS, "large", "last")),
    "the same bytes in another shape": (WEIGHTS, WEIGHTS | {"tall": WEIGHTS["tall"].reshape(4, 8)}),
    "the same bytes in another dtype": (WEIGHTS, WEIGHTS | {"bias": WEIGHTS["bias"].view(np.int32)}),
    "one missing": (WEIGHTS, without(WEIGHTS, "bias")),
    "one extra": (without(WEIGHTS, "bias"), WEIGHTS),
    "one renamed": (WEIGHTS, without(WEIGHTS, "bias") | {"b": WEIGHTS["bias"]}),
    "NaN in both": (WITH_NAN, WITH_NAN),
    "NaN in both large ones": (LARGE_NAN, LARGE_NAN),
    "a graph": (gemm(1), gemm(1)),
    "a kernel that is read transposed": (gemm(1), gemm(0)),
    "quantized": (dequantized(CODES), dequantized(CODES)),
    "another scale": (dequantized(CODES), dequantized(CODES | {"scale": np.float32(0.25)})),
}
FLAGS = [[], ["--json"], ["--json", "--sort", "name"], ["--all"], ["--no-nan-equal"], ["--by", "layer"]]


@pytest.fixture
def assert_same_answers(monkeypatch):
    def compare(*paths):
        by_the_planner = [run("diff-const", *paths, *flags) for flags in FLAGS]
        monkeypatch.setattr(identical, "FEWEST_CONSTANTS", 1)
        assert [run("diff-const", *paths, *flags) for flags in FLAGS] == by_the_planner

    return compare


@pytest.mark.parametrize("case", PAIRS)
def test_the_answer_is_the_planners(write, assert_same_answers, case):
    contents = (safetensors_file(side) if isinstance(side, dict) else side for side in PAIRS[case])
    assert_same_answers(*map(write, ("a", "b"), contents))


@pytest.mark.parametrize(
    "path",
    [
        *(EXAMPLES / name for name in ("net.onnx", "net_int8.onnx", "checkpoint", "port.npz")),
        *(FIXTURES / "pytorch" / name for name in ("dtypes.pt", "views.pt", "quantized.pt", "checkpoint.pt")),
        FIXTURES / "forms/forms.onnx",
        FIXTURES / "keras/weights_keras2.h5",
    ],
    ids=lambda path: path.name,
)
def test_a_model_and_itself(assert_same_answers, path):
    assert_same_answers(path, path)


@pytest.mark.parametrize("case", [case for case, sides in PAIRS.items() if isinstance(sides[0], dict)])
def test_the_answer_is_the_planners_in_onnx(write, assert_same_answers, case):
    assert_same_answers(*map(write, ("a", "b"), (onnx_model([], side) for side in PAIRS[case])))


def test_equal_onnx_files_with_other_data_files(tmp_path, assert_same_answers):
    where = {"data_location": 1, "external_data": [{"key": b"location", "value": b"w.data"}]}
    external = {"name": "w", "dims": [1], "data_type": 1, "raw_data": bytes(4), **where}  # Its raw_data is not read.
    for side, value in (("a", 1), ("b", 2)):
        (tmp_path / side).mkdir()
        (tmp_path / side / "m.onnx").write_bytes(onnx_model([], {"same": normal(2), "w": external}))
        (tmp_path / side / "w.data").write_bytes(np.float32(value).tobytes())
    paths = tmp_path / "a/m.onnx", tmp_path / "b/m.onnx"
    assert_same_answers(*paths)
    assert run("diff-const", *paths, "--json").rows[0]["max_abs"] == 1


def test_an_initializer_that_both_files_spell_alike_is_read_once(write, monkeypatch):
    def dense(reader, message, name):
        read.append(name)
        return real_dense(reader, message, name)

    read, real_dense = [], TensorReader.dense
    monkeypatch.setattr(TensorReader, "dense", dense)
    content = onnx_model([], {f"w{number}": normal(2, seed=number) for number in range(1000)})
    assert mltool.diff(write("a", content), write("b", content)).ok
    assert read.count("w1") == 1


def test_a_truncated_copy(write, assert_same_answers):
    content = safetensors_file(without(WEIGHTS, "empty"))
    assert_same_answers(write("a", content), write("b", content[:-3]))


def test_a_config_that_calls_for_quantized_weights(tmp_path, assert_same_answers):
    # The config is read only beside a tensor that could hold codes.
    tensors = {"lm_head.weight": normal(4, 8), "positions": np.int32([0, 1])}
    scheme = {"targets": ["Linear"], "weights": {"num_bits": 8, "strategy": "channel"}}
    config = {"quant_method": "compressed-tensors", "format": "int-quantized", "config_groups": {"a": scheme}}
    folders = saved(tmp_path / "a", Layer(tensors, None)), saved(tmp_path / "b", Layer(tensors, config))
    assert "does not have it in ignore" in run("diff-const", *folders, "--json").rows[0]["doubt"]
    assert_same_answers(*folders)


def test_the_planner_compares_nothing_twice(monkeypatch):
    def compare(rounding, tolerance):
        compared.append(rounding.expected.constant.name)
        return real_compare(rounding, tolerance)

    compared, real_compare = [], verifier.compare
    monkeypatch.setattr(verifier, "compare", compare)
    weights = {f"w{number}": normal(2, seed=number) for number in range(1000)} | {"large": LARGE, "last": LARGE + 1}
    assert (mltool.diff(weights, weights).ok, compared) == (True, [])
    assert not mltool.diff(weights, weights | {"last": LARGE + 2}).ok
    assert compared == ["last"]


def test_a_model_that_was_trained_in_part_is_settled_in_bulk_and_read_once(monkeypatch):
    def are_identical(left, right):
        read.append(left.name)
        return real_are_identical(left, right)

    read, real_are_identical = [], identical._are_identical
    monkeypatch.setattr(identical, "_are_identical", are_identical)
    trained = {f"t{number}": np.float32([number]) for number in range(500)}
    frozen = {f"f{number}": np.float32([number]) for number in range(500)}
    for before in ({"large": LARGE} | trained | frozen, trained | frozen | {"large": LARGE}):
        read.clear()
        pairs = mltool.diff(before, before | {name: each + 2 for name, each in trained.items()}).pairs
        assert (sum(pair.ok for pair in pairs), read.count("large")) == (501, 1)


@pytest.mark.filterwarnings("error")
def test_a_glance_at_a_signalling_nan_gives_no_warning():
    tensor = tensor_of("w", np.uint32([0x7F800001] * 2).view(np.complex64))
    assert not begin_alike(tensor, tensor)


def test_a_model_that_was_trained_as_a_whole_is_left_to_the_planner(monkeypatch):
    monkeypatch.setattr(identical, "_compare_all", None)
    weights = {f"w{number}": np.float32([number]) for number in range(1000)}
    pairs = mltool.diff(weights, {name: each + 2 for name, each in weights.items()}).pairs
    assert [pair.max_abs for pair in pairs] == [2] * 1000
