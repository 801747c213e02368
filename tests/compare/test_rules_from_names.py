"""Folds and joins that the names in a weights file call for."""

import numpy as np
import pytest

from tests.compare.scenarios import batch_norm, by_name, compared, drawn, explained, failures, net, scale_and_shift

pytestmark = pytest.mark.usefixtures("each_chunk_size")

BLOCK = (
    drawn({"conv1.weight": (4, 3, 1, 2), "conv2.weight": (4, 4, 2, 1)}) | batch_norm("bn1", 4) | batch_norm("bn2", 4)
)


def folded_block(norms=("bn1", "bn2"), epsilons=(1e-5, 1e-5), again=()):
    weights, more = dict(again), f"; BatchNormalization _ {' '.join(again)}" if again else ""
    for n, norm, epsilon in zip((1, 2), norms, epsilons, strict=True):
        scale, shift = scale_and_shift(BLOCK, norm, epsilon)
        weights |= {f"val_{n}": BLOCK[f"conv{n}.weight"] * scale[:, None, None, None], f"val_1{n}": shift}
    return net(f"Conv x val_1 val_11 @/conv1/Conv; Relu _; Conv _ val_2 val_12 @/conv2/Conv{more}", weights)


@pytest.mark.parametrize("epsilon", [1e-5, 1e-3, 1e-4])
def test_each_kernel_takes_its_norm(epsilon):
    explained(BLOCK, folded_block(epsilons=(epsilon, epsilon)))


def test_norms_in_each_others_kernels_are_a_doubt():
    actual = folded_block(norms=("bn2", "bn1"))
    assert by_name(compared(BLOCK, actual))["conv1.weight"].doubt == "only the values say that bn2 is its norm"
    assert {"conv1.weight", "conv2.weight"} <= failures(BLOCK, actual, strict=True).keys()


@pytest.mark.parametrize("epsilons", [(1e-5, 1e-3), (1e-2, 1e-2)])
def test_one_usual_epsilon_must_serve_all_norms(epsilons):
    assert failures(BLOCK, folded_block(epsilons=epsilons))


@pytest.mark.parametrize("names", [list(batch_norm("bn2", 4)), ["val_21", "val_22", "val_23", "val_24"]])
def test_a_norm_that_is_folded_in_and_still_done_fails(names):
    again = dict(zip(names, batch_norm("bn2", 4).values(), strict=True))
    assert "conv2.weight" in failures(BLOCK, folded_block(again=again))


@pytest.mark.parametrize("name", ["block.gamma", "block.layer_scale", "block.ls.gamma"])
def test_a_layer_scale_goes_into_kernel_and_bias(name):
    source = drawn({"block.fc.weight": (6, 4), "block.fc.bias": (6,), name: (6,)})
    kernel, bias, scale = source.values()
    text = "Gemm x val_1 val_2 transB=1 @/block/fc/Gemm"
    explained(source, net(text, {"val_1": kernel * scale[:, None], "val_2": bias * scale}))
    assert "block.fc.bias" in failures(source, net(text, {"val_1": kernel * scale[:, None], "val_2": bias}))


@pytest.mark.parametrize(
    "words", [("weight_g", "weight_v"), ("parametrizations.weight.original0", "parametrizations.weight.original1")]
)
@pytest.mark.parametrize(("shape", "axes"), [((4, 1, 1), (1, 2)), ((1, 1, 5), (0, 1))])
def test_weight_norm_goes_over_the_axes_that_g_lacks(words, shape, axes):
    source = drawn({f"conv.{words[0]}": shape, f"conv.{words[1]}": (4, 3, 5)})
    g, v = source.values()
    explained(source, net("Conv x val_1", {"val_1": g * v / np.sqrt((v**2).sum(axes, keepdims=True))}))
    assert failures(source, net("Conv x val_1", {"val_1": g * v / np.linalg.norm(v)}))


def test_a_pruning_mask_must_be_applied():
    source = drawn({"conv.weight_orig": (4, 3, 5)}) | {
        "conv.weight_mask": np.float32(np.arange(60).reshape(4, 3, 5) % 7 > 0)
    }
    original, mask = source.values()
    explained(source, net("Conv x conv.weight", {"conv.weight": original * mask}))
    assert failures(source, net("Conv x conv.weight", {"conv.weight": original}))


