"""Whole answers that programs rely on: each key with its value, and the exit status. Later releases may only add keys.

The models are small enough for every number to be worked out in the head.
"""

import json
import math

import numpy as np
import pytest

import mltool
from tests.commands import run
from tests.files import const, graph, onnx_model, onnx_node, safetensors_file


def floats(values, dtype=np.float32):
    return np.array(values, dtype)


def assert_holds(found, wanted):
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            assert_holds(found[key], value)
    elif isinstance(wanted, list):
        for item, value in zip(found, wanted, strict=True):
            assert_holds(item, value)
    else:
        assert found == (pytest.approx(wanted, rel=1e-6) if isinstance(wanted, float) else wanted)


@pytest.fixture
def weights(write):
    return lambda name, arrays: write(f"{name}.safetensors", safetensors_file(arrays))


KERNEL = floats([[1, 2, 3], [4, 5, 6]])
ANCHOR = {"anchor": floats([7, 8])}
SAME = {"mismatches": 0, "first": None, "max_abs": 0.0, "rel_l2": 0.0, "cosine": 1.0}
UNPAIRED = dict.fromkeys(("paired_by", "mismatches", "first", "max_abs", "rel_l2", "cosine")) | {"transforms": []}
# [3, 4] against [3, 5]
ONE_OFF = {"max_abs": 1.0, "rel_l2": 0.2, "cosine": 29 / (5 * math.sqrt(34))}
# The two sides, the line, and the exit status: plain, with --allow-converted, and with --common.
VERDICTS = {
    "equal": (
        {"w": KERNEL},
        {"w": KERNEL},
        {"expected": "w", "actual": "w", "status": "equal", "transforms": [], "paired_by": "name", "elements": 6}
        | SAME,
        (0, 0, 0),
    ),
    "one element": (
        {"w": floats([3, 4])},
        {"w": floats([3, 5])},
        {"status": "different", "mismatches": 1, "first": {"index": [1], "expected": 4.0, "actual": 5.0}} | ONE_OFF,
        (1, 1, 1),
    ),
    "renamed": (
        {"w": KERNEL},
        {"v": KERNEL},
        {"actual": "v", "status": "converted", "transforms": ["renamed"], "paired_by": "value"} | SAME,
        (1, 0, 1),
    ),
    "transposed": ({"w": KERNEL}, {"w": KERNEL.T}, {"status": "converted", "transforms": ["transposed"]}, (1, 0, 1)),
    "reshaped": ({"w": KERNEL}, {"w": KERNEL.ravel()}, {"status": "converted", "transforms": ["reshaped"]}, (1, 0, 1)),
    "cast": (
        {"w": floats([1 + 2**-12, 2])},
        {"w": floats([1, 2], np.float16)},
        {"status": "converted", "transforms": ["cast"], "mismatches": 0, "max_abs": 2.0**-12},
        (1, 0, 1),
    ),
    "another size": (
        {"w": floats([1, 2])},
        {"w": floats([3, 4, 5])},
        {"status": "different", "paired_by": "name", "elements": 2},
        (1, 1, 1),
    ),
    "a missing weight": (
        {"w": KERNEL},
        {},
        {"expected": "w", "actual": None, "status": "missing", "elements": 6} | UNPAIRED,
        (1, 1, 0),
    ),
    "a missing counter": (
        {"bn.num_batches_tracked": np.array(9)},
        {},
        {"actual": None, "status": "missing", "elements": 1} | UNPAIRED,
        (1, 0, 0),
    ),
    "a new weight": (
        {},
        {"w": KERNEL},
        {"expected": None, "actual": "w", "status": "extra", "elements": 6} | UNPAIRED,
        (1, 1, 0),
    ),
}


@pytest.mark.parametrize("case", VERDICTS)
def test_a_verdict(weights, case):
    expected, actual, line, statuses = VERDICTS[case]
    paths = weights("expected", expected | ANCHOR), weights("actual", actual | ANCHOR)
    for flags, status in zip(([], ["--allow-converted"], ["--common"]), statuses, strict=True):
        result = run("diff-const", *paths, "--json", *flags)
        (row,) = [row for row in result.rows if row["expected"] != "anchor"]
        assert result.status == status
        assert_holds(row, line | {"ok": status == 0})


@pytest.mark.parametrize(
    ("flags", "status"), [("--atol 1", "close"), ("--rtol 0.25", "close"), ("--atol 0.9", "different")]
)
def test_a_tolerance(weights, flags, status):
    paths = weights("expected", {"w": floats([3, 4])}), weights("actual", {"w": floats([3, 5])})
    assert_holds(run("diff-const", *paths, "--json", *flags.split()).rows, [{"status": status} | ONE_OFF])


def test_the_worst_line_comes_first(weights):
    expected = weights("expected", {"same": KERNEL, "near": floats([3, 4]), "far": floats([1, 0]), "lost": KERNEL[0]})
    actual = weights("actual", {"same": KERNEL, "near": floats([3, 5]), "far": floats([1, 9])})
    assert [row["expected"] for row in run("diff-const", expected, actual, "--json").rows] == [
        "far",
        "near",
        "lost",
        "same",
    ]


