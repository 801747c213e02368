"""A constant with no partner is harmless only if it is known for what it is."""

import numpy as np
import pytest

from tests.commands import run
from tests.compare.scenarios import by_name, changed, compared, drawn, explained, failures, net, without
from tests.files import const, graph, normal, onnx_model, onnx_node, onnx_tensor, safetensors_file

BASE = drawn({"fc.weight": (4, 6)})
ZEROS, ONES = np.zeros(6, np.float32), np.ones(6, np.float32)
TRIANGLE = np.tri(6, dtype=np.float32)
CAUSAL = (1 - TRIANGLE) * np.finfo(np.float32).min
PACKED = np.arange(24).reshape(4, 6)
ANGLES = np.outer(np.arange(5), [1, 0.1, 0.01]).astype(np.float32)
SINES = np.hstack([np.sin(ANGLES), np.cos(ANGLES)])

pytestmark = pytest.mark.usefixtures("each_chunk_size")


@pytest.mark.parametrize(
    ("name", "values", "is_harmless"),
    [
        ("bn.num_batches_tracked", np.int64(7), True),
        ("position_ids", np.arange(6, dtype=np.int32), True),
        ("dropout.seed_state", np.int32([5, 9]), True),
        ("optimizer.fc.momentum", normal(4, 6), True),
        ("attn.bias", TRIANGLE, True),
        ("causal_mask", CAUSAL, True),
        ("other.bias", ZEROS, True),
        ("rnn.state", ZEROS, True),
        ("norm.weight", ONES, True),
        ("causal_mask", changed(CAUSAL, (5, 4), 0.5), False),
        ("other.bias", changed(ZEROS, 5, 1e-9), False),
        ("other.bias", ONES, False),
        ("norm.weight", ZEROS, False),
        ("other.weight", np.zeros((4, 6), np.float32), False),
        ("alpha", ZEROS, False),
        ("logit_scale", np.float32(2.5), False),
        ("other.qweight", PACKED.astype(np.int32), False),
        ("other.weight", PACKED.astype(np.uint8), False),
    ],
    ids=lambda value: value if isinstance(value, str | bool) else "",
)
def test_a_variable_that_one_side_lacks(name, values, is_harmless):
    more = BASE | {name: values}
    assert failures(more, BASE) == ({} if is_harmless else {name: "missing"})
    assert failures(BASE, more) == ({} if is_harmless else {name: "extra"})
    assert failures(more, BASE, allow_converted=False) == {name: "missing"}
    assert failures(more, BASE, common=True) == {}


