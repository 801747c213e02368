"""What particular families of models store, and what their exporters make of it."""

import numpy as np
import pytest

from tests.compare.scenarios import batch_norm, drawn, explained, failures, net, scale_and_shift
from tests.files import normal

LOOKED_UP = "only its values say which rows of the table were looked up"
UNEXPLAINED = "nothing in EXPECTED explains this new constant"
FC = drawn({"fc.weight": (5, 4)})


def test_the_biases_of_a_query_and_a_value_are_joined_around_zeros():
    source = drawn({"attn.qkv.weight": (12, 5), "attn.q_bias": (4,), "attn.v_bias": (4,)})

    def export(first, last):
        bias = np.concatenate([source[f"attn.{first}_bias"], np.zeros(4, np.float32), source[f"attn.{last}_bias"]])
        return net("Gemm x attn.qkv.weight cat_1 transB=1", source | {"cat_1": bias})

    explained(source, export("q", "v"))
    assert {"attn.q_bias", "attn.v_bias"} <= failures(source, export("v", "q")).keys()


def test_a_table_of_biases_may_have_a_causal_mask_added():
    source = FC | drawn({"relative_attention_bias.weight": (8, 2)})
    distances = np.subtract.outer(np.arange(4), np.arange(4))
    bias = source["relative_attention_bias.weight"][np.abs(distances)].transpose(2, 0, 1)
    masked = bias + np.where(distances < 0, np.finfo(np.float32).min, 0).astype(np.float32)
    text = "Gemm x fc.weight transB=1; MatMul _ x; Add _ val_1; Softmax _"
    explained(source, net(text, source | {"val_1": masked}), LOOKED_UP)
    assert failures(source, net(text, source | {"val_1": masked * np.float32(0.5)}))


def test_rotary_frequencies_that_vanish_are_a_doubt():
    source = FC | {"rotary_emb.inv_freq": np.float32([1, 0.1, 0.01])}
    explained(
        source, net("Gemm x fc.weight transB=1", FC), "exporters turn it into tables, which were not held against it"
    )
    assert failures(source, FC) == {"rotary_emb.inv_freq": "missing"}


def test_the_constant_input_of_a_layer_is_no_new_kernel():
    weights = {"fc.weight": FC["fc.weight"].T, "grid": normal(3, 4)}
    explained(FC, net("MatMul grid fc.weight; Add x _", weights), UNEXPLAINED)


@pytest.mark.parametrize(("ending", "doubt"), [("; Softmax _", None), ("", UNEXPLAINED)])
def test_a_new_matrix_of_zeros_is_known_only_as_a_mask(ending, doubt):
    weights = FC | {"val_1": np.zeros((3, 5), np.float32)}
    explained(FC, net(f"Gemm x fc.weight transB=1; Relu _; Add _ val_1{ending}", weights), doubt)


def test_a_new_scale_of_zeros_is_no_mask():
    explained(FC, net("Gemm x fc.weight transB=1; Mul _ val_1", FC | {"val_1": np.zeros(5, np.float32)}), UNEXPLAINED)


@pytest.mark.parametrize(
    ("order", "doubt"),
    [("cls_token dist_token", None), ("dist_token cls_token", "nothing shows that it is read in its own place")],
)
def test_the_class_token_comes_first(order, doubt):
    source = drawn({"cls_token": (1, 1, 4), "dist_token": (1, 1, 4)})
    explained(source, net(f"Concat {order} x axis=1", source), doubt)


@pytest.mark.parametrize(
    ("first", "second"),
    [("self_attn.out", "cross_attn.out"), ("attn.out", "mlp.out"), ("stem.out", "blocks.0.out"), ("0.out", "head.out")],
)
def test_modules_have_a_usual_order(first, second):
    source = drawn({f"{first}.weight": (5, 4), f"{second}.weight": (5, 4)})
    weights = {"val_1": source[f"{first}.weight"].T, "val_2": source[f"{second}.weight"].T}
    explained(source, net("MatMul x val_1; MatMul _ val_2", weights))
    explained(source, net("MatMul x val_2; MatMul _ val_1", weights), "placed by value alone")


def test_a_tied_output_layer_comes_last():
    source = drawn({"embed.weight": (6, 4), "mix.weight": (6, 4)})
    weights = source | {"val_1": source["mix.weight"].T, "val_2": source["embed.weight"].T}
    explained(source, net("Gather embed.weight x; MatMul _ val_1; MatMul _ val_2", weights))
    explained(source, net("Gather embed.weight x; MatMul _ val_2; MatMul _ val_1", weights), "placed by value alone")


