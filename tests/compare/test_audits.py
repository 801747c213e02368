"""Every value is right here. What is judged is where it is read."""

import numpy as np
import pytest

from tests.compare.scenarios import by_name, compared, drawn, explained, failures, net

BY_VALUE = "placed by value alone"
LAYERS = drawn({f"{name}.{word}": (4, 6)[:rank] for name in "ab" for word, rank in (("weight", 2), ("bias", 1))})
KERNELS = {name: values for name, values in LAYERS.items() if "weight" in name}


def doubts(expected, actual):
    """Each passes, but not under --strict."""
    lines = by_name(compared(expected, actual))
    found = {name: pair.doubt for name, pair in lines.items() if pair.doubt}
    assert all(lines[name].ok for name in found)
    assert failures(expected, actual, strict=True).keys() == found.keys() | failures(expected, actual).keys()
    return found


def renamed(weights):
    return {f"val_{number}": values.T for number, values in enumerate(weights.values())}


def test_a_weight_that_nothing_reads_has_not_survived():
    actual = net("MatMul x a.weight", KERNELS, unread=["b.weight"])
    assert failures(KERNELS, actual) == {"b.weight": "unread"}
    assert failures(KERNELS, actual, allow_converted=False) == {}
    assert failures(actual, actual) == {}


def test_a_bias_of_zeros_need_not_be_read():
    source = {"a.weight": LAYERS["a.weight"], "a.bias": np.zeros(4, np.float32)}
    explained(source, net("MatMul x a.weight", source, unread=["a.bias"]))


def test_a_shared_bias_must_be_read_by_each_of_its_ops():
    text = "Gemm x a.weight a.bias transB=1; Gemm _ a.weight {} transB=1"
    source = {name: LAYERS[name] for name in ("a.weight", "a.bias")}
    explained(source, net(text.format("a.bias"), source))
    assert failures(source, net(text.format(""), source)) == {"a.bias": "unread"}


def test_a_norms_vectors_may_not_change_parts():
    source = drawn({"norm.weight": (4,), "norm.bias": (4,)})
    explained(source, net("LayerNormalization x norm.weight norm.bias", source))
    assert failures(source, net("LayerNormalization x norm.bias norm.weight", source)) == dict.fromkeys(
        source, "swapped"
    )


@pytest.mark.parametrize(("steps", "lost"), [(127, {}), (1, {"a.weight": "coarse"}), (500, {"a.weight": "clipped"})])
def test_a_float_weight_that_the_graph_quantizes_is_held_to_its_step_and_range(steps, lost):
    source = {"a.weight": LAYERS["a.weight"]}
    weights = source | {"scale": np.abs(source["a.weight"]).max() / steps, "zero": np.int8(0)}
    actual = net("QuantizeLinear a.weight scale zero; DequantizeLinear _ scale zero; MatMul x _", weights)
    assert failures(source, actual) == lost


def test_the_names_of_the_consumers_show_two_weights_in_each_others_places():
    text = "MatMul x {}.weight @/a/MatMul; MatMul _ {}.weight @/b/MatMul"
    explained(KERNELS, net(text.format("a", "b"), KERNELS))
    assert failures(KERNELS, net(text.format("b", "a"), KERNELS)) == dict.fromkeys(KERNELS, "swapped")


def test_one_name_against_its_place_is_only_a_doubt():
    actual = net("MatMul x a.weight @/b/MatMul; MatMul _ b.weight", KERNELS)
    assert doubts(KERNELS, actual)["a.weight"] == "the names say that it is read where b.weight belongs"


def test_a_bias_must_be_read_with_its_own_kernel():
    text = "Gemm x a.weight {}.bias transB=1; Gemm _ b.weight {}.bias transB=1"
    explained(LAYERS, net(text.format("a", "b"), LAYERS))
    crossed = net(text.format("b", "a"), LAYERS)
    assert failures(LAYERS, crossed) == {"a.bias": "swapped", "b.bias": "swapped"}
    assert doubts(LAYERS, crossed)["a.weight"] == "it is read together with b.bias, of another layer"


def test_layer_numbers_outlast_the_names_of_modules():
    source = drawn({f"layers.{n}.mlp.weight": (4, 6) for n in (0, 1)})
    text = "MatMul x val_0 @/blk.{}/ffn/MatMul; MatMul x val_1 @/blk.{}/ffn/MatMul"
    explained(source, net(text.format(0, 1), renamed(source)))
    assert failures(source, net(text.format(1, 0), renamed(source))) == dict.fromkeys(source, "swapped")


