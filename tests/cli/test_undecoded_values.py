"""What the commands say of values that mltool cannot work out."""

import json

import ml_dtypes
import numpy as np
import pytest

import mltool
from tests.commands import EXAMPLES, run
from tests.files import gguf_file, normal, onnx_model, with_header

CODES = np.arange(16, dtype=np.int8).reshape(4, 4)
SIX_BITS = {"b": {"dtype": "F6_E2M3", "shape": [32], "data_offsets": [0, 24]}}


@pytest.mark.parametrize(
    "content", [gguf_file([("b", (32,), 31, bytes(18))]), with_header(json.dumps(SIX_BITS), bytes(24))]
)
def test_a_type_without_a_decoder_is_listed_until_its_values_are_asked_for(write, content):
    path = write("model", content)
    result = run("inspect-tensor", path, "--json")
    assert (result.status, [(row["shape"], row["values"]) for row in result.rows]) == (0, [([32], None)])
    assert result.err.startswith("warning: some values are not shown")
    for asked in (["b"], ["--stats"], ["--slice", "0"], ["--dequantize"], ["--save", path.with_suffix(".npz")]):
        assert run("inspect-tensor", path, *asked).status == 2
    assert run("diff-const", path, path).status == 2


def test_a_truncated_tensor_is_trouble_in_a_listing(write):
    assert run("inspect-tensor", write("model", with_header(json.dumps(SIX_BITS), bytes(20)))).status == 2


@pytest.mark.parametrize(
    ("weights", "names", "warning"),
    [
        ({"w": CODES, "shape": np.int64([4, 4])}, [], "found no scales for w, so these are the stored integers"),
        ({"w": CODES.astype(np.int32)}, ["w"], "found no scales for w, so these are the stored integers"),
        ({"w": CODES.astype(ml_dtypes.float8_e4m3fn)}, ["w"], "found no scales for w, so these are the stored values"),
        ({"w": normal(4)}, [], "--dequantize changes nothing here: no tensor has scales"),
    ],
)
def test_dequantizing_says_what_it_left_as_stored(write, weights, names, warning):
    result = run("inspect-tensor", write("m.onnx", onnx_model([], weights)), *names, "--dequantize")
    assert (result.status, result.err.splitlines()[0]) == (0, f"warning: {warning}")


@pytest.mark.parametrize("name", ["net_int8.onnx", "net_int8.tflite"])
def test_zero_points_and_sizes_need_no_scales(name):
    assert "warning" not in run("inspect-tensor", EXAMPLES / name, "--dequantize").err


@pytest.mark.parametrize("lost", ["expected", "actual"])
def test_a_layer_that_lost_its_codes_differs_whatever_its_layout(write, lost):
    def stored(*names):
        kinds = {"p.qweight": ("I32", [2, 4], 32), "p.scales": ("F16", [1, 4], 8), "norm": ("F32", [4], 16)}
        header, end = {}, 0
        for name in names:
            dtype, shape, size = kinds[name]
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
            end += size
        return with_header(json.dumps(header), b"\x31" * end)

    sides = [stored("norm", "p.scales", "p.qweight"), stored("norm", "p.scales")]
    result = mltool.diff(*(sides if lost == "actual" else sides[::-1]), allow_converted=True)
    assert [pair.expected or pair.actual for pair in result.pairs if not pair.ok] == ["p.qweight"]


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, ml_dtypes.float8_e4m3fn])
def test_codes_without_scales_are_not_silently_compared_with_floats(dtype):
    sides = [{"w": CODES / np.float32(100)}, {"w": CODES.astype(dtype)}]
    for expected, actual in (sides, sides[::-1]):
        (pair,) = mltool.diff(expected, actual, allow_converted=True).pairs
        assert f"knows no scales for the {np.dtype(dtype).name} side" in pair.reason


def test_a_cast_that_went_wrong_is_not_taken_for_codes():
    weight = normal(8, 8)
    (pair,) = mltool.diff({"w": weight}, {"w": (-weight).astype(ml_dtypes.float8_e4m3fn)}, allow_converted=True).pairs
    assert not pair.ok
    assert pair.cause != "scales"