def test_one_named_node_does_not_settle_two_weights_of_its_layer():
    source = drawn({"layers.0.a.weight": (5, 4), "layers.0.b.weight": (5, 4)})
    weights = {"val_1": source["layers.0.a.weight"].T, "val_2": source["layers.0.b.weight"].T}
    explained(source, net("MatMul x val_1 @/layers.0/other/MatMul; MatMul x val_2", weights), "placed by value alone")


def test_numbers_may_move_to_other_words():
    source = drawn({"block.1.0.fc.weight": (5, 4)})
    weights = {"val_1": source["block.1.0.fc.weight"].T, "shape": np.int64([1])}
    explained(source, net("MatMul x val_1 @/stages.1/blocks.0/fc/MatMul; Reshape _ shape", weights))
    assert failures(source, net("MatMul x val_1 @/stages.0/blocks.0/fc/MatMul; Reshape _ shape", weights))


def test_the_constants_of_one_op_may_exchange_their_numbers():
    kernel, bias = normal(5, 4), normal(4, seed=1)
    expected = net("Gemm x fused fused1", {"fused": kernel, "fused1": bias})
    explained(expected, net("Gemm x fused1 fused", {"fused1": kernel, "fused": bias}))


@pytest.mark.parametrize(("op", "order"), [("LSTM", [0, 3, 1, 2]), ("GRU", [0, 1, 2])])
def test_a_layer_of_keras_becomes_a_recurrent_op(op, order):
    """Keras has i, f, c, o and z, r, h. ONNX has i, o, f, c and z, r, h."""
    size = 2 * len(order)
    shapes = {"kernel": (3, size), "recurrent_kernel": (2, size), "bias": (size,) if op == "LSTM" else (2, size)}
    source = drawn({f"rnn/cell/{word}": shape for word, shape in shapes.items()})
    kernel, recurrent, bias = source.values()

    def export(order):
        def moved(gates):
            return np.concatenate([np.split(gates, len(order))[at] for at in order])

        rows = bias if op == "GRU" else [bias, 0 * bias]
        weights = {"w": moved(kernel.T), "r": moved(recurrent.T), "b": np.concatenate([moved(row) for row in rows])}
        return net(f"{op} x w r b @/rnn/cell/{op}", {name: values[None] for name, values in weights.items()})

    explained(source, export(order))
    assert failures(source, export(order[::-1])).keys() >= source.keys()


@pytest.mark.parametrize(("word", "order"), [("weight", (0, 1, 2, 3)), ("kernel", (3, 2, 0, 1))])
def test_a_name_tells_the_layout_of_a_convolution_whose_sizes_do_not(word, order):
    source = drawn({f"conv.{word}": (3, 3, 3, 3)})
    kernel, other = source[f"conv.{word}"].transpose(order), {"shape": np.int64([1])}
    text = "Conv x val_1 @/conv/Conv; Reshape _ shape"
    explained(source, net(text, other | {"val_1": kernel}))
    assert failures(source, net(text, other | {"val_1": kernel.swapaxes(0, 1)})) == {f"conv.{word}": "transposed"}


@pytest.mark.parametrize(("op", "cause"), [("Cast w to=6; Cast _ to=1", "coarse"), ("Cast w to=10; Cast _ to=1", None)])
def test_a_cast_in_the_graph_may_not_round_to_integers(op, cause):
    weights = {"w": normal(4, 5)}
    assert failures(weights, net(f"{op}; MatMul x _", weights)).get("w") == cause


def test_the_two_kernels_of_a_recurrent_op_keep_their_places():
    weights = drawn({"w": (1, 4, 4), "r": (1, 4, 4)})
    assert failures(net("RNN x w r @rnn", weights), net("RNN x r w @rnn", weights)) == dict.fromkeys("wr", "swapped")


@pytest.mark.parametrize(("name", "lost"), [("cell/zeros", {}), ("gamma", {"gamma": "missing"})])
def test_zeros_that_multiply_may_vanish_only_as_a_state(name, lost):
    weights, product = FC | {name: np.zeros((2, 5), np.float32)}, "Gemm x fc.weight transB=1; Sigmoid _"
    assert failures(net(f"{product}; Mul _ {name}", weights), net(product, weights)) == lost


def test_what_is_computed_from_a_shared_weight_belongs_to_the_layer_that_reads_it():
    weights = drawn({"layers.0.table": (4, 5)})
    table = weights["layers.0.table"]
    first, second = "MatMul x _ @/layers.0/a/MatMul", "MatMul x _ @/layers.1/b/MatMul"
    expected = net(f"Neg layers.0.table; {first}; Tanh layers.0.table; {second}", weights)
    explained(
        expected, net(f"{first.replace('_', 'p')}; {second.replace('_', 'q')}", {"p": -table, "q": np.tanh(table)})
    )


