"""Settings against the tensors of a model of 2 layers and 10 tokens, with 4 heads of 2 that share 2 value heads."""

import json
import struct

import numpy as np
import pytest

import mltool
from tests.commands import run
from tests.files import gguf_file, gguf_text, onnx_model, onnx_node, safetensors_file


def layers(template, numbers=(0, 1), **shapes):
    return {template.format(number, name): shape for number in numbers for name, shape in shapes.items()}


def gguf_layers(numbers=(0, 1), **shapes):
    return layers("blk.{}.{}.weight", numbers, **shapes or {"attn_v": (4, 8), "attn_output": (8, 8)})


def config_layers(numbers=(0, 1), prefix="model"):
    return layers(prefix + ".layers.{}.self_attn.{}.weight", numbers, v_proj=(4, 8), o_proj=(8, 8))


def encoded(value):
    if isinstance(value, str):
        return 8, gguf_text(value)
    if isinstance(value, int):
        return 4, struct.pack("<I", value)
    items = [encoded(item) for item in value]
    return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)


def blamed(model):
    return [finding.name for finding in mltool.check(model) if finding.rule == "metadata"]


TOKENS, STOP = "tokenizer.ggml.tokens", "tokenizer.ggml.eos_token_id"
HEADS, VALUE_HEADS = "attention.head_count", "attention.head_count_kv"
FUSED = gguf_layers(attn_qkv=(16, 8), attn_output=(8, 8))


def gguf_model(architecture, changes, shapes=None):
    settings = {"block_count": 2, HEADS: 4, VALUE_HEADS: 2, TOKENS: ["t"] * 10, STOP: 9} | changes
    metadata = [("general.architecture", *encoded(architecture))]
    for key, value in settings.items():
        is_general = key.startswith(("tokenizer.", "split.", "general."))
        if value is not None:
            metadata.append((key if is_general else f"{architecture}.{key}", *encoded(value)))
    shapes = {"token_embd.weight": (10, 8)} | (gguf_layers() if shapes is None else shapes)
    return gguf_file([(name, shape, 0, bytes(4 * shape[0] * shape[1])) for name, shape in shapes.items()], metadata)


@pytest.mark.parametrize(
    ("architecture", "changes", "shapes", "key"),
    [
        ("llama", {"block_count": 3}, None, "llama.block_count"),
        ("llama", {"block_count": 3}, gguf_layers([0, 2]), "llama.block_count"),
        ("novel", {"block_count": 1}, None, "novel.block_count"),
        ("t5", {"decoder_block_count": 3}, layers("dec.blk.{}.{}", w=(2, 2)), "t5.decoder_block_count"),
        ("novel", {TOKENS: ["t"] * 11}, None, TOKENS),
        ("llama", {TOKENS: ["t"] * 9, STOP: 8}, None, TOKENS),
        ("novel", {STOP: 10}, None, STOP),
        ("novel", {VALUE_HEADS: 4}, None, f"novel.{VALUE_HEADS}"),
        ("novel", {VALUE_HEADS: None}, None, f"novel.{HEADS}"),
        ("llama", {HEADS: 3}, None, f"llama.{HEADS}"),
        ("llama", {HEADS: 2, VALUE_HEADS: 1, "attention.value_length": 2}, None, f"llama.{HEADS}"),
        ("phi3", {VALUE_HEADS: 1}, FUSED, f"phi3.{VALUE_HEADS}"),
    ],
)
def test_a_gguf_setting_that_the_tensors_contradict(architecture, changes, shapes, key):
    assert blamed(gguf_model(architecture, changes, shapes)) == [key]


GOOD_GGUFS = {
    "as it is": ("llama", {"attention.value_length": 2}),
    "fused": ("phi3", {}, FUSED),
    "no heads": ("mamba", {HEADS: 0, VALUE_HEADS: 0}),
    "heads by layer": ("llama", {VALUE_HEADS: [2, 0]}),
    "other heads in one layer": ("novel", {}, gguf_layers() | {"blk.0.attn_v.weight": (2, 8)}),
    "latent attention": ("deepseek2", {"attention.value_length": 512}, gguf_layers(attn_output=(8, 8))),
    "a draft layer": ("glm4moe", {"nextn_predict_layers": 1}),
    "a draft layer left out": ("glm4moe", {"block_count": 3, "nextn_predict_layers": 1}),
    "only the draft layer": ("glm4moe", {"block_count": 3, "nextn_predict_layers": 1}, gguf_layers([2])),
    "layers that run twice": ("novel", {"block_count": 4}),
    "a padded embedding": ("novel", {TOKENS: ["t"] * 9, STOP: 8}),
    "no layers": ("llama", {}, {}),
    "a token of -1": ("llama", {STOP: 2**32 - 1}),
    "one part": ("llama", {"block_count": 3, "split.count": 2}),
    "an adapter": ("llama", {"block_count": 3, "general.type": "adapter"}),
}


