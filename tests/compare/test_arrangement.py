"""The layout that a pair calls for is the only one that passes."""

import numpy as np
import pytest

from tests.compare.scenarios import (
    batch_norm,
    by_name,
    changed,
    compared,
    drawn,
    explained,
    failures,
    net,
    scale_and_shift,
)
from tests.files import const, graph, normal

pytestmark = pytest.mark.usefixtures("each_chunk_size")

SQUARE, CUBE = normal(6, 6), normal(3, 3, 3, 3)
BLOCKED = "com.microsoft.nchwc.Conv x reorder reorder_token_1 @/conv/Conv_nchwc"


def padded(array, block, axes):
    return np.pad(array, [(0, -size % block * (axis in axes)) for axis, size in enumerate(array.shape)])


def in_blocks(kernel, block):
    if kernel.shape[1] < block:
        whole = padded(kernel, block, [0])
        return whole.reshape(-1, block, *whole.shape[1:]).transpose(0, 2, 3, 4, 1).reshape(whole.shape)
    whole = padded(kernel, block, [0, 1])
    split = whole.reshape(-1, block, whole.shape[1] // block, block, *whole.shape[2:])
    return split.transpose(0, 2, 4, 5, 3, 1).reshape(whole.shape)


@pytest.mark.parametrize(("shape", "block"), [((10, 9, 1, 2), 8), ((18, 3, 2, 1), 16), ((12, 1, 2, 2), 8)])
def test_nchwc_kernels_are_in_blocks_and_padded_with_zeros(shape, block):
    source = drawn({"conv.weight": shape, "conv.bias": shape[:1]})
    expected = net("Conv x conv.weight conv.bias @/conv/Conv", source)
    kernel, bias = in_blocks(source["conv.weight"], block), padded(source["conv.bias"], block, [0])
    right = {"reorder": kernel, "reorder_token_1": bias}
    assert "rearranged" in explained(expected, net(BLOCKED, right))["conv.weight"].transforms
    unmoved = padded(source["conv.weight"], block, [0, 1] if shape[1] >= block else [0])
    for wrong in (unmoved, changed(kernel, (-1, -1, -1, -1), 1)):
        assert failures(expected, net(BLOCKED, right | {"reorder": wrong})).keys() == {"conv.weight"}
    assert failures(expected, net(BLOCKED, right | {"reorder_token_1": changed(bias, -1, 1)})).keys() == {"conv.bias"}


def test_a_transposed_convolution_is_flipped_as_a_plain_one():
    kernel = normal(2, 4, 3, 3)
    expected, turned = net("ConvTranspose x w", {"w": kernel}), kernel.swapaxes(0, 1)
    explained(expected, net("Conv x w", {"w": turned[:, :, ::-1, ::-1]}))
    assert failures(expected, net("Conv x w", {"w": turned})) == {"w": "permuted"}
    assert failures(expected, net("Conv x w", {"w": turned[:, :, ::-1]}))


@pytest.mark.parametrize("moves_back", [False, True])
def test_a_dense_layer_after_a_flatten_follows_the_order_of_the_channels(moves_back):
    weights = drawn({"conv": (3, 2, 1, 1), "dense": (5, 3 * 4)})
    expected = net("Conv x conv; Relu _; Flatten _; Gemm _ dense transB=1", weights)

    def channels_last(dense):
        return graph(
            ("x", "Placeholder"),
            const("conv", weights["conv"].transpose(2, 3, 1, 0)),
            const("dense", dense.T),
            const("order", [0, 3, 1, 2], np.int32),
            const("shape", [1, -1], np.int32),
            ("a", "Conv2D", ["x", "conv"], {"data_format": "NHWC"}),
            ("b", "Transpose", ["a", "order"]) if moves_back else ("b", "Relu", ["a"]),
            ("c", "Reshape", ["b", "shape"]),
            ("d", "MatMul", ["c", "dense"]),
        )

    permuted = weights["dense"].reshape(5, 3, 4).swapaxes(1, 2).reshape(5, 12)
    right, wrong = (weights["dense"], permuted) if moves_back else (permuted, weights["dense"])
    explained(expected, channels_last(right))
    assert failures(expected, channels_last(wrong)) == {"dense": "permuted"}


SIBLING = drawn({"a.weight": (4, 6)})
TURNED = {"a.weight": SIBLING["a.weight"].T}


@pytest.mark.parametrize(
    ("expected", "text", "others", "right", "wrong"),
    [
        (net("MatMul x w.weight", {"w.weight": SQUARE}), "Gemm x w.weight transB=1", {}, SQUARE.T, SQUARE),
        (net("MatMul x w.weight", {"w.weight": SQUARE}), "Transpose w.weight; MatMul x _", {}, SQUARE.T, SQUARE),
        (net("MatMul x w.weight", {"w.weight": SQUARE}), "MatMul w.weight x", {}, SQUARE.T, SQUARE),
        ({"w.weight": SQUARE} | SIBLING, "my.Op x w.weight; my.Op _ a.weight", TURNED, SQUARE.T, SQUARE),
        ({"w.weight": SQUARE} | SIBLING, "Gemm x w.weight transB=1; MatMul _ a.weight", TURNED, SQUARE, SQUARE.T),
        (net("my.Op x w.weight", {"w.weight": SQUARE}), "my.Op x w.weight; Relu _", {}, SQUARE, SQUARE.T),
        ({"w.weight": SQUARE}, "Add x w.weight", {}, SQUARE, SQUARE.T),
        ({"w.weight": SQUARE}, "Gather w.weight x", {}, SQUARE, SQUARE.T),
        ({"w.weight": CUBE}, "Conv x w.weight", {}, CUBE, CUBE.swapaxes(0, 1)),
    ],
    ids=[
        "consumers",
        "through a transpose",
        "on the left",
        "siblings",
        "siblings' consumers",
        "used alike",
        "no kernel",
        "table",
        "convolution",
    ],
)
def test_what_settles_the_layout_of_a_square_tensor(expected, text, others, right, wrong):
    explained(expected, net(text, others | {"w.weight": right}))
    assert failures(expected, net(text, others | {"w.weight": wrong})) == {"w.weight": "transposed"}


@pytest.mark.parametrize(
    ("name", "values", "shape", "order"),
    [("w.kernel", normal(2, 2, 2, 2), (1, 2, 2, 4), (0, 1, 3, 2)), ("w.bias", normal(3, 3), (9,), (1, 0))],
    ids=["depthwise kernel", "bias of heads"],
)
def test_what_is_reshaped_as_it_lies(name, values, shape, order):
    explained({name: values}, {name: values.reshape(shape)})
    assert failures({name: values}, {name: values.transpose(order).reshape(shape)}).keys() == {name}


def test_a_fold_must_lie_along_the_outputs_of_its_consumer():
    source = drawn({"block.fc.weight": (6, 6), "block.gamma": (6,), "a.weight": (4, 6)})
    kernel, scale, _ = source.values()
    text = "MatMul x block.fc.weight; MatMul _ a.weight"
    explained(source, net(text, TURNED | {"block.fc.weight": kernel.T * scale}))
    assert "block.fc.weight" in failures(source, net(text, TURNED | {"block.fc.weight": (kernel * scale).T}))


@pytest.mark.parametrize("stored", [SQUARE, SQUARE.T])
def test_with_no_evidence_either_layout_passes_with_a_doubt(stored):
    explained({"w.weight": SQUARE}, net("MatMul x w.weight", {"w.weight": stored}), "oriented by value alone")


def test_siblings_that_contradict_each_other_are_a_doubt_and_no_weaker_rule_settles_it():
    source = SIBLING | drawn({"b.weight": (3, 6)}) | {"w.weight": SQUARE}
    lines = by_name(compared(source, source | TURNED))
    assert lines["w.weight"].doubt == "the weights of its kind contradict each other about their layout"
    assert failures(source, source | TURNED, strict=True) == {"w.weight": "equal"}


def test_a_batch_norm_may_become_a_depthwise_convolution_in_blocks():
    source = batch_norm("bn", 12)
    expected = net("BatchNormalization x bn.weight bn.bias bn.running_mean bn.running_var", source)
    scale, shift = (padded(each, 8, [0]) for each in scale_and_shift(source, "bn"))
    right = {"val_1": scale.reshape(16, 1, 1, 1), "val_2": shift}
    text = "com.microsoft.nchwc.Conv x val_1 val_2 group=16"
    assert compared(expected, net(text, right)).ok
    assert not compared(expected, net(text, right | {"val_1": changed(right["val_1"], 3, 9)})).ok
