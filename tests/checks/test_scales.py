"""The rules about the scales of a quantized graph."""

import numpy as np
import pytest

import mltool
from tests.files import onnx_model, onnx_node

MOST = 2**31 - 1
SOUND = {
    "x_scale": np.float32(0.5),
    "x_zero": np.int8(3),
    "again_scale": np.float32(0.5),
    "again_zero": np.int8(3),
    "w": np.int8([[1, 2, 3], [4, 5, 6]]),
    "w_scale": np.float32([0.1, 0.2, 0.4]),
    "b": np.int32([7, 8, 9]),
    "b_scale": np.float32([0.05, 0.1, 0.2]),
}
NODES = [
    onnx_node("QuantizeLinear", ["x", "x_scale", "x_zero"], "codes"),
    onnx_node("Identity", ["codes"], "same"),
    onnx_node("DequantizeLinear", ["same", "again_scale", "again_zero"], "again"),
    onnx_node("DequantizeLinear", ["w", "w_scale"], "kernel", axis=1),
    onnx_node("DequantizeLinear", ["b", "b_scale"], "bias", axis=0),
    onnx_node("Gemm", ["again", "kernel", "bias"], "y"),
]


def found(nodes=NODES, **changes):
    weights = {name: np.asarray(changes.get(name, values), values.dtype) for name, values in SOUND.items()}
    return [(each.rule, each.severity, each.name, each.index) for each in mltool.check(onnx_model(nodes, weights))]


@pytest.mark.parametrize(
    ("changes", "findings"),
    [
        ({}, []),
        ({"again_zero": 4}, [("scale-mismatch", "warning", "again", None)]),
        ({"x_scale": 0.6}, [("scale-mismatch", "warning", "again", None)]),
        ({"b_scale": [0.05, 0.1, 0.3]}, [("scale-mismatch", "warning", "b", None)]),
        ({"b": [1, MOST, 3]}, [("saturated", "warning", "b", (1,))]),
        ({"b": [1, 2, -MOST - 1]}, [("saturated", "warning", "b", (2,))]),
        ({"b": [1, 2, int(MOST / 1.0001)]}, []),  # As near as onnxruntime's quantizer lets it come.
    ],
)
def test_scales_that_disagree_and_a_clipped_bias(changes, findings):
    assert found(**changes) == findings


@pytest.mark.parametrize("scale", [0, np.inf])
def test_a_bad_scale_is_an_error(scale):
    assert ("bad-scale", "error", "codes", ()) in found(x_scale=scale)
    assert ("bad-scale", "error", "w", (1,)) in found(w_scale=[0.1, scale, 0.4])


def test_a_bias_is_not_judged_where_the_input_has_no_scale():
    assert found([*NODES[3:5], onnx_node("Gemm", ["x", "kernel", "bias"], "y")]) == []


def test_scales_are_followed_through_a_max_pool():
    pooled = [NODES[0], onnx_node("MaxPool", ["codes"], "same"), NODES[2]]
    assert [found(pooled, again_scale=scale) for scale in (0.5, 1)] == [
        [],
        [("scale-mismatch", "warning", "again", None)],
    ]


@pytest.mark.parametrize(("axis", "count"), [(0, 0), (1, 1), (-2, 0)])
def test_the_same_scales_along_another_axis(axis, count):
    quantize = onnx_node("QuantizeLinear", ["x", "w_scale"], "codes", axis=0)
    assert len(found([quantize, onnx_node("DequantizeLinear", ["codes", "w_scale"], "y", axis=axis)])) == count


def test_the_first_fault_of_each_kind_is_found_among_many_scales(monkeypatch):
    monkeypatch.setattr("mltool.arrays.streaming.CHUNK", 1024)
    scales = np.ones(4096, np.float32)
    scales[[1500, 3500]] = 0
    scales[[2500, 4000]] = np.inf
    model = onnx_model([onnx_node("QuantizeLinear", ["x", "scales"], "codes", axis=0)], {"scales": scales})
    assert [each.index for each in mltool.check(model) if each.rule == "bad-scale"] == [(2500,), (1500,)]
