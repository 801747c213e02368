"""--lora: a merge is held against W + s * (B @ A)."""

import json

import ml_dtypes
import numpy as np
import pytest

import mltool
from tests.commands import run
from tests.compare.gguf_models import gguf_model, permuted
from tests.compare.scenarios import by_name, compared, drawn, failures
from tests.files import safetensors_file

Q, V = "model.layers.0.self_attn.q_proj", "model.layers.0.self_attn.v_proj"
BASE = drawn(
    {f"{Q}.weight": (8, 8), f"{V}.weight": (6, 8), "model.embed_tokens.weight": (10, 8), "model.norm.weight": (8,)}
)
PARTS = drawn(
    {
        f"{Q}.lora_A.weight": (4, 8),
        f"{Q}.lora_B.weight": (8, 4),
        f"{V}.lora_A.weight": (2, 8),
        f"{V}.lora_B.weight": (6, 2),
    }
)


@pytest.fixture
def adapter(write):
    def save(parts=PARTS, **config):
        write("adapter/adapter_config.json", json.dumps({"peft_type": "LORA", "r": 4, "lora_alpha": 8} | config))
        tensors = {f"base_model.model.{name}": values for name, values in parts.items()}
        return write("adapter/adapter_model.safetensors", safetensors_file(tensors)).parent

    return save


def change(module):
    return PARTS[f"{module}.lora_B.weight"] @ PARTS[f"{module}.lora_A.weight"]


def merged(q_scale, v_scale, base=BASE):
    sums = {
        f"{module}.weight": base[f"{module}.weight"].astype("f") + scale * change(module)
        for module, scale in ((Q, q_scale), (V, v_scale))
    }
    return base | {name: values.astype(base[name].dtype) for name, values in sums.items()}


@pytest.mark.parametrize(
    ("config", "scales"),
    [
        ({}, (2, 4)),
        ({"use_rslora": True}, (4, 8 / 2**0.5)),
        ({"alpha_pattern": {"v_proj": 1, "proj": 99}}, (2, 0.5)),
        ({"alpha_pattern": {r"layers\.[0-3]\..*q_proj": 4}}, (1, 4)),
    ],
)
def test_the_config_gives_the_scale(adapter, config, scales):
    assert compared(BASE, merged(*scales), lora=adapter(**config), strict=True).ok
    assert failures(BASE, merged(scales[0], scales[1] * 1.01), lora=adapter(**config)) == {f"{V}.weight": "factor"}


def test_what_went_wrong_is_named(adapter):
    lines = by_name(compared(BASE, merged(1, 0), lora=adapter()))
    assert lines[f"{Q}.weight"].reason.startswith("the adapter was merged in with 0.5 times its scale")
    assert lines[f"{V}.weight"].cause == "unconverted"
    assert not compared(BASE, merged(2, 4), lora=adapter(), allow_converted=False).ok


def test_a_change_of_about_one_step_of_bfloat16_is_still_proved(adapter):
    base = {name: values.astype(ml_dtypes.bfloat16) for name, values in BASE.items()}
    small = adapter(lora_alpha=0.008)
    assert compared(base, merged(0.002, 0.004, base), lora=small).ok
    assert failures(base, base, lora=small) == {f"{Q}.weight": "unconverted", f"{V}.weight": "unconverted"}


def test_a_square_conv1d_is_transposed_if_the_config_says_so(adapter):
    parts = {name: values for name, values in PARTS.items() if name.startswith(Q)}
    actual = BASE | {f"{Q}.weight": BASE[f"{Q}.weight"] + 2 * change(Q).T}
    assert compared(BASE, actual, lora=adapter(parts, fan_in_fan_out=True)).ok
    assert not compared(BASE, actual, lora=adapter(parts)).ok


def test_embeddings_saved_modules_and_dora(adapter):
    more = drawn(
        {
            "model.embed_tokens.lora_embedding_A": (2, 10),
            "model.embed_tokens.lora_embedding_B": (8, 2),
            f"{V}.lora_magnitude_vector": (6,),
        }
    )
    down, up, magnitude = more.values()
    actual = merged(2, 4) | {"model.norm.weight": BASE["model.norm.weight"] * 3}
    actual["model.embed_tokens.weight"] = BASE["model.embed_tokens.weight"] + 4 * (up @ down).T
    actual[f"{V}.weight"] *= (magnitude / np.linalg.norm(actual[f"{V}.weight"], axis=1))[:, None]
    path = adapter(PARTS | more | {"model.norm.weight": actual["model.norm.weight"]})
    assert compared(BASE, actual, lora=path).ok
    assert failures(BASE, merged(2, 4), lora=path).keys() == BASE.keys() - {f"{Q}.weight"}


def test_a_merge_may_have_gone_on_to_gguf(adapter, with_config, tmp_path):
    def converted(weights):
        q, v, table, norm = weights.values()
        tensors = {
            "blk.0.attn_q.weight": permuted(q, 2),
            "blk.0.attn_v.weight": v,
            "token_embd.weight": table,
            "output_norm.weight": norm,
        }
        return gguf_model(tmp_path / "merged.gguf", "llama", tensors)

    base = with_config(BASE, model_type="llama", num_attention_heads=2)
    assert compared(base, converted(merged(2, 4)), lora=adapter(), strict=True).ok
    assert failures(base, converted(BASE), lora=adapter()).keys() == {f"{Q}.weight", f"{V}.weight"}


