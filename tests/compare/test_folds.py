import numpy as np
import pytest

import mltool
from tests.files import normal, onnx_model, onnx_node

KERNEL, BIAS = normal(4, 4, 3, 3), normal(4, seed=1)
NORM = {
    "bn.weight": normal(4, seed=2),
    "bn.bias": normal(4, seed=3),
    "bn.running_mean": normal(4, seed=4),
    "bn.running_var": normal(4, seed=5) ** 2,
}


def fold(bias=0, epsilon=1e-5, mean=NORM["bn.running_mean"], axis=0):
    factor = NORM["bn.weight"] / np.sqrt(NORM["bn.running_var"] + np.float32(epsilon))
    kernel = KERNEL * np.expand_dims(factor, [other for other in range(4) if other != axis])
    return kernel, (bias - mean) * factor + NORM["bn.bias"]


def conv(kernel, bias=None):
    weights = {"k": kernel} | ({} if bias is None else {"b": bias})
    return onnx_model([onnx_node("Conv", ["x", *weights], "y", "/conv/Conv")], weights)


def unfolded_graph(epsilon):
    nodes = [
        onnx_node("Conv", ["x", "conv.weight"], "y"),
        onnx_node("BatchNormalization", ["y", *NORM], "z", epsilon=epsilon),
    ]
    return onnx_model(nodes, {"conv.weight": KERNEL} | NORM)


def pairs(expected, actual):
    return {pair.expected: pair for pair in mltool.diff(expected, actual, allow_converted=True).pairs}


@pytest.mark.parametrize("epsilon", [1e-5, 1e-3])
@pytest.mark.parametrize("has_bias", [False, True])
def test_every_vector_is_accounted_for(has_bias, epsilon):
    source = {"conv.weight": KERNEL} | NORM | ({"conv.bias": BIAS} if has_bias else {})
    found = pairs(source, conv(*fold(BIAS * has_bias, epsilon)))
    assert all(pair.ok and "folded" in pair.transforms for pair in found.values())
    assert {name: found[name].actual for name in NORM} == {
        "bn.weight": "k",
        "bn.running_var": "k",
        "bn.bias": "b",
        "bn.running_mean": "b",
    }
    assert f"epsilon {epsilon}" in found["conv.weight"].reason


def test_a_depthwise_kernel_has_its_channels_on_both_last_axes():
    kernel, factor = normal(3, 3, 2, 2), fold()[0][:, 0, 0, 0] / KERNEL[:, 0, 0, 0]
    actual = {"k": kernel.reshape(1, 3, 3, 4) * factor, "b": fold()[1]}
    assert all(pair.ok for pair in pairs({"conv.weight": kernel} | NORM, actual).values())


def test_the_epsilon_that_the_graph_states_is_the_only_one():
    assert pairs(unfolded_graph(0.01), conv(*fold(epsilon=0.01)))["conv.weight"].status == "converted"
    assert pairs(unfolded_graph(1e-5), conv(*fold(epsilon=1e-3)))["conv.weight"].status == "different"


@pytest.mark.parametrize("expected", [{"conv.weight": KERNEL} | NORM, unfolded_graph(1e-5)], ids=["weights", "graph"])
@pytest.mark.parametrize(
    ("actual", "culprit"),
    [
        (conv(*fold(mean=0)), "bn.running_mean"),
        (conv(fold()[0]), "bn.bias"),
        (conv(*fold(axis=1)), "conv.weight"),
        (conv(KERNEL), "bn.weight"),
    ],
    ids=["no mean", "no bias", "input channels", "dropped"],
)
def test_a_wrong_fold_fails(expected, actual, culprit):
    assert not pairs(expected, actual)[culprit].ok


def test_a_norm_that_was_kept_pairs_vector_by_vector():
    renamed = {name.replace("bn", "x"): values for name, values in NORM.items()}
    found = pairs({"conv.weight": KERNEL} | NORM, {"conv.weight": KERNEL} | renamed)
    assert [found[name].transforms for name in NORM] == [("renamed",)] * 4


def test_the_labels_say_which_norm_belongs_to_a_kernel():
    other = {name.replace("bn", "other"): values + 1 for name, values in NORM.items()}
    source = {"conv.weight": KERNEL} | other | NORM
    kernel, bias = fold()
    for label, status in (("bn", "converted"), ("other", "different")):
        actual = onnx_model(
            [onnx_node("Conv", ["x", "k", "b"], "y", f"conv/Conv;{label}/Norm")], {"k": kernel, "b": bias}
        )
        assert pairs(source, actual)["conv.weight"].status == status


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_a_transposed_convolution_in_groups(groups):
    kernel, factor = normal(8, 4 // groups, 3, 3), fold()[0][:, 0, 0, 0] / KERNEL[:, 0, 0, 0]
    folded = kernel * factor.reshape(groups, -1).repeat(8 // groups, 0)[:, :, None, None]
    actual = onnx_model([onnx_node("ConvTranspose", ["x", "k", "b"], "y")], {"k": folded, "b": fold()[1]})
    assert all(pair.ok for pair in pairs({"up.weight": kernel} | NORM, actual).values())
