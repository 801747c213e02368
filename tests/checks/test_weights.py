"""The rules about the values of weights."""

import ml_dtypes
import numpy as np
import pytest

import mltool
from tests import quantized_files as q
from tests.commands import on_terminal, run
from tests.files import normal, onnx_model, onnx_node, onnx_tensor, safetensors_file
from tests.quantized_files import LAYERS, saved

ZEROS = np.zeros((4, 6), np.float32)


def found(model, **options):
    return [(each.rule, each.name, each.index) for each in mltool.check(model, **options)]


def with_value(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(("value", "rule"), [(np.nan, "nan"), (np.inf, "inf"), (3e20, "outlier"), (-7e9, "outlier")])
def test_a_finding_says_where(chunk_size, value, rule):
    chunk_size(500)
    assert found({"w": with_value(normal(60, 70), ([41, 50], [3, 2]), [value, value * 1.1])}) == [(rule, "w", (41, 3))]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_a_flipped_exponent_bit_is_an_outlier(dtype):
    weights = with_value(normal(64, 64) / 50, (5, 6), 0.02).astype(dtype)
    bits = weights.view(f"u{weights.itemsize}")
    bits[5, 6] ^= 1 << (8 * weights.itemsize - 2)
    assert found({"w": weights}) == [("outlier", "w", (5, 6))]


SOUND = {
    "a trained outlier": with_value(normal(64, 64) * 3, (0, 0), 900),
    "dead channels": with_value(normal(64, 64) * 1e-30, slice(2), 300 * normal(2, 64)),
    "a variance": with_value(np.abs(normal(64)), 0, 4e4),
    "a mask on a bias": with_value(normal(64, 64) / 100, (0, slice(5)), -1e9),
    "a mask with the lowest float": with_value(normal(64, 64), (0, 1), np.finfo(np.float32).min),
    "a mask of one's own": with_value(normal(64, 64), (0, slice(5)), -3e4 + normal(5)),
    "bounds": np.float32([1e-3, 1e12]),
}


@pytest.mark.parametrize("name", SOUND)
def test_what_training_and_masks_leave_is_no_outlier(name):
    assert found({"w": SOUND[name]}) == []


def test_a_mask_hides_no_other_outlier():
    assert found({"w": with_value(SOUND["a mask on a bias"], (9, 9), 3e7)}) == [("outlier", "w", (9, 9))]
    assert found({"w": with_value(normal(64, 64), (0, [1, 2]), [1e30, 4e20])}) == [("outlier", "w", (0, 2))]


def test_a_flip_that_ends_near_the_largest_float_is_no_bound():
    assert found({"w": with_value(np.ones(64, "f"), 7, 0.997 * 2.0**128)}) == [("outlier", "w", (7,))]


@pytest.mark.parametrize(
    ("name", "values", "rules"),
    [
        ("up.weight", ZEROS, ["zero-weight"]),
        ("attn.in_proj_weight", ZEROS, ["zero-weight"]),
        ("up.weight", with_value(np.zeros((50, 50), "f"), (49, 49), 1e-9), []),
        ("norm.weight", ZEROS[0], []),
        ("attn.mask", ZEROS, []),
        ("attn.relative_position_bias_table", ZEROS, []),
        ("token_type_ids", ZEROS.astype(int), []),
        ("optimizer.slot", ZEROS, []),
        ("state.0.exp_avg", ZEROS, []),
        ("token_embedding", ZEROS, ["zero-weight"]),
        ("up.weight", ZEROS[0, :0], ["empty-weight"]),
        ("up.weight", ZEROS[:0], ["empty-weight"]),
        ("device_marker", ZEROS[0, :0], []),
    ],
)
def test_blank_matrices_of_a_weights_file(name, values, rules):
    assert [rule for rule, *_ in found({name: values})] == rules


@pytest.mark.parametrize(("op", "rules"), [("MatMul", ["zero-weight"]), ("Add", []), ("Concat", [])])
def test_in_a_graph_only_a_kernel_counts(op, rules):
    assert [rule for rule, *_ in found(onnx_model([onnx_node(op, ["x", "w"], "y")], {"w": ZEROS}))] == rules


def test_a_first_state_is_no_kernel():
    weights = {"zeros": ZEROS, "w": normal(6, 6)}
    assert found(onnx_model([onnx_node("MatMul", ["zeros", "w"], "y")], weights)) == []
    assert found(onnx_model([onnx_node("MatMul", ["zeros", "x"], "y")], weights)) == [("zero-weight", "zeros", None)]


def test_codes_are_blank_if_their_bytes_or_their_values_are_zero(tmp_path):
    layer = LAYERS["packed"]
    for word in (0, 0x88888888):
        codes = np.full(layer.tensors["m.weight_packed"].shape, word, np.uint32).view(np.int32)
        path = saved(tmp_path / str(word), layer.changed(weight_packed=codes))
        assert found(path) == [("zero-weight", "m.weight_packed", None)]


@pytest.mark.parametrize("name", LAYERS)
def test_a_sound_quantized_layer_has_no_findings(tmp_path, name):
    assert found(saved(tmp_path, LAYERS[name])) == []


def test_the_scales_of_a_weights_file(tmp_path):
    layer = q.compressed_fp8(q.W, "channel")
    lost = layer.changed(weight_scale=with_value(layer.tensors["m.weight_scale"], 3, 0))
    assert found(saved(tmp_path / "a", lost)) == [("bad-scale", "m.weight", (3, 0))]
    dead_row = lost.changed(weight=with_value(layer.tensors["m.weight"], 3, 0))
    assert found(saved(tmp_path / "b", dead_row)) == []
    one_code = lost.changed(weight=with_value(layer.tensors["m.weight"], 3, 7))
    assert found(saved(tmp_path / "d", one_code)) == []
    uncalibrated = layer.changed(input_scale=np.float32([0]))
    assert found(saved(tmp_path / "c", uncalibrated)) == [("bad-scale", "m.input_scale", (0,))]


def test_a_scale_in_float16_may_underflow_but_not_everywhere(tmp_path):
    scales = LAYERS["int8"].tensors["m.weight_scale"]
    assert found(saved(tmp_path / "a", LAYERS["int8"].changed(weight_scale=with_value(scales, 2, 0)))) == []
    all_lost = saved(tmp_path / "b", LAYERS["int8"].changed(weight_scale=scales * 0))
    assert [rule for rule, *_ in found(all_lost)] == ["bad-scale"]


def test_scales_that_cannot_be_read_are_a_warning(tmp_path):
    (finding,) = mltool.check(saved(tmp_path, LAYERS["int8"].changed(weight_scale=None)))
    assert (finding.rule, finding.severity, finding.advice) == ("bad-scale", "warning", None)
    assert "weight_scale is missing" in finding.message


def test_a_config_that_ignores_a_quantized_layer(tmp_path):
    (finding,) = mltool.check(saved(tmp_path, LAYERS["int8"].configured(ignore=["m"])))
    assert (finding.rule, finding.severity, finding.name) == ("metadata", "error", "m.weight")


@pytest.mark.parametrize(
    ("attribute", "index"),
    [
        ({"name": "alpha", "f": np.nan, "type": 1}, ()),
        ({"name": "coefficients", "floats": [1, 2, np.nan], "type": 6}, (2,)),
        ({"name": "value", "t": onnx_tensor("", np.float32([[0, np.nan]])), "type": 4}, (0, 1)),
        ({"name": "replaced_value_float", "f": np.nan, "type": 1}, None),
    ],
)
def test_nan_in_an_attribute(attribute, index):
    model = onnx_model([onnx_node("Any", ["x"], "y") | {"attribute": [attribute]}])
    assert found(model) == ([] if index is None else [("nan", "y", index)])


@pytest.mark.parametrize(("modes", "count"), [([b"BRANCH_LEQ", b"LEAF"], 0), ([b"LEAF", b"BRANCH_LEQ"], 1)])
def test_a_leaf_has_no_threshold(modes, count):
    tree = [
        {"name": "nodes_modes", "strings": modes, "type": 8},
        {"name": "nodes_values", "floats": [1, np.nan], "type": 6},
    ]
    assert len(found(onnx_model([onnx_node("Tree", ["x"], "y") | {"attribute": tree}]))) == count


def test_strict_and_ignore(write):
    path = write("w.safetensors", safetensors_file({"up.weight": ZEROS}))
    flags = ([], ["--strict"], ["--strict", "--ignore", "zero-weight"])
    assert [run("check", path, *each).status for each in flags] == [0, 1, 0]
    assert mltool.check(path, ignore="zero-weight") == []
    misspelt = run("check", path, "--ignore", "zero-weights")
    assert (misspelt.status, "did you mean zero-weight?" in misspelt.err) == (2, True)


def test_a_flood_of_one_rule_hides_no_other_and_advice_comes_once(write):
    weights = {f"w{count}": with_value(normal(40), slice(count), np.nan) for count in range(1, 30)}
    screen = on_terminal("check", write("w.safetensors", safetensors_file(weights | {"up.weight": ZEROS}))).out
    assert "up.weight" in screen
    assert screen.count("A NaN spreads") == 1