@pytest.mark.parametrize(
    ("parts", "config", "cause"),
    [
        (PARTS, {"peft_type": "IA3"}, "only LoRA and DoRA"),
        (PARTS, {"init_lora_weights": "pissa_niter_4"}, "PEFT changes the base model"),
        (PARTS, {"kasa_config": {"beta": 1}}, "sets kasa_config"),
        (PARTS, {"lora_alpha": "eight"}, "no number for lora_alpha"),
        (PARTS, {"alpha_pattern": {"(": 1}}, "alpha_pattern cannot be read"),
        (dict(list(PARTS.items())[:3]), {}, "lacks its lora_A or its lora_B"),
        (PARTS | drawn({f"{V}.lora_B.weight": (7, 2)}), {}, r"B @ A has the shape \[7, 8\]"),
        (PARTS | drawn({f"{V}.lora_E": (2,)}), {}, "does not know how .*lora_E is merged"),
        ({name.replace("0", "9"): values for name, values in PARTS.items()}, {}, "which EXPECTED does not have"),
        (PARTS | drawn({"model.norm.weight": (9,)}), {}, "give the base model"),
    ],
)
def test_an_adapter_that_is_not_understood_is_an_error(adapter, parts, config, cause):
    with pytest.raises(mltool.MltoolError, match=cause):
        compared(BASE, BASE, lora=adapter(parts, **config))


def test_the_command(adapter, write):
    base, result = (
        write("base.safetensors", safetensors_file(BASE)),
        write("merged.safetensors", safetensors_file(merged(2, 4))),
    )
    assert run("diff-const", base, result, "--allow-converted", "--lora", adapter()).status == 0
    refused = run("diff-const", base, result, "--lora", base)
    assert refused.status == 2
    assert "adapter_config.json" in refused.err


def test_a_summary_of_an_adapter_has_its_rank_alpha_and_targets(adapter):
    shown = run("summary", adapter(target_modules=["q_proj", "v_proj"])).out
    assert all(each in shown for each in ("config.r\t4", "config.lora_alpha\t8", "v_proj"))
    assert "config.target_modules" in shown


@pytest.mark.parametrize(
    ("in_memory", "stored"),
    [
        ("model.language_model.layers.0.mlp.up", "language_model.model.layers.0.mlp.up"),
        ("model.language_model.layers.0.mlp.up", "model.layers.0.mlp.up"),
        ("model.vision_tower.encoder.layers.0.fc", "vision_tower.vision_model.encoder.layers.0.fc"),
        ("vit.layers.0.attention.q_proj", "vit.encoder.layer.0.attention.attention.query"),
        ("vit.layers.0.mlp.fc2", "encoder.layer.0.output.dense"),
    ],
)
def test_a_checkpoint_may_have_older_names_than_the_adapter(adapter, in_memory, stored):
    parts = {name.replace(Q, in_memory): values for name, values in PARTS.items() if Q in name}
    base, actual = ({f"{stored}.weight": weights[f"{Q}.weight"]} for weights in (BASE, merged(2, 4)))
    assert compared(base, actual, lora=adapter(parts)).ok


def test_an_adapter_may_bring_a_new_head(adapter):
    head = drawn({"score.weight": (3, 8)})
    path = adapter(PARTS | head, modules_to_save=["classifier", "score"])
    assert compared(BASE, merged(2, 4) | head, lora=path, strict=True).ok
    assert failures(BASE, merged(2, 4) | {"score.weight": -head["score.weight"]}, lora=path).keys() == head.keys()
    assert not compared(BASE, merged(2, 4), lora=path).ok


def test_the_base_may_have_been_loaded_in_16_bits(adapter):
    halves = {name: values.astype(ml_dtypes.bfloat16) for name, values in BASE.items()}
    assert compared(BASE, merged(2, 4, halves), lora=adapter(), strict=True).ok
    assert not compared(BASE, merged(2, 4.2, halves), lora=adapter()).ok


def test_the_layers_of_gpt2_are_transposed_whatever_the_adapter_says(adapter, with_config):
    module = "h.0.attn.c_proj"
    parts = {name.replace(Q, module): values for name, values in PARTS.items() if Q in name}
    base = with_config({f"{module}.weight": BASE[f"{Q}.weight"]}, model_type="gpt2")
    assert compared(base, {f"{module}.weight": BASE[f"{Q}.weight"] + 2 * change(Q).T}, lora=adapter(parts)).ok


def test_an_adapter_that_is_left_beside_the_merge_is_an_error(adapter, write):
    folder = adapter()
    base = write("base.safetensors", safetensors_file(BASE))
    write("merged/adapter_config.json", (folder / "adapter_config.json").read_text())
    actual = write("merged/model.safetensors", safetensors_file(merged(2, 4))).parent
    result = run("diff-const", base, actual, "--allow-converted", "--lora", folder)
    assert (result.status, "on top of the merge" in result.err) == (2, True)
