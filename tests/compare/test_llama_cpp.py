"""Hugging Face to GGUF. What each tensor must hold is spelt out here by the numbers of its rows."""

import math

import ml_dtypes
import numpy as np
import pytest

from mltool.compare.llama_cpp.architectures import _table, architecture_named
from tests.compare.gguf_models import gguf_model, permuted
from tests.compare.scenarios import by_name, compared, drawn, exchanged, explained, failures, without
from tests.files import safetensors_file

LLAMA = {"model_type": "llama", "num_attention_heads": 4, "num_key_value_heads": 2}
DELTA = {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 1, "linear_value_head_dim": 1}
L = "model.layers.0."


def rows(*numbers):
    return lambda w: w[list(numbers)]


def same(w):
    return w


# The architecture, its config.json, a weight and its shape, and what each tensor of layer 0 is made of.
STEPS = [
    ("llama", LLAMA, L + "self_attn.q_proj.weight", (16, 3), {"attn_q.weight": lambda w: permuted(w, 4)}),
    ("llama", LLAMA, L + "self_attn.k_proj.bias", (8,), {"attn_k.bias": rows(0, 2, 1, 3, 4, 6, 5, 7)}),
    ("llama", LLAMA, "layers.0.attention.wq.weight", (16, 3), {"attn_q.weight": same}),
    ("qwen2", {}, L + "self_attn.q_proj.weight", (16, 3), {"attn_q.weight": same}),
    ("qwen2", {}, "layers.0.self_attn.o_proj.weight", (4, 4), {"attn_output.weight": same}),
    ("gemma2", {}, L + "post_attention_layernorm.weight", (4,), {"post_attention_norm.weight": lambda w: w + 1}),
    ("gemma3", {}, f"language_model.{L}self_attn.q_norm.weight", (4,), {"attn_q_norm.weight": lambda w: w + 1}),
    ("gpt2", {}, "h.0.attn.c_proj.weight", (4, 4), {"attn_output.weight": np.transpose}),
    ("starcoder2", {}, L + "mlp.c_proj.weight", (4, 4), {"ffn_down.weight": same}),
    ("bert", {}, "bert.encoder.layer.0.output.LayerNorm.gamma", (4,), {"layer_output_norm.weight": same}),
    (
        "gptneox",
        {"num_attention_heads": 2},
        "gpt_neox.layers.0.attention.query_key_value.weight",
        (6, 3),
        {"attn_qkv.weight": rows(0, 3, 1, 4, 2, 5)},
    ),
    (
        "falcon",
        {"num_attention_heads": 4, "num_kv_heads": 2, "hidden_size": 4, "new_decoder_architecture": True},
        "transformer.h.0.self_attention.query_key_value.weight",
        (8, 4),
        {"attn_qkv.weight": rows(0, 1, 4, 5, 2, 6, 3, 7)},
    ),
    (
        "falcon",
        {"num_attention_heads": 4, "num_kv_heads": 4, "hidden_size": 4, "multi_query": True},
        "transformer.h.0.self_attention.query_key_value.weight",
        (6, 4),
        {"attn_qkv.weight": same},
    ),
    ("mamba", {}, "backbone.layers.0.mixer.A_log", (4, 3), {"ssm_a": lambda w: -np.exp(w)}),
    ("mamba", {}, "backbone.layers.0.mixer.conv1d.weight", (4, 1, 3), {"ssm_conv1d.weight": np.squeeze}),
    ("mamba2", {}, "backbone.layers.0.mixer.dt_bias", (4,), {"ssm_dt.bias": same}),
    ("mamba2", {}, "backbone.layers.0.mixer.norm.weight", (6,), {"ssm_norm.weight": lambda w: w.reshape(2, 3)}),
    (
        "qwen3moe",
        {},
        L + "mlp.experts.gate_up_proj",
        (2, 6, 4),
        {"ffn_gate_exps.weight": lambda w: w[:, :3], "ffn_up_exps.weight": lambda w: w[:, 3:]},
    ),
    ("qwen3moe", {}, L + "mlp.experts.down_proj", (2, 4, 4), {"ffn_down_exps.weight": same}),
    (
        "granitemoe",
        {"num_local_experts": 2},
        L + "shared_mlp.input_linear.weight",
        (4, 3),
        {"ffn_gate_shexp.weight": rows(0, 1), "ffn_up_shexp.weight": rows(2, 3)},
    ),
    (
        "llama4",
        {},
        L + "feed_forward.experts.gate_up_proj",
        (2, 3, 6),
        {"ffn_gate_exps.weight": lambda w: w[..., :3].mT, "ffn_up_exps.weight": lambda w: w[..., 3:].mT},
    ),
    (
        "gpt-oss",
        {},
        L + "mlp.experts.gate_up_proj",
        (2, 3, 6),
        {"ffn_gate_exps.weight": lambda w: w[..., ::2].mT, "ffn_up_exps.weight": lambda w: w[..., 1::2].mT},
    ),
    ("gpt-oss", {}, L + "self_attn.sinks", (4,), {"attn_sinks.weight": same}),
    (
        "deepseek2",
        {"num_attention_heads": 2, "qk_nope_head_dim": 2},
        L + "self_attn.kv_b_proj.weight",
        (10, 3),
        {"attn_k_b.weight": lambda w: rows([0, 1], [5, 6])(w).mT, "attn_v_b.weight": rows([2, 3, 4], [7, 8, 9])},
    ),
    (
        "qwen3next",
        DELTA,
        L + "linear_attn.in_proj_qkvz.weight",
        (12, 3),
        {"attn_qkv.weight": rows(0, 6, 1, 7, 2, 3, 8, 9), "attn_gate.weight": rows(4, 5, 10, 11)},
    ),
    ("qwen3next", DELTA, L + "linear_attn.norm.weight", (4,), {"ssm_norm.weight": same}),
    ("qwen35", DELTA, L + "linear_attn.in_proj_qkv.weight", (8, 3), {"attn_qkv.weight": rows(0, 1, 2, 3, 4, 6, 5, 7)}),
    ("qwen35", DELTA, L + "linear_attn.out_proj.weight", (3, 4), {"ssm_out.weight": lambda w: w[:, [0, 2, 1, 3]]}),
    ("qwen35", DELTA, L + "linear_attn.A_log", (4,), {"ssm_a": lambda w: -np.exp(w[[0, 2, 1, 3]])}),
]