@pytest.mark.parametrize("case", GOOD_GGUFS)
def test_a_sound_gguf_passes(case):
    assert blamed(gguf_model(*GOOD_GGUFS[case])) == []


def test_the_command_fails_and_gives_both_numbers(write):
    result = run("check", write("m.gguf", gguf_model("llama", {TOKENS: ["t"] * 12})), "--json")
    assert result.status == 1
    assert [(row["severity"], row["message"]) for row in result.rows if row["rule"] == "metadata"] == [
        ("error", "has 12 tokens, but token_embd.weight has 10 rows")
    ]


LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 10,
    "eos_token_id": 9,
}
EMBEDDING = "model.embed_tokens.weight"
BART = layers("model.encoder.layers.{}.{}", w=(2, 2)) | layers("model.decoder.layers.{}.{}", [0], w=(2, 2))


@pytest.fixture
def folder_of(write):
    def write_folder(changes, shapes=None):
        """A shape stands for float32 zeros."""
        shapes = {EMBEDDING: (10, 8)} | (shapes or config_layers())
        arrays = {name: np.zeros(each, "f4") if isinstance(each, tuple) else each for name, each in shapes.items()}
        write("m/config.json", json.dumps(LLAMA | changes))
        return write("m/model.safetensors", safetensors_file(arrays)).parent

    return write_folder


@pytest.mark.parametrize(
    ("changes", "shapes", "key"),
    [
        ({"num_hidden_layers": 3}, None, "num_hidden_layers"),
        ({"num_hidden_layers": 1}, None, "num_hidden_layers"),
        ({"num_hidden_layers": 2**60}, None, "num_hidden_layers"),
        ({"vocab_size": 9}, None, "vocab_size"),
        ({"eos_token_id": [9, 10]}, None, "eos_token_id"),
        ({"num_key_value_heads": 1}, None, "num_key_value_heads"),
        ({"model_type": "bart", "encoder_layers": 2, "decoder_layers": 2}, BART, "decoder_layers"),
        (
            {"text_config": LLAMA | {"num_hidden_layers": 3}},
            config_layers(prefix="language_model.model"),
            "text_config.num_hidden_layers",
        ),
    ],
)
def test_a_config_setting_that_the_tensors_contradict(folder_of, changes, shapes, key):
    assert blamed(folder_of(changes, shapes)) == [f"config.{key}"]


GOOD_CONFIGS = {
    "as it is": ({"head_dim": 2, "pad_token_id": -1, "bos_token_id": None},),
    "a class's default token": ({"eos_token_id": 50256},),
    "a draft layer": ({"num_hidden_layers": 1, "num_nextn_predict_layers": 1},),
    "a draft layer that is off": ({}, config_layers() | {"model.layers.2.eh_proj.weight": (2, 2)}),
    "padding by its own code": ({"vocab_size": 9, "auto_map": {"AutoModel": "code.Model"}},),
    "a second vocabulary": ({}, config_layers() | {"model.encoder.embed_tokens.weight": (30, 8)}),
    "a shorter decoder": ({"model_type": "bart", "encoder_layers": 2, "decoder_layers": 1}, BART),
    "packed in integers": ({}, {name: np.zeros((4, 2), "u1") for name in [EMBEDDING, *config_layers()]}),
    "packed in a column": ({}, dict.fromkeys(config_layers(), (16, 1))),
    "an adapter": ({"peft_type": "LORA", "vocab_size": 9},),
    "values of the wrong type": ({"model_type": [1], "num_hidden_layers": "3", "vocab_size": True},),
}


@pytest.mark.parametrize("case", GOOD_CONFIGS)
def test_a_sound_config_passes(folder_of, case):
    assert blamed(folder_of(*GOOD_CONFIGS[case])) == []


def test_an_export_is_not_held_to_the_config_beside_it(write):
    write("m/config.json", json.dumps(LLAMA))
    transposed = {EMBEDDING: np.zeros((8, 10), "f4")}
    path = write("m/model.onnx", onnx_model([onnx_node("MatMul", ["x", EMBEDDING], "y")], transposed))
    assert blamed(path.parent) == []