def test_spectral_norm_divides_by_the_estimate_that_was_saved():
    source = drawn({"conv.weight_orig": (4, 3, 5), "conv.weight_u": (4,), "conv.weight_v": (15,)})
    original, u, v = source.values()
    explained(source, net("Conv x conv.weight", {"conv.weight": original / (u @ original.reshape(4, 15) @ v)}))
    assert failures(source, net("Conv x conv.weight", {"conv.weight": original}))


@pytest.mark.parametrize(
    ("model_type", "module", "has_bias", "added"),
    [
        ("gemma2", "norm", False, 1),
        ("llama", "norm", False, 0),
        ("paligemma", "vision.layer_norm", True, 0),
        ("nemotron", "norm", True, 1),
        ("qwen3_next", "linear_attn.norm", False, 0),
    ],
)
def test_the_architecture_says_whether_one_is_added_to_a_norm(with_config, model_type, module, has_bias, added):
    name = f"{module}.weight"
    source = drawn({name: (6,), "fc.weight": (6, 4)} | ({f"{module}.bias": (6,)} if has_bias else {}))
    text = f"Mul x {name}; {f'Add _ {module}.bias;' * has_bias} MatMul _ fc.weight"
    expected = with_config(source, model_type=model_type)
    explained(expected, net(text, source | {name: source[name] + added}))
    assert failures(expected, net(text, source | {name: source[name] + (1 - added)})) == {name: "offset"}


def test_the_graph_may_add_the_one_itself(with_config):
    source = drawn({"norm.weight": (6,)})
    explained(with_config(source, model_type="gemma"), net("Add norm.weight 1.0; Mul x _", source))


def recurrent(gates, suffixes):
    shapes = {
        "weight_ih": (2 * gates, 3),
        "weight_hh": (2 * gates, 2),
        "bias_ih": (2 * gates,),
        "bias_hh": (2 * gates,),
    }
    return drawn({f"rnn.{kind}_l0{suffix}": shape for suffix in suffixes for kind, shape in shapes.items()})


def recurrent_op(op, source, order, suffixes, biases=("bias_ih", "bias_hh")):
    def stacked(*kinds):
        rows = [[np.split(source[f"rnn.{kind}_l0{end}"], len(order)) for kind in kinds] for end in suffixes]
        return np.stack([np.concatenate([gates[at] for gates in row for at in order]) for row in rows])

    weights = {"val_1": stacked("weight_ih"), "val_2": stacked("weight_hh"), "val_3": stacked(*biases)}
    return net(f"{op} x val_1 val_2 val_3 @/rnn/{op}", weights)


@pytest.mark.parametrize(("op", "order"), [("LSTM", [0, 3, 1, 2]), ("GRU", [1, 0, 2]), ("RNN", [0])])
def test_gates_directions_and_biases_come_in_the_order_of_the_op(op, order):
    both = ("", "_reverse")
    source = recurrent(len(order), both)
    explained(source, recurrent_op(op, source, order, both))
    assert failures(source, recurrent_op(op, source, order, both[::-1])).keys() >= source.keys()
    assert "rnn.bias_ih_l0" in failures(source, recurrent_op(op, source, order, both, ("bias_hh", "bias_ih")))


@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_gates_that_kept_their_order_fail(op, gates):
    source = recurrent(gates, [""])
    found = failures(source, recurrent_op(op, source, range(gates), [""]))
    assert found.keys() >= source.keys()
    assert found["rnn.weight_ih_l0"] == "permuted"


def test_gates_that_kept_their_order_fail_though_no_name_places_them():
    source = drawn({"rnn.weight_ih_l0": (16, 3), "rnn.weight_hh_l0": (16, 4)})
    actual = net("LSTM x val_1 val_2", {f"val_{n}": values[None] for n, values in enumerate(source.values(), 1)})
    assert failures(source, actual).keys() >= source.keys()


@pytest.mark.parametrize(("gates", "has_both", "passes"), [(4, True, True), (4, False, False), (3, True, False)])
def test_an_lstms_two_biases_may_be_added_but_not_a_grus(gates, has_both, passes):
    source = recurrent(gates, [""])
    kernel, recurrent_kernel, first, second = source.values()
    actual = {"w": kernel.T, "r": recurrent_kernel.T, "b": first + second * has_both}
    assert (failures(source, actual) == {}) == passes


def test_a_gru_for_keras_has_its_update_gate_first_and_its_biases_as_rows():
    source = recurrent(3, [""])

    def for_keras(order):
        kernel, recurrent_kernel, *biases = (values[order] for values in source.values())
        return {"gru/kernel": kernel.T, "gru/recurrent_kernel": recurrent_kernel.T, "gru/bias": np.stack(biases)}

    assert failures(source, for_keras([2, 3, 0, 1, 4, 5])) == {}
    assert failures(source, for_keras([0, 1, 2, 3, 4, 5])).keys() >= source.keys()


