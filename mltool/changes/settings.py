"""A Hugging Face folder's settings against a GGUF file's. Only what both state is compared."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mltool.compare.llama_cpp.settings import configured
from mltool.formats.tokenizer_files import tokenizer_settings
from mltool.model.metadata import MetadataValue
from mltool.model.model import Model

_FLOAT32_ROUNDING = 2.0**-23
_EPSILONS = "rms_norm_eps layer_norm_eps layer_norm_epsilon norm_epsilon norm_eps"
# By the GGUF key after the architecture: the keys of config.json, of which the first that is there counts.
_KEYS = {
    "block_count": "num_hidden_layers n_layer n_layers num_layers",
    "embedding_length": "hidden_size n_embd d_model",
    "feed_forward_length": "intermediate_size n_inner",
    "context_length": "max_position_embeddings n_ctx n_positions",
    "attention.head_count": "num_attention_heads n_head",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.value_length": "head_dim",
    "attention.sliding_window": "sliding_window",
    "attention.layer_norm_rms_epsilon": _EPSILONS,
    "attention.layer_norm_epsilon": _EPSILONS,
    "rope.freq_base": "rope_parameters.full_attention.rope_theta rope_parameters.rope_theta rope_theta",
    "rope.freq_base_swa": "rope_parameters.sliding_attention.rope_theta rope_local_base_freq",
    "rope.scaling.factor": "rope_parameters.full_attention.factor rope_parameters.factor rope_scaling.factor",
    "expert_count": "num_local_experts num_experts n_routed_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "attention.scale": "attention_multiplier",
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "logit_scale": "logits_scaling logit_scale",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "vocab_size": "vocab_size",
}
# By architecture: the keys for which the converter writes something else.
_MADE_UP = {
    "bert": "context_length",
    "deepseek2": "attention.head_count_kv attention.key_length attention.value_length",
    "falcon": "context_length",
    "gemma4": "attention.key_length attention.value_length",
    "granitehybrid": "context_length feed_forward_length",
    "lfm2": "feed_forward_length",
    "llama4": "feed_forward_length",
    "mamba": "context_length attention.head_count feed_forward_length",
    "mamba2": "context_length attention.head_count feed_forward_length",
    "nomic-bert": "context_length",
    "t5": "context_length",
}
_USUAL_ROPE_BASE = 10000  # What llama.cpp takes if a file states none.


class Setting(NamedTuple):
    """One setting as both sides state it."""

    checkpoint_key: str
    gguf_key: str
    in_checkpoint: MetadataValue
    in_gguf: MetadataValue | None

    @property
    def agrees(self) -> bool:
        ours, theirs = self.in_checkpoint, self.in_gguf
        if isinstance(ours, int | float) and isinstance(theirs, float):
            return abs(ours) < 1e300 and math.isclose(ours, theirs, rel_tol=_FLOAT32_ROUNDING)
        return ours == theirs


def shared_settings(checkpoint: Model, gguf: Model) -> Iterator[Setting]:
    architecture = gguf.metadata.get("general.architecture")
    made_up = _MADE_UP.get(str(architecture), "").split()
    for key, words in _KEYS.items():
        word = next((word for word in words.split() if configured(checkpoint, word) is not None), "")
        ours, theirs = configured(checkpoint, word), gguf.metadata.get(f"{architecture}.{key}")
        if (
            key == "block_count"
            and isinstance(ours, int)
            and isinstance(more := gguf.metadata.get(f"{architecture}.nextn_predict_layers"), int)
        ):
            ours += more
        # A list has a number for each layer.
        is_stated = isinstance(theirs, int | float) or (
            key == "rope.freq_base" and theirs is None and ours != _USUAL_ROPE_BASE
        )
        if isinstance(ours, int | float) and is_stated and key not in made_up:
            yield Setting(f"config.{word}", f"{architecture}.{key}", ours, theirs)
    yield from _of_the_tokenizer(checkpoint, gguf)


def _of_the_tokenizer(checkpoint: Model, gguf: Model) -> Iterator[Setting]:
    """The converter takes the tokenizer's word before that of config.json."""
    stated, tokens = tokenizer_settings(checkpoint), gguf.metadata.get("tokenizer.ggml.tokens")
    for word in ("bos", "eos"):
        key = f"tokenizer.ggml.{word}_token_id"
        number, text = gguf.metadata.get(key), stated.get(f"{word}_token")
        if not isinstance(number, int):
            continue
        if text is not None and isinstance(tokens, Sequence):
            yield Setting(
                f"tokenizer_config.{word}_token", key, text, tokens[number] if 0 <= number < len(tokens) else None
            )
        elif not stated and isinstance(ours := configured(checkpoint, f"{word}_token_id"), int):
            yield Setting(f"config.{word}_token_id", key, ours, number)
    if template := stated.get("chat_template"):
        key = "tokenizer.chat_template"
        yield Setting("tokenizer_config.chat_template", key, template, gguf.metadata.get(key))