@pytest.fixture
def converted(tmp_path):
    return lambda *arguments, **settings: gguf_model(tmp_path / "model.gguf", *arguments, **settings)


@pytest.mark.parametrize(("architecture", "config", "name", "shape", "made"), STEPS)
def test_a_step_holds_in_both_directions(with_config, converted, architecture, config, name, shape, made):
    weights = drawn({name: shape, "extra.weight": (2, 5)})
    source = with_config(weights, **config)
    tensors = without(weights, name) | {f"blk.0.{key}": make(weights[name]) for key, make in made.items()}
    explained(source, converted(architecture, tensors))
    explained(converted(architecture, tensors), source)
    last = list(tensors)[-1]
    broken = converted(architecture, tensors | {last: np.flip(tensors[last])})
    assert failures(source, broken).keys() == {name}
    assert last in failures(broken, source)


def test_every_architecture_names_steps_that_exist():
    used = {row.source for name in _table()["architectures"] for row in architecture_named(name).rows}
    assert used >= {row["source"] for step in _table()["steps"].values() for row in step}


def llama(layers=2):
    shapes = {"self_attn.q_proj": (16, 6), "self_attn.k_proj": (8, 6), "self_attn.v_proj": (8, 6)}
    weights = drawn({f"model.layers.{n}.{key}.weight": shape for n in range(layers) for key, shape in shapes.items()})
    tensors = {}
    for name, values in weights.items():
        layer, role = name.split(".")[2], name.split(".")[4][0]
        tensors[f"blk.{layer}.attn_{role}.weight"] = values if role == "v" else permuted(values, len(values) // 4)
    table = drawn({"table": (10, 6)})["table"]
    return weights | {"model.embed_tokens.weight": table}, tensors | {"token_embd.weight": table}


def test_rows_that_were_not_permuted_are_named(with_config, converted):
    weights, tensors = llama()
    broken = tensors | {"blk.1.attn_q.weight": weights["model.layers.1.self_attn.q_proj.weight"]}
    (line,) = (
        pair for pair in compared(with_config(weights, **LLAMA), converted("llama", broken)).pairs if not pair.ok
    )
    assert (line.expected, line.cause) == ("model.layers.1.self_attn.q_proj.weight", "permuted")
    assert line.reason == "it has kept the order that it has in EXPECTED; expected: rows permuted within 4 heads"


def test_exchanged_layers_name_each_other(with_config, converted):
    weights, tensors = llama()
    broken = converted("llama", exchanged(tensors, "blk.0.attn_k.weight", "blk.1.attn_k.weight"))
    line = by_name(compared(with_config(weights, **LLAMA), broken))["model.layers.0.self_attn.k_proj.weight"]
    assert line.cause == "swapped"
    assert "it holds the values of model.layers.1.self_attn.k_proj.weight" in line.reason


def test_the_heads_come_from_the_config_before_the_file_under_test(with_config, converted):
    weights, tensors = llama(1)
    heads = {"llama__attention__head_count": 4, "llama__attention__head_count_kv": 2}
    explained(weights, converted("llama", tensors, **heads))
    wrong = tensors | {"blk.0.attn_k.weight": permuted(weights[L + "self_attn.k_proj.weight"], 1)}
    actual = converted("llama", wrong, **heads | {"llama__attention__head_count_kv": 1})
    assert failures(with_config(weights, **LLAMA), actual) == {L + "self_attn.k_proj.weight": "permuted"}


def test_a_step_that_lacks_its_number_is_a_doubt(converted):
    weights = drawn({L + "self_attn.q_proj.weight": (16, 3), "extra.weight": (2, 5)})
    actual = converted(
        "llama",
        {"blk.0.attn_q.weight": weights[L + "self_attn.q_proj.weight"], "extra.weight": weights["extra.weight"]},
    )
    explained(
        weights, actual, "the converter's step for it cannot be worked out: no config.json gives num_attention_heads"
    )


def test_query_key_and_value_may_be_fused(with_config, converted):
    weights, tensors = llama(1)
    source = with_config(weights, **LLAMA)

    def fused(order):
        joined = np.concatenate([tensors[f"blk.0.attn_{role}.weight"] for role in order])
        return converted("llama", {"blk.0.attn_qkv.weight": joined, "token_embd.weight": tensors["token_embd.weight"]})

    explained(source, fused("qkv"))
    explained(fused("qkv"), source)
    assert not compared(source, fused("qvk")).ok


def test_experts_are_stacked_by_their_numbers(with_config, converted):
    names = [f"{L}block_sparse_moe.experts.{n}.w3.weight" for n in range(11)]
    weights = drawn(dict.fromkeys(sorted(names), (3, 4)))
    source, stack = with_config(weights), np.stack([weights[name] for name in names])
    explained(source, converted("llama", {"blk.0.ffn_up_exps.weight": stack}))
    explained(converted("llama", {"blk.0.ffn_up_exps.weight": stack}), source)
    assert set(failures(source, converted("llama", {"blk.0.ffn_up_exps.weight": stack[::-1]})).values()) == {"permuted"}


def test_half_of_a_weight_may_not_be_lost(with_config, converted):
    weights = drawn({L + "mlp.experts.gate_up_proj": (2, 6, 4), "extra.weight": (2, 5)})
    tensors = {
        "blk.0.ffn_gate_exps.weight": weights[L + "mlp.experts.gate_up_proj"][:, :3],
        "extra.weight": weights["extra.weight"],
    }
    assert failures(with_config(weights), converted("qwen3moe", tensors)) == {L + "mlp.experts.gate_up_proj": "missing"}


def test_a_tied_embedding_may_be_stored_again_but_an_output_layer_may_not_go(with_config, converted):
    weights, tensors = llama(1)
    table = tensors["token_embd.weight"]
    explained(with_config(weights, **LLAMA), converted("llama", tensors | {"output.weight": table}))
    assert failures(with_config(weights, **LLAMA), converted("llama", tensors | {"output.weight": table * 2}))
    explained(with_config(weights | {"lm_head.weight": table}, **LLAMA), converted("llama", tensors))
    untied = with_config(weights | {"lm_head.weight": table * 2}, **LLAMA)
    assert failures(untied, converted("llama", tensors)) == {"lm_head.weight": "missing"}


@pytest.mark.parametrize(
    ("architecture", "model_type", "doubt"),
    [("novel", "novel", "steps for novel"), ("llama", "gemma", "steps from gemma to llama")],
)
def test_unknown_steps_are_never_a_clean_pass(with_config, converted, architecture, model_type, doubt):
    weights, tensors = llama()
    source = with_config(weights, **LLAMA | {"model_type": model_type})
    explained(source, converted(architecture, tensors), f"mltool does not know the converter's {doubt}")
    diff = compared(source, converted(architecture, exchanged(tensors, "blk.0.attn_v.weight", "blk.1.attn_v.weight")))
    assert not diff.ok
    assert doubt in diff.warnings[0]


def test_robertas_positions_start_after_its_padding_token(with_config, converted):
    weights = drawn({"embeddings.position_embeddings.weight": (8, 3), "extra.weight": (2, 5)})
    source, table = with_config(weights, model_type="xlm-roberta", pad_token_id=1), next(iter(weights.values()))
    rest = {"extra.weight": weights["extra.weight"]}
    explained(source, converted("bert", rest | {"position_embd.weight": table[2:]}))
    assert failures(source, converted("bert", rest | {"position_embd.weight": table[:-2]}))


def test_a_vocabulary_that_gemma_cuts_is_a_doubt(with_config, converted):
    weights, tensors = llama(0)
    rest = drawn({"extra.weight": (2, 5)})
    cut = rest | {"token_embd.weight": tensors["token_embd.weight"][:8]}
    source, doubt = (
        with_config(weights | rest),
        "its last rows are cut off, which is harmless only if the tokenizer has no tokens for them",
    )
    assert (
        by_name(compared(source, converted("gemma3", cut, tokenizer__ggml__tokens=list("abcdefgh"))))[
            "model.embed_tokens.weight"
        ].doubt
        == doubt
    )
    assert failures(source, converted("qwen2", cut)) == {"model.embed_tokens.weight": "resized"}


def test_the_one_is_added_in_float32(with_config, converted):
    norm = drawn({"norm": (64,)})["norm"].astype(ml_dtypes.bfloat16)
    rest = drawn({"extra.weight": (2, 5)})
    source, wide = rest | {"model.norm.weight": norm}, norm.astype(np.float32)
    assert compared(source, converted("gemma", rest | {"output_norm.weight": wide + 1})).ok
    assert not compared(source, converted("gemma", rest | {"output_norm.weight": wide * 1.001 + 1})).ok


def test_the_factors_of_a_scaled_rope_are_held_against_the_config(with_config, converted):
    weights, tensors = llama(1)
    rope = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    scaled = LLAMA | {"rope_theta": 100, "rope_scaling": rope | {"original_max_position_embeddings": 40 * math.pi}}
    # In that context the two waves make 20 and 2 turns. The second is a third of the way from 1 to 4.
    factors = {"rope_freqs.weight": np.float32([1, 1 / (2 / 3 / 8 + 1 / 3)])}
    explained(with_config(weights, **scaled), converted("llama", tensors | factors))
    explained(converted("llama", tensors | factors), with_config(weights, **scaled))
    wrong = converted("llama", tensors | {"rope_freqs.weight": np.float32([1, 8])})
    assert failures(with_config(weights, **scaled), wrong) == {"rope_freqs.weight": "extra"}
    assert failures(with_config(weights, **LLAMA), converted("llama", tensors | factors)) == {
        "rope_freqs.weight": "extra"
    }
    doubt = "config.json scales its rope, but ACTUAL has no rope_freqs.weight"
    assert not compared(with_config(weights, **scaled), converted("llama", tensors), strict=True).ok
    assert doubt in {pair.doubt for pair in compared(with_config(weights, **scaled), converted("llama", tensors)).pairs}


def test_the_factors_of_a_long_rope_are_those_that_the_config_lists(with_config, converted):
    weights, tensors = llama(0)
    source = with_config(
        weights, model_type="phi3", rope_scaling={"type": "longrope", "long_factor": [1.5, 2], "short_factor": [1, 1]}
    )
    factors = {"rope_factors_long.weight": np.float32([1.5, 2]), "rope_factors_short.weight": np.float32([1, 1])}
    explained(source, converted("phi3", tensors | factors))
    assert failures(source, converted("phi3", tensors | exchanged(factors, *factors))).keys() == factors.keys()


def test_a_program_is_warned_of_weights_that_a_folder_leaves_out(with_config, write):
    weights, _ = llama(1)
    folder = with_config(weights, **LLAMA)
    write("model/model_vision.safetensors", safetensors_file(weights))
    assert "model_vision.safetensors" in compared(weights, folder).warnings[0]