@pytest.mark.parametrize("roles", [("q_proj", "k_proj", "v_proj"), ("key", "value"), ("gate_proj", "up_proj")])
def test_projections_are_joined_in_their_order(roles):
    source = drawn(
        {f"block.{role}.{word}": (4, 5)[:rank] for role in roles for word, rank in (("weight", 2), ("bias", 1))}
    )

    def joined(kernels, biases):
        kernel = np.concatenate([source[f"block.{role}.weight"].T for role in kernels], axis=1)
        bias = np.concatenate([source[f"block.{role}.bias"] for role in biases])
        return net("Gemm x val_1 val_2 @/block/Gemm", {"val_1": kernel, "val_2": bias})

    explained(source, joined(roles, roles))
    assert f"block.{roles[0]}.weight" in failures(source, joined(roles[::-1], roles))
    assert f"block.{roles[0]}.bias" in failures(source, joined(roles, roles[::-1]))


def test_kernels_of_keras_are_joined_along_their_last_axis():
    source = drawn({f"attn/{role}/kernel": (4, 4) for role in ("query", "key", "value")})
    text = "com.microsoft.Attention x val_1"
    explained(source, net(text, {"val_1": np.hstack([*source.values()])}))
    assert failures(source, net(text, {"val_1": np.vstack([*source.values()]).T}))


def test_an_attention_op_takes_no_other_join():
    source = drawn({"mlp.gate_proj.weight": (3, 5), "mlp.up_proj.weight": (3, 5)})
    assert failures(source, net("com.microsoft.Attention x val_1", {"val_1": np.vstack([*source.values()]).T}))


def test_a_projection_with_no_bias_joins_as_zeros():
    source = drawn({f"attn.{role}.weight": (4, 5) for role in "qkv"} | {"attn.q.bias": (4,), "attn.v.bias": (4,)})
    *kernels, query, value = source.values()

    def attention(*biases):
        weights = {"val_1": np.concatenate(kernels).T, "val_2": np.concatenate(biases)}
        return net("com.microsoft.Attention x val_1 val_2", weights)

    explained(source, attention(query, 0 * query, value))
    assert failures(source, attention(query, value, 0 * query))


@pytest.mark.parametrize(("gate", "up", "down"), [("w1", "w3", "w2"), ("gate_proj", "up_proj", "down_proj")])
def test_experts_are_stacked_by_number_with_the_gate_first(gate, up, down):
    shapes = {gate: (2, 3), up: (2, 3), down: (3, 2)}
    numbers = sorted(range(11), key=str)  # As a file lists them: 10 before 2.
    source = drawn({f"moe.experts.{n}.{word}.weight": shape for n in numbers for word, shape in shapes.items()})

    def stacked(order, words):
        def of(*words):
            return np.stack([np.concatenate([source[f"moe.experts.{n}.{w}.weight"] for w in words]) for n in order])

        return net("MatMul x val_1; MatMul _ val_2", {"val_1": of(*words), "val_2": of(down)})

    explained(source, stacked(range(11), (gate, up)))
    assert failures(source, stacked(numbers, (gate, up)))
    assert failures(source, stacked(range(11), (up, gate)))


@pytest.mark.parametrize(
    ("role", "heads", "more", "passes"),
    [("query", 2, "", True), ("query", 4, "", False), ("key", 2, "", False), ("query", 2, "; Mul _ 0.5", False)],
    ids=["right", "another head size", "in the key", "done twice"],
)
def test_attentions_scale_may_be_in_the_query(with_config, role, heads, more, passes):
    source = drawn({f"attn.{role}.weight": (8, 5), f"attn.{role}.bias": (8,)})
    kernel, bias = (values / 2 for values in source.values())  # Two heads of size 4.
    expected = with_config(source, num_attention_heads=heads)
    actual = net(f"Gemm x val_1 val_2 transB=1 @/attn/{role}/Gemm{more}", {"val_1": kernel, "val_2": bias})
    if passes:
        explained(expected, actual, "only the values say that attention's scale was folded in")
    else:
        assert failures(expected, actual) == dict.fromkeys(source, "factor")


