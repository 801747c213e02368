"""Language models: a llama of 1 GiB in several types, and a mixture of experts with many small tensors."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import safetensors.numpy

HIDDEN, INNER, VOCABULARY, HEADS, KV_HEADS, LAYERS = 2048, 5632, 32000, 32, 4, 9
LLAMA_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "vocab_size": VOCABULARY,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "num_hidden_layers": LAYERS,
}
SHARDS, EXPERT_LAYERS, EXPERTS, EXPERT_SHAPE = 160, 65, 256, (64, 128)


def llama_shapes() -> Iterator[tuple[str, tuple[int, ...]]]:
    keys = HIDDEN // HEADS * KV_HEADS
    in_a_layer = {
        "input_layernorm": (HIDDEN,),
        "self_attn.q_proj": (HIDDEN, HIDDEN),
        "self_attn.k_proj": (keys, HIDDEN),
        "self_attn.v_proj": (keys, HIDDEN),
        "self_attn.o_proj": (HIDDEN, HIDDEN),
        "post_attention_layernorm": (HIDDEN,),
        "mlp.gate_proj": (INNER, HIDDEN),
        "mlp.up_proj": (INNER, HIDDEN),
        "mlp.down_proj": (HIDDEN, INNER),
    }
    yield "model.embed_tokens.weight", (VOCABULARY, HIDDEN)
    for layer in range(LAYERS):
        yield from ((f"model.layers.{layer}.{name}.weight", shape) for name, shape in in_a_layer.items())
    yield "model.norm.weight", (HIDDEN,)
    yield "lm_head.weight", (VOCABULARY, HIDDEN)


def weight(seed: int, shape: tuple[int, ...], dtype: type, noise: float) -> np.ndarray:
    """`noise` is the relative size of what a fine-tune added."""
    random = np.random.default_rng(seed)
    values = random.standard_normal(shape, np.float32)
    if noise:
        values += np.float32(noise) * random.standard_normal(shape, np.float32)
    return (values * np.float32(0.02)).astype(dtype)


def llama_weights(dtype: type = ml_dtypes.bfloat16, noise: float = 0) -> dict[str, np.ndarray]:
    return {name: weight(seed, shape, dtype, noise) for seed, (name, shape) in enumerate(llama_shapes())}


def write_llama(folder: Path, dtype: type = ml_dtypes.bfloat16, noise: float = 0) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(LLAMA_CONFIG))
    safetensors.numpy.save_file(llama_weights(dtype, noise), folder / "model.safetensors")


def write_llama_gguf(path: Path) -> None:
    """As llama.cpp converts it, and then quantizes all its matrices to Q4_0."""
    writer, names = gguf.GGUFWriter(path, "llama"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    for name, stored in llama_weights().items():
        values = stored.astype(np.float32)
        if heads := {"q_proj": HEADS, "k_proj": KV_HEADS}.get(name.split(".")[-2]):
            values = values.reshape(heads, 2, -1, HIDDEN).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType.Q4_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_experts(folder: Path, noise: float = 0) -> None:
    """The count of tensors and shards is that of the largest open models. The tensors are far smaller."""
    folder.mkdir(exist_ok=True)
    names = []
    for layer in range(EXPERT_LAYERS):
        prefix = f"model.layers.{layer}"
        names += [f"{prefix}.self_attn.o_proj.weight", f"{prefix}.mlp.gate.weight"]
        for expert in range(EXPERTS):
            names += [f"{prefix}.mlp.experts.{expert}.{part}_proj.weight" for part in ("gate", "up", "down")]
    places = {}
    for shard, seeds in enumerate(np.array_split(np.arange(len(names)), SHARDS), 1):
        file = f"model-{shard:05}-of-{SHARDS:05}.safetensors"
        tensors = {names[seed]: weight(seed, EXPERT_SHAPE, ml_dtypes.bfloat16, noise) for seed in seeds}
        safetensors.numpy.save_file(tensors, folder / file)
        places |= dict.fromkeys(tensors, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


WRITERS: dict[str, Callable[[Path], object]] = {
    "llama": write_llama,
    "llama_tuned": partial(write_llama, noise=0.02),
    "llama_float16": partial(write_llama, dtype=np.float16),
    "llama_float16_tuned": partial(write_llama, dtype=np.float16, noise=0.02),
    "llama_float8": partial(write_llama, dtype=ml_dtypes.float8_e4m3fn),
    "llama_float8_tuned": partial(write_llama, dtype=ml_dtypes.float8_e4m3fn, noise=0.02),
    "llama_q4_0.gguf": write_llama_gguf,
    "experts": write_experts,
    "experts_copy": write_experts,
    "experts_tuned": partial(write_experts, noise=0.02),
}