@pytest.mark.parametrize(
    ("steps", "stored", "passes"),
    [
        ("Mul x neg", lambda logs: -np.exp(logs), True),
        ("Mul x neg", np.exp, False),
        ("Neg neg; Mul x _", np.exp, True),
        ("Mul x neg", lambda logs: logs, False),
        ("Exp neg; Neg _; Mul x _", lambda logs: logs, True),
    ],
)
def test_rates_of_decay_are_stored_as_logarithms(steps, stored, passes):
    source = FC | drawn({"mixer.A_log": (6,)})
    actual = net(f"{steps} @/mixer/Mul; Gemm _ fc.weight transB=1", FC | {"neg": stored(source["mixer.A_log"])})
    assert (failures(source, actual) == {}) == passes


@pytest.mark.parametrize(("value", "lost"), [(1, {}), (2, {"layer_scalar": "missing"})])
def test_a_layer_scale_of_one_may_vanish(value, lost):
    assert failures(FC | {"layer_scalar": np.float32([value])}, net("Gemm x fc.weight transB=1", FC)) == lost


def test_as_many_rows_may_be_looked_up_as_the_table_has():
    source = FC | drawn({"x_embeddings.weight": (6, 5)})
    rows = source["x_embeddings.weight"][[[0, 0, 4], [1, 1, 1]]]
    name = "/x_embeddings/Gather_output_0"
    explained(source, net(f"Gemm x fc.weight transB=1; Add _ {name}", FC | {name: rows}), LOOKED_UP)


@pytest.mark.parametrize(("name", "passes"), [("attn.rel_pos_h", True), ("embed.weight", False)])
def test_only_relative_positions_may_be_looked_up_into_a_kernel(name, passes):
    source = FC | drawn({name: (7, 5)})
    actual = net("Gemm x fc.weight transB=1; Gemm _ index transB=1", FC | {"index": source[name][[0, 2, 1]]})
    assert (failures(source, actual) == {}) == passes


def test_one_named_node_does_not_settle_two_weights_of_its_module():
    source = drawn({"cell.a": (4,), "cell.b": (4,)})
    actual = net("Mul x cell.a @/cell/Mul; Mul x cell.b @/other/Mul", source)
    explained(source, actual, "nothing shows that it is read in its own place")


def test_a_model_has_no_doubt_about_itself():
    weights = drawn({"a": (4,), "b": (4,)})
    model = net("Sum x a b @both; Sum _ b a @again", weights)
    explained(model, model)


def test_a_norm_may_have_vectors_that_the_graph_makes_up():
    made_up = "ConstantOfShape [5] >c; Gemm x fc.weight transB=1; BatchNormalization _ c c c c"
    assert failures(net(made_up, FC), FC) == {}


def test_a_kernel_may_hold_a_norm_and_then_a_layer_scale():
    source = drawn({"block.mlp.fc.weight": (4, 3, 1, 1), "block.ls.gamma": (4,)}) | batch_norm("block.mlp.norm", 4)
    (scale, shift), gamma = scale_and_shift(source, "block.mlp.norm"), source["block.ls.gamma"]
    kernel = source["block.mlp.fc.weight"] * (scale * gamma)[:, None, None, None]
    text = "Conv x val_1 val_2 @/block/mlp/fc/Conv"
    explained(source, net(text, {"val_1": kernel, "val_2": shift * gamma}))
    assert failures(source, net(text, {"val_1": kernel, "val_2": shift}))


def test_a_tensor_of_one_value_has_no_orientation_to_doubt():
    explained(
        {"fc.weight": np.full((4, 4), 0.5, "f")}, net("MatMul x fc.weight", {"fc.weight": np.full((4, 4), 0.5, "f")})
    )


def test_a_block_may_call_the_scales_of_its_branches_gamma_and_beta():
    text = "Mul x block.beta; Relu _; Mul _ block.gamma"
    source = drawn({"block.beta": (1, 4, 1, 1), "block.gamma": (1, 4, 1, 1)})
    assert not failures(source, net(text, source))
    norm = {name: values.reshape(4) for name, values in source.items()}
    assert failures(norm, net(text, norm)) == {"block.beta": "swapped"}


def test_a_bias_may_be_named_for_its_role():
    source = drawn({"attn.q_bias": (4,), "attn.v_bias": (4,)})
    text = "Add x val_1 @/attn/query/Add; Relu _; Add _ val_2 @/attn/value/Add"
    swapped = {"val_1": source["attn.v_bias"], "val_2": source["attn.q_bias"]}
    assert failures(source, net(text, swapped)) == dict.fromkeys(source, "swapped")
