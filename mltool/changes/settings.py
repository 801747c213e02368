"""A Hugging Face folder's settings against a GGUF file's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mltool.compare.llama_cpp.settings import configured
from mltool.formats.tokenizer_files import tokenizer_settings
from mltool.model.metadata import MetadataValue
from mltool.model.model import Model


def _of_rope(key: str) -> str:
    """Where the versions of transformers keep this setting of the rotary embedding."""
    return f"rope_parameters.full_attention.{key} rope_parameters.{key} rope_scaling.{key}"


_FLOAT32_ROUNDING = 2.0**-23
_LARGEST_FLOAT = 1e300  # JSON's integers have no bound, and one far past this overflows as a float.
_LARGEST_HEAD = 2**32  # A GGUF file states the size of a head as a uint32.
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
    "rope.scaling.factor": _of_rope("factor"),
    "rope.scaling.original_context_length": _of_rope("original_max_position_embeddings"),
    "rope.scaling.yarn_beta_fast": _of_rope("beta_fast"),
    "rope.scaling.yarn_beta_slow": _of_rope("beta_slow"),
    "use_parallel_residual": "use_parallel_residual",
    "attention.relative_buckets_count": "relative_attention_num_buckets",
    "decoder_start_token_id": "decoder_start_token_id",
    "leading_dense_block_count": "first_k_dense_replace",
    "expert_shared_count": "n_shared_experts",
    "expert_group_count": "n_group",
    "expert_group_used_count": "topk_group",
    "expert_weights_scale": "routed_scaling_factor",
    "expert_weights_norm": "norm_topk_prob",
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
    "falcon": "context_length attention.head_count_kv",
    "gemma4": "attention.key_length attention.value_length",
    "granitehybrid": "context_length feed_forward_length",
    "lfm2": "feed_forward_length",
    "llama4": "feed_forward_length",
    "mamba": "context_length attention.head_count feed_forward_length",
    "mamba2": "context_length attention.head_count feed_forward_length",
    "nomic-bert": "context_length",
    "t5": "context_length",
}
# A file may leave these out only if the folder has this value, with which the setting does nothing.
_NEUTRAL = {
    "rope.freq_base": 10000,
    "rope.scaling.factor": 1,
    "attn_logit_softcapping": 0,
    "final_logit_softcapping": 0,
    "embedding_scale": 1,
    "residual_scale": 1,
    "logit_scale": 1,
    "expert_weights_scale": 1,
}
_STATED_ROPES = ("linear", "yarn")  # The converter turns the other kinds of scaling into tensors.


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
            return abs(ours) < _LARGEST_FLOAT and math.isclose(ours, theirs, rel_tol=_FLOAT32_ROUNDING)
        return ours == theirs


def shared_settings(checkpoint: Model, gguf: Model) -> Iterator[Setting]:
    """Those that both state, and those that the GGUF file has lost."""
    architecture = str(gguf.metadata.get("general.architecture"))
    made_up = _MADE_UP.get(architecture, "").split()
    rope_word, rope = _first_stated(checkpoint, f"{_of_rope('rope_type')} rope_scaling.type")
    for key, words in _KEYS.items():
        if key in made_up:
            continue
        word, ours = _first_stated(checkpoint, words)
        theirs = gguf.metadata.get(f"{architecture}.{key}")
        if not isinstance(ours, int | float):
            continue
        if key == "block_count":
            extra_layers = gguf.metadata.get(f"{architecture}.nextn_predict_layers")
            if isinstance(extra_layers, int):
                ours += extra_layers  # The file counts them among its blocks.
        is_needed = ours != _NEUTRAL.get(key, ours) and (key != "rope.scaling.factor" or rope in _STATED_ROPES)
        # A list, with a number for each layer, is not compared.
        if isinstance(theirs, int | float) or (theirs is None and is_needed):
            yield Setting(f"config.{word}", f"{architecture}.{key}", ours, theirs)
    key = f"{architecture}.rope.scaling.type"
    if rope in _STATED_ROPES or gguf.metadata.get(key) in _STATED_ROPES:
        yield Setting(f"config.{rope_word or 'rope_type'}", key, rope or "default", gguf.metadata.get(key))
    yield from _of_rotated_dimensions(checkpoint, gguf, f"{architecture}.rope.dimension_count")
    yield from _of_the_tokenizer(checkpoint, gguf)


def _first_stated(checkpoint: Model, words: str) -> tuple[str, MetadataValue | None]:
    for word in words.split():
        value = configured(checkpoint, word)
        if value is not None:
            return word, value
    return "", None


def _of_rotated_dimensions(checkpoint: Model, gguf: Model, key: str) -> Iterator[Setting]:
    """The folder states a share of each head, and the file a number."""
    word, share = _first_stated(checkpoint, f"{_of_rope('partial_rotary_factor')} partial_rotary_factor rotary_pct")
    head = configured(checkpoint, "head_dim")
    width = configured(checkpoint, *_KEYS["embedding_length"].split())
    heads = configured(checkpoint, *_KEYS["attention.head_count"].split())
    if head is None and isinstance(width, int) and isinstance(heads, int) and heads:
        head = width // heads
    if (
        isinstance(share, int | float)
        and 0 <= share <= 1
        and isinstance(head, int)
        and head < _LARGEST_HEAD
        and key in gguf.metadata
    ):
        yield Setting(f"config.{word}", key, int(share * head), gguf.metadata[key])


def _of_the_tokenizer(checkpoint: Model, gguf: Model) -> Iterator[Setting]:
    """The converter takes the tokenizer's word before that of config.json."""
    stated = tokenizer_settings(checkpoint)
    tokens = gguf.metadata.get("tokenizer.ggml.tokens")
    for word in ("bos", "eos"):
        key = f"tokenizer.ggml.{word}_token_id"
        number = gguf.metadata.get(key)
        text = stated.get(f"{word}_token")
        ours = configured(checkpoint, f"{word}_token_id")
        if not isinstance(tokens, Sequence) or (number is None and word == "bos"):
            continue
        if text is not None and (number is not None or text in tokens):
            token = None
            if isinstance(number, int) and 0 <= number < len(tokens):
                token = tokens[number]
            yield Setting(f"tokenizer_config.{word}_token", key, text, token)
        elif not stated and isinstance(ours, int) and (number is not None or 0 <= ours < len(tokens)):
            yield Setting(f"config.{word}_token_id", key, ours, number)
    if template := stated.get("chat_template"):
        key = "tokenizer.chat_template"
        yield Setting("tokenizer_config.chat_template", key, template, gguf.metadata.get(key))