@pytest.mark.parametrize(
    ("steps", "values", "if_lost", "if_new"),
    [
        ("Reshape _ c", np.int64([2, 3]), "harmless", "harmless"),
        ("Gather _ c", np.int32([2, 0]), "harmless", "harmless"),
        ("QuantizeLinear _ c", np.abs(normal(6)), "harmless", "harmless"),
        ("Relu _", normal(4, 6), "harmless", "harmless"),
        ("Relu _; Pow _ c", np.float32(3), "harmless", "harmless"),
        ("Relu _; Add _ c", CAUSAL, "harmless", "harmless"),
        ("Relu _; Mul _ c", TRIANGLE, "harmless", "harmless"),
        ("Add _ c", ZEROS, "harmless", "harmless"),
        ("LayerNormalization _ c", ONES, "harmless", "harmless"),
        ("Relu _ >y; Log c; Add y _", ONES, "harmless", "doubt"),
        ("Relu _ >y; Log c; Mul y _", 2 * ONES, "fails", "doubt"),
        ("LayerNormalization _ c", ZEROS, "fails", "fails"),
        ("Add _ c", normal(6), "fails", "fails"),
        ("Add _ c", changed(ZEROS, 2, -1e9), "fails", "fails"),
        ("MatMul _ c", normal(6, 3), "fails", "fails"),
        ("MatMul _ c", TRIANGLE, "fails", "fails"),
        ("MatMul _ c", 0 * TRIANGLE, "fails", "fails"),
        ("Conv _ c", normal(1, 1, 1, 1), "fails", "fails"),
        ("my.Op _ c", normal(6, 3), "fails", "fails"),
        ("my.Op _ c", PACKED.astype(np.uint8), "fails", "fails"),
        ("Gather c _", normal(5, 6), "fails", "fails"),
        ("Gather c _", SINES[::-1], "fails", "fails"),
        ("Gather c _", SINES, "fails", "doubt"),
        ("Relu _; Mul _ c", np.cos(ANGLES), "fails", "doubt"),
        ("MatMul c _", normal(3, 1), "fails", "doubt"),
        ("my.Op _ c", normal(6), "fails", "doubt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_constant_that_one_graph_lacks(steps, values, if_lost, if_new):
    def verdict(expected, actual):
        line = by_name(compared(expected, actual))["c"]
        assert by_name(compared(expected, actual, strict=True))["c"].ok == (line.ok and not line.doubt)
        if not line.ok:
            return "fails"
        return "doubt" if line.doubt else "harmless"

    less, more = net("MatMul x fc.weight", BASE), net(f"MatMul x fc.weight; {steps}", BASE | {"c": values}, ["c"])
    assert (verdict(more, less), verdict(less, more)) == (if_lost, if_new)


def test_a_scale_of_ones_is_lost_if_the_others_of_its_kind_were_kept():
    source = BASE | {f"layers.{n}.norm.weight": ONES for n in (0, 1)}
    explained(source, net("MatMul x fc.weight", source))
    one_kept = net("MatMul x fc.weight; LayerNormalization _ layers.0.norm.weight", source)
    assert failures(source, one_kept) == {"layers.1.norm.weight": "missing"}


@pytest.mark.parametrize(
    ("kept", "copy", "is_harmless"),
    [("embed", normal(9, 4), True), ("embed", changed(normal(9, 4), (4, 2), 0), False), ("fc2", normal(9, 4), False)],
    ids=["tied", "one element differs", "no embedding"],
)
def test_only_a_verified_copy_of_an_embedding_may_be_dropped(kept, copy, is_harmless):
    source = {f"{kept}.weight": normal(9, 4), "lm_head.weight": copy}
    assert failures(source, without(source, "lm_head.weight")) == ({} if is_harmless else {"lm_head.weight": "missing"})


def test_each_use_of_a_weight_needs_something_that_stands_for_it():
    kernel = BASE["fc.weight"]
    expected = net("Exp fc.weight; MatMul x _; Tanh fc.weight; MatMul x _ @second", BASE)
    ahead = {"val_1": np.exp(kernel), "val_2": np.tanh(kernel)}
    assert failures(expected, net("MatMul x val_1; MatMul x val_2", ahead)) == {}
    lost = by_name(compared(expected, net("MatMul x val_1", ahead)))["fc.weight"]
    assert (lost.ok, lost.reason) == (False, "nothing stands for its use in second")


def test_a_graph_of_nothing_but_constants_need_not_read_them():
    weights = drawn({"w": (3, 4)})
    assert compared(net("MatMul x w", weights), graph(const("w", weights["w"]))).ok


@pytest.mark.parametrize("is_called", [False, True])
def test_a_weight_in_a_function_matters_only_if_that_is_called(is_called):
    kept = {"w": normal(4, 4)}
    value = {"name": "value", "type": 4, "t": onnx_tensor("table", normal(4, 3))}
    body = [onnx_node("Constant", [], "table") | {"attribute": [value]}, onnx_node("MatMul", ["a", "table"], "b")]
    function = {"name": "Project", "domain": "own", "input": ["a"], "output": ["b"], "node": body}
    product = onnx_node("MatMul", ["x", "w"], "y")
    call = onnx_node("Project", ["y"], "z") | {"domain": "own"}
    expected = onnx_model([product, call], kept, ["z" if is_called else "y"], functions=[function])
    assert compared(expected, onnx_model([product], kept, ["y"])).ok != is_called


def test_each_of_several_different_doubts_is_shown(write):
    source = drawn({"a.weight": (4, 6), "rotary.inv_freq": (5,)})
    exported = net("Gemm x a.weight transB=1; Pow _ val_1", source | {"val_1": normal(2, 4)})
    paths = write("source.safetensors", safetensors_file(source)), write("export.onnx", exported)
    doubts = [row["doubt"] for row in run("diff-const", *paths, "--allow-converted", "--json").rows if row["doubt"]]
    report = run("diff-const", *paths, "--allow-converted").out
    assert (len(set(doubts)), [doubt in report for doubt in doubts]) == (2, [True, True])