def test_equal_norms_need_no_order():
    twins = BLOCK | {name.replace("bn1", "bn2"): values for name, values in BLOCK.items() if "bn1" in name}
    scale, shift = scale_and_shift(twins, "bn1")
    folded = {f"val_{n}": twins[f"conv{n}.weight"] * scale.reshape(-1, 1, 1, 1) for n in (1, 2)} | {"val_3": shift}
    explained(twins, net("Conv x val_2 val_3 @/conv2/Conv; Relu _; Conv _ val_1 val_3 @/conv1/Conv", folded))


def two_modules(epsilons):
    """A body of three layers and a head of two, each with its norm."""
    layers = [f"net.{module}.{n}" for module, count in (("body", 3), ("head", 2)) for n in range(count)]
    source, weights, steps = drawn({f"{layer}.conv.weight": (4, 4, 1, 2) for layer in layers}), {}, []
    for n, (layer, epsilon) in enumerate(zip(layers, epsilons, strict=True)):
        source |= batch_norm(f"{layer}.bn", 4)
        scale, shift = scale_and_shift(source, f"{layer}.bn", epsilon)
        weights |= {f"val_{n}": source[f"{layer}.conv.weight"] * scale[:, None, None, None], f"val_1{n}": shift}
        steps.append(f"Conv {'_' if n else 'x'} val_{n} val_1{n} @/{layer.replace('.', '/')}/conv/Conv")
    return source, net("; ".join(steps), weights)


def test_a_whole_module_may_have_another_epsilon_with_a_doubt():
    result = compared(*two_modules([1e-3] * 3 + [1e-5] * 2))
    assert result.ok
    assert {pair.expected.split(".")[1] for pair in result.pairs if pair.doubt} == {"head"}
    assert failures(*two_modules([1e-3] * 4 + [1e-5]))


@pytest.mark.parametrize("gamma", [None, 1.7881293296813965])
def test_a_standardized_kernel_passes_with_a_doubt(gamma):
    source = drawn({"conv.weight": (4, 3, 2, 2)} | ({"conv.gain": (4, 1, 1, 1)} if gamma else {}))
    kernel = source["conv.weight"]
    standard = (kernel - kernel.mean((1, 2, 3), keepdims=True)) / (kernel.var((1, 2, 3), keepdims=True) + 1e-5) ** 0.5
    if gamma:
        standard = standard * source["conv.gain"] * gamma / 12**0.5
    text = "Conv x val_1 @/conv/Conv"
    explained(source, net(text, {"val_1": standard}), "only the values say that the model standardizes its kernels")
    assert failures(source, net(text, {"val_1": standard * 1.01}))


def test_a_norm_that_standardizes_a_kernel_may_have_a_scale_of_ones():
    source = drawn({"conv.weight": (4, 4, 1, 2)})
    neutral = {"val_1": np.ones(4, "f"), "val_2": np.zeros(4, "f"), "val_3": np.zeros(4, "f"), "val_4": np.ones(4, "f")}
    text = "BatchNormalization conv.weight val_1 val_2 val_3 val_4; Conv x _ @/conv/Conv"
    assert not failures(source, net(text, source | neutral))
    assert "val_1" in failures(source, net(text, source | neutral | {"val_1": np.full(4, 2, "f")}))


def test_a_gain_may_be_scaled_ahead_of_the_norm_that_standardizes_its_kernel():
    source = drawn({"conv.weight": (4, 3, 2, 2), "conv.gain": (4, 1, 1, 1)})
    scale = source["conv.gain"].reshape(4) * 1.7881293296813965 / 12**0.5
    stored = {"val_1": source["conv.weight"].reshape(1, 4, 12), "val_3": np.zeros(4, "f"), "val_4": np.ones(4, "f")}
    text = "BatchNormalization val_1 val_2 val_3 val_3 val_4 training_mode=1 @/conv/Norm; Conv x _ @/conv/Conv"
    assert not failures(source, net(text, stored | {"val_2": scale}))
    assert "conv.gain" in failures(source, net(text, stored | {"val_2": scale * 1.01}))


@pytest.mark.parametrize(("shape", "is_a_scale"), [((1, 4, 1, 1), True), ((4,), False)])
def test_a_beta_that_broadcasts_over_an_image_may_be_a_layer_scale(shape, is_a_scale):
    source = drawn({"block.conv.weight": (4, 3, 2, 2), "block.beta": shape})
    folded = source["block.conv.weight"] * source["block.beta"].reshape(4, 1, 1, 1)
    assert bool(failures(source, net("Conv x val_1 @/block/conv/Conv", {"val_1": folded}))) != is_a_scale