def test_a_folded_norm(weights, write):
    """The factors are 2 / sqrt(1) and 3 / sqrt(4), with an epsilon of 1e-5."""
    norm = {"weight": [2, 3], "bias": [1, -1], "running_mean": [0.5, 2], "running_var": [1 - 1e-5, 4 - 1e-5]}
    source = {"conv.weight": KERNEL.reshape(2, 3, 1, 1)} | {f"bn.{key}": floats(value) for key, value in norm.items()}
    folded = {"k": floats([[2, 4, 6], [6, 7.5, 9]]).reshape(2, 3, 1, 1), "b": floats([0, -4])}
    export = write("export.onnx", onnx_model([onnx_node("Conv", ["x", "k", "b"], "y")], folded, ["y"]))
    result = run("diff-const", weights("source", source), export, "--allow-converted", "--json")
    assert result.status == 0
    assert {(row["status"], *row["transforms"]) for row in result.rows} == {("converted", "renamed", "folded")}
    assert {row["expected"]: row["actual"] for row in result.rows} == {
        **dict.fromkeys(("conv.weight", "bn.weight", "bn.running_var"), "k"),
        **dict.fromkeys(("bn.bias", "bn.running_mean"), "b"),
    }


@pytest.fixture
def quantized(write):
    nodes = [
        onnx_node("DequantizeLinear", ["w_quantized", "scale"], "real", "dequantize", axis=1),
        onnx_node("MatMul", ["x", "real"], "y", "product"),
    ]
    constants = {"w_quantized": np.array([[2, 16], [4, 20], [6, 24]], np.int8), "scale": floats([0.5, 0.25])}
    return write("quantized.onnx", onnx_model(nodes, constants, ["y"]))


def test_a_quantized_weight(weights, quantized):
    result = run("diff-const", weights("source", {"w": KERNEL}), quantized, "--allow-converted", "--json")
    converted = {"actual": "w_quantized", "ok": True, "transforms": ["renamed", "transposed", "dequantized"]}
    assert result.status == 0
    assert_holds(result.rows, [converted | SAME, {"actual": "scale", "status": "extra", "ok": True}])


def test_a_line_of_inspect_tensor(quantized):
    wanted = {
        "path": str(quantized),
        "graph": "main",
        "name": "w_quantized",
        "aliases": [],
        "dtype": "int8",
        "shape": [3, 2],
        "elements": 6,
        "bytes": 6,
        "stored_bytes": 6,
        "values": [2, 16, 4],
        "debug_string": "[[2, 16], [4, ...]]",
        "quantization": {"scale": [0.5, 0.25], "zero_point": [0, 0], "axis": 1, "block_size": None},
        "stats": {"min": 2, "max": 24, "mean": 12.0, "std": math.sqrt(424 / 6), "nan": 0, "inf": 0, "zeros": 0},
    }
    assert_holds(run("inspect-tensor", quantized, "w*", "--stats", "--max-values", 3, "--json").rows, [wanted])


def test_a_line_of_match(quantized):
    wanted = {"path": str(quantized), "graph": "main", "name": "product", "op": "MatMul", "matched": True}
    captures = {"x": {"name": "x", "op": "Input"}, "w": {"name": "w_quantized", "op": "Const"}}
    result = run("match", "MatMul(x := _, DequantizeLinear(w := _, _))", quantized, "--json")
    assert_holds(result.rows, [wanted | {"captures": captures}])


def test_a_line_of_summary(quantized):
    wanted = {
        "format": "onnx",
        "producer": "opset 21",
        "graphs": {"main": 2},
        "inputs": [{"name": "x", "dtype": None, "shape": None}],
        "outputs": [{"name": "y", "dtype": None, "shape": None}],
        "ops": {"DequantizeLinear": 1, "MatMul": 1},
        "constants": 2,
        "elements": 8,
        "bytes": 14,
        "dtypes": {"float32": {"constants": 1, "elements": 2, "bytes": 8}},
        "largest": [{"name": "scale", "dtype": "float32", "shape": [2], "bytes": 8}, {"name": "w_quantized"}],
        "nodes": [
            {"name": "dequantize", "inputs": ["w_quantized", "scale"], "device": "", "attributes": {"axis": "1"}},
            {"graph": "main", "name": "product", "op": "MatMul", "inputs": ["x", "dequantize"]},
            {"name": "x", "op": "Input", "attributes": {"dtype": "?", "shape": "?"}},
        ],
        "tensors": [{"graph": "main", "name": "scale", "dtype": "float32", "shape": [2]}, {"name": "w_quantized"}],
    }
    assert_holds(run("summary", quantized, "--full", "--json").rows, [wanted])


def test_a_free_size_is_null_in_a_summary(write):
    path = write("g.pb", graph(("x", "Placeholder", [], {"dtype": "float32", "shape": [None, 3]})).SerializeToString())
    assert json.loads(run("summary", path, "--json").out)["inputs"] == [
        {"name": "x", "dtype": "float32", "shape": [None, 3]}
    ]


def test_lines_of_check(write):
    path = write("g.pb", graph(const("c", [np.nan, np.inf]), ("r", "Relu", ["gone"])).SerializeToString())
    result = run("check", path, "--json")
    assert result.status == 1
    assert [(row["path"], row["rule"], row["severity"], row["name"]) for row in result.rows] == [
        (str(path), "dangling-input", "error", "r"),
        (str(path), "nan", "error", "c"),
        (str(path), "inf", "warning", "c"),
    ]


MAP_OF_VERSION_1 = """
# A comment.
[[map]]
actual = "{layer}/w"
expected = 'transpose("{layer}.weight", (1, 0)) * 2'

[[map]]
actual = "joined"
expected = 'concat("a.bias", "b.bias"[::-1], axis=0)'
"""


def test_a_map_file(write):
    weight, bias = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([7, 8])
    expected = {"a.weight": weight, "a.bias": bias, "b.bias": bias + 2}
    actual = {"a/w": weight.T * 2, "joined": np.float32([7, 8, 10, 9])}
    path = write("map.toml", MAP_OF_VERSION_1)
    assert mltool.diff(expected, actual, map=path, allow_converted=True, strict=True).ok
    assert not mltool.diff(expected, actual | {"a/w": weight.T}, map=path, allow_converted=True).ok
