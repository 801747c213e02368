"""Write a tiny llama with random weights: python examples/make_language_models.py. Needs the `oracles` extra.

There is its Hugging Face folder, a fine-tune of it, its GGUF file, and a GGUF file from a converter with a bug.
"""

import json
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import safetensors.numpy

HERE = Path(__file__).parent
HIDDEN, INNER, VOCABULARY, HEADS, LAYERS = 32, 64, 64, 4, 4
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "vocab_size": VOCABULARY,
    "num_attention_heads": HEADS,
    "num_key_value_heads": HEADS,
    "num_hidden_layers": LAYERS,
    "tie_word_embeddings": True,
}
Weights = dict[str, np.ndarray]


def random_weights() -> Weights:
    random = np.random.default_rng(7)
    shapes = {f"self_attn.{part}_proj": (HIDDEN, HIDDEN) for part in "qkvo"}
    shapes |= {"mlp.gate_proj": (INNER, HIDDEN), "mlp.up_proj": (INNER, HIDDEN), "mlp.down_proj": (HIDDEN, INNER)}
    weights = {
        "model.embed_tokens.weight": random.normal(0, 0.1, (VOCABULARY, HIDDEN)),
        "model.norm.weight": random.uniform(0.5, 1.5, HIDDEN),
    }
    for layer in range(LAYERS):
        for module, shape in shapes.items():
            weights[f"model.layers.{layer}.{module}.weight"] = random.normal(0, 0.1, shape)
        for norm in ("input_layernorm", "post_attention_layernorm"):
            weights[f"model.layers.{layer}.{norm}.weight"] = random.uniform(0.5, 1.5, HIDDEN)
    return {name: values.astype(ml_dtypes.bfloat16) for name, values in weights.items()}


def fine_tuned(weights: Weights) -> Weights:
    """Only the query and the value are trained, the later layers more, and the first not at all."""
    random, tuned = np.random.default_rng(8), dict(weights)
    for layer in range(1, LAYERS):
        for part in "qv":
            name = f"model.layers.{layer}.self_attn.{part}_proj.weight"
            step = random.normal(0, 0.002 * layer, weights[name].shape)
            tuned[name] = (weights[name].astype(np.float64) + step).astype(ml_dtypes.bfloat16)
    return tuned


def write_folder(name: str, weights: Weights) -> None:
    (HERE / name).mkdir(exist_ok=True)
    (HERE / name / "config.json").write_text(json.dumps(CONFIG, indent=2) + "\n")
    safetensors.numpy.save_file(weights, HERE / name / "model.safetensors")


def write_gguf(name: str, weights: Weights, forgotten: str | None = None) -> None:
    """llama.cpp wants the rows of each query and key head interleaved. That is left out for `forgotten`."""
    writer, names = gguf.GGUFWriter(HERE / name, "llama"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(HIDDEN)
    writer.add_feed_forward_length(INNER)
    writer.add_vocab_size(VOCABULARY)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    for source, stored in weights.items():
        values = stored.astype(np.float32)
        if source.endswith(("q_proj.weight", "k_proj.weight")) and source != forgotten:
            values = values.reshape(HEADS, 2, -1, HIDDEN).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(source, [".weight"]), gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    weights = random_weights()
    write_folder("llama", weights)
    write_folder("llama_tuned", fine_tuned(weights))
    write_gguf("llama.gguf", weights)
    write_gguf("llama_bad.gguf", weights, forgotten="model.layers.2.self_attn.k_proj.weight")
