"""What may stand between a kernel and the arithmetic that is folded into it."""

import numpy as np
import pytest

from tests.compare.scenarios import batch_norm, changed, compared, drawn, explained, failures, net, scale_and_shift
from tests.files import const, graph

W = drawn({"k": (4, 3, 3, 3), "mean": (3, 1, 1), "w": (5, 4), "b": (4,), "gain": (4,), "beta": (4,)})
PAD = "Pad _ [0,0,1,1,0,0,1,1]"


def test_a_scale_passes_through_padding():
    explained(net(f"Mul x 0.25; {PAD}; Conv _ k", W), net("Conv x k pads=[1,1,1,1]", {"k": W["k"] / 4}))


def test_a_shift_does_not():
    folded = {"k": W["k"], "b": -(W["k"] * W["mean"]).sum(axis=(1, 2, 3))}
    explained(net("Sub x mean; Conv _ k", W), net("Conv x k b", folded))
    assert "mean" in failures(net(f"Sub x mean; {PAD}; Conv _ k", W), net("Conv x k b pads=[1,1,1,1]", folded))


def test_a_scale_passes_through_the_moves_of_a_dilated_convolution():
    kernel = W["k"].transpose(2, 3, 1, 0)
    start = [("x", "Placeholder"), const("blocks", [2, 2], np.int32), const("crops", [[0, 0]] * 2, np.int32)]
    steps = [
        ("c", "Conv2D", ["x", "k"]),
        ("p", "BatchToSpaceND", ["c", "blocks", "crops"]),
        ("y", "Mul", ["p", "gain"]),
    ]
    expected = graph(*start, const("k", kernel), const("gain", W["gain"]), *steps)
    assert failures(expected, graph(start[0], const("k", kernel * W["gain"]), steps[0])) == {}
    assert "gain" in failures(expected, graph(start[0], const("k", kernel), steps[0]))


def test_a_layers_own_scale_stands_between_a_kernel_and_the_next_bias():
    source = {"fc.weight": W["w"].T, "fc.bias": W["b"], "norm.weight": W["gain"], "norm.bias": W["beta"]}
    explained(source, net("Gemm x fc.weight fc.bias transB=1; Mul _ norm.weight; Add _ norm.bias", source))


def test_a_shift_that_is_folded_into_one_reader_may_stay_for_the_other():
    weights = drawn({"shift": (5,), "w": (5, 5), "b": (5,)})
    expected = net("Add x shift >n; Gemm n w b; Add _ n", weights)
    folded = {"kept": weights["shift"], "w": weights["w"], "b": weights["b"] + weights["shift"] @ weights["w"]}
    explained(expected, net("Add x kept >n; Gemm x w b; Add _ n", folded))
    assert "shift" in failures(expected, net("Gemm x w b; Add _ x", folded))


def test_a_layer_scale_is_found_past_a_nearer_batch_norm():
    source = drawn({"mlp.dw.weight": (4, 1, 3, 3), "mlp.fc.weight": (4, 6, 1, 1), "layer_scale.gamma": (4, 1, 1)})
    source |= batch_norm("mlp.bn", 4)
    scale, shift = scale_and_shift(source, "mlp.bn")
    folded = {
        "val_1": source["mlp.dw.weight"] * scale[:, None, None, None],
        "val_2": shift,
        "val_3": source["mlp.fc.weight"] * source["layer_scale.gamma"][:, None],
    }
    explained(source, net("Conv x val_1 val_2 @/mlp/dw/Conv; Relu _; Conv _ val_3 @/mlp/fc/Conv", folded))


@pytest.mark.parametrize("is_folded_as_half", [False, True])
def test_a_model_may_be_cast_before_its_norm_is_folded(is_folded_as_half):
    source = {"conv.weight": W["k"]} | batch_norm("bn", 4)
    used = {name: values.astype(np.float16) for name, values in source.items()} if is_folded_as_half else source
    scale, shift = scale_and_shift(used, "bn")
    folded = {"k": used["conv.weight"] * scale[:, None, None, None], "b": shift}
    halves = {name: values.astype(np.float16) for name, values in folded.items()}
    assert failures(source, net("Conv x k b", halves)) == {}
    assert failures(source, net("Conv x k b", halves | {"k": halves["k"] * np.float16(1.01)}))


def test_a_shift_of_one_number_needs_a_bias_too():
    expected = net("Mul x 2.0; Sub _ 1.0; MatMul _ w", W)
    folded = {"w": W["w"] * 2, "b": -W["w"].sum(axis=0)}
    assert failures(expected, net("Gemm x w b", folded)) == {}
    assert failures(expected, net("MatMul x w", folded)) == {"w": "unconverted"}


def test_a_fold_magnifies_what_a_tiny_weight_lost_in_the_cast():
    weights = {"w": changed(W["w"], (0, 0), 2e-8), "gain": np.float32([50, 1, 1, 1])}
    halves = weights["w"].astype(np.float16) * weights["gain"].astype(np.float16)
    assert halves[0, 0] == 0
    assert failures(net("MatMul x w; Mul _ gain", weights), net("MatMul x w", {"w": halves})) == {}
    assert failures(net("MatMul x w; Mul _ gain", weights), net("MatMul x w", {"w": changed(halves, (0, 0), 1e-5)}))


def test_a_product_after_the_bias_may_take_a_number_in():
    weights = W | {"b": W["w"][0]}
    expected = net("MatMul x w; Add _ b; Mul _ 0.5; MatMul _ x", weights)
    explained(expected, net("MatMul x w; Add _ b; com.microsoft.FusedMatMul _ x alpha=0.5", weights))
    assert not compared(expected, net("MatMul x w; Add _ b; MatMul _ x", weights), strict=True).ok