@pytest.mark.parametrize("is_a_graph", [False, True])
def test_layers_are_read_in_their_order(is_a_graph):
    names = ["first", "second"] if is_a_graph else ["layers.9.weight", "layers.10.weight"]
    source = drawn(dict.fromkeys(names, (4, 6)))
    expected = net("Gemm x first transB=1; Gemm _ second transB=1", source) if is_a_graph else source
    explained(expected, net("MatMul x val_0; MatMul _ val_1", renamed(source)))
    assert failures(expected, net("MatMul x val_1; MatMul _ val_0", renamed(source))) == dict.fromkeys(names, "swapped")
    assert doubts(expected, net("MatMul x val_0; MatMul x val_1", renamed(source))) == dict.fromkeys(names, BY_VALUE)


@pytest.mark.parametrize(
    "names", [("conv1", "conv2"), ("encoder.fc", "decoder.fc"), ("stem", "stages.0"), ("stages.0", "head")]
)
def test_names_that_suggest_an_order_confirm_it_but_prove_no_fault(names):
    source = drawn({f"{name}.weight": (4, 6) for name in names})
    explained(source, net("MatMul x val_0; MatMul _ val_1", renamed(source)))
    explained(source, net("MatMul x val_1; MatMul _ val_0", renamed(source)), BY_VALUE)


def test_a_kept_name_does_not_show_where_a_tensor_is_read():
    actual = net("MatMul x a.weight; MatMul _ b.weight", KERNELS)
    explained(KERNELS, actual, "nothing shows that it is read in its own place")


def test_kept_names_that_follow_each_other_alike_in_every_layer_are_in_their_places():
    source = drawn({f"layers.{n}.{word}.weight": (4, 6) for n in (0, 1) for word in "ab"})
    text, names = "; ".join(["MatMul _ {}"] * 4), list(source)
    explained(source, net(text.format(*names), source))
    assert doubts(source, net(text.format(*names[:2], *names[:1:-1]), source)).keys() == source.keys()


def test_two_inputs_of_one_node_are_told_apart_by_their_positions():
    expected = net("my.Op x a.weight b.weight", KERNELS)
    explained(expected, net("Relu x; my.Op _ a.weight b.weight", KERNELS))
    assert failures(expected, net("Relu x; my.Op _ b.weight a.weight", KERNELS), strict=True).keys() == KERNELS.keys()


def test_equal_weights_may_be_in_each_others_places():
    source = dict.fromkeys(KERNELS, KERNELS["a.weight"])
    explained(source, net("MatMul x b.weight @/a/MatMul; MatMul _ a.weight @/b/MatMul", source))


@pytest.mark.parametrize(
    "attention", ["Transpose k; MatMul q _; Softmax _; MatMul _ v", "com.microsoft.MultiHeadAttention q k v"]
)
@pytest.mark.parametrize(("order", "lost"), [("qkv", ""), ("kqv", "qk"), ("qvk", "kv")])
def test_an_attention_says_which_is_query_key_and_value(attention, order, lost):
    source = drawn({f"attn.{role}.weight": (4, 6) for role in "qkv"})
    projections = "".join(f"MatMul x val_{number} >{role}; " for number, role in enumerate(order))
    found = failures(source, net(projections + attention, renamed(source)), strict=True)
    assert found == {f"attn.{role}.weight": "swapped" for role in lost}


def test_a_gate_that_is_read_as_the_up_is_a_doubt():
    source = drawn({"mlp.gate_proj.weight": (4, 6), "mlp.up_proj.weight": (4, 6)})
    text = "MatMul x val_{}; Gelu _ >gate; MatMul x val_{}; Mul gate _"
    explained(source, net(text.format(0, 1), renamed(source)))
    found = doubts(source, net(text.format(1, 0), renamed(source)))
    assert found["mlp.gate_proj.weight"] == "it is the gate, but is read as the up"


def test_the_parts_of_in_proj_have_their_roles():
    source = drawn({"attn.in_proj_weight": (12, 5)})
    parts = renamed(dict(enumerate(np.split(source["attn.in_proj_weight"], 3))))
    text = "MatMul x val_0 >{}; MatMul x val_1 >{}; MatMul x val_2 >v; com.microsoft.MultiHeadAttention q k v"
    explained(source, net(text.format("q", "k"), parts))
    assert failures(source, net(text.format("k", "q"), parts)) == {"attn.in_proj_weight": "swapped"}


def test_a_vector_may_not_be_spread_along_another_axis():
    vector = LAYERS["a.bias"]
    expected = net("Mul x s", {"s": vector})
    explained(expected, net("Mul x s", {"s": vector[None]}))
    assert failures(expected, net("Mul x s", {"s": vector[:, None]})) == {"s": "shape"}
