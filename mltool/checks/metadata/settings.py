"""What a GGUF file or a config.json says about its tensors, under one set of names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mltool.checks.metadata.architectures import PLAIN_IN_CONFIG, PLAIN_IN_GGUF
from mltool.model.metadata import MetadataValue, StoredList


class Setting(NamedTuple):
    """A whole number, and the key that states it."""

    key: str
    value: int

    def __str__(self) -> str:
        return f"{self.key} is {self.value}"


class Contradiction(NamedTuple):
    """The key that is at fault, and a message that goes on from it."""

    key: str
    message: str


class Stack(NamedTuple):
    """Numbered layers. `prefix` is a regular expression for what their tensors' names have before the number."""

    length: Setting
    prefix: str


@dataclass(frozen=True)
class Settings:
    """Those of one network. A setting is None if it is absent, or differs from layer to layer."""

    is_plain: bool  # The architecture is one of those in `architectures`.
    stacks: Sequence[Stack]
    draft_layers: int  # For multi-token prediction. They follow the others, and a file may leave them out.
    counts_draft_layers: bool  # The length of a stack includes them.
    token_list: Setting | None  # The length of the tokenizer's list.
    vocabulary_size: Setting | None
    special_tokens: Sequence[Setting]
    heads: Setting | None
    value_heads: Setting | None
    head_size: Setting | None  # Of a value head.


_GGUF_STACKS = (("block_count", r"blk|enc\.blk"), ("decoder_block_count", r"dec\.blk"))
_MAIN_STACK = r"((model|transformer|gpt_neox|backbone)\.)?(layers|h)|(\w+\.)?(encoder|transformer)\.layer"
_CONFIG_STACKS = (
    ("num_hidden_layers n_layer n_layers", _MAIN_STACK),
    ("encoder_layers", r"(model\.)?encoder\.layers"),
    ("decoder_layers", r"(model\.)?decoder\.layers"),
    ("num_layers", r"encoder\.block"),
    ("num_decoder_layers", r"decoder\.block"),
)
_TEXT_STACKS = (("num_hidden_layers", r"(model\.)?language_model\.(model\.)?layers"),)
_NO_TOKEN = 2**32 - 1  # -1, as an unsigned number.


def settings_in(metadata: Mapping[str, MetadataValue]) -> Settings | None:
    """None where the settings are not about the tensors at hand, as with an adapter or one part of a model."""
    if "split.count" in metadata or "config.peft_type" in metadata:
        return None
    architecture = metadata.get("general.architecture")
    if isinstance(architecture, str):
        if metadata.get("general.type", "model") != "model":
            return None
        return _of_gguf(_Keys(metadata, f"{architecture}."), architecture)
    if "config.text_config.model_type" in metadata:
        return _of_config(_Keys(metadata, "config.text_config."), _TEXT_STACKS)
    if "config.model_type" in metadata:
        return _of_config(_Keys(metadata, "config."), _CONFIG_STACKS)
    return None


@dataclass(frozen=True)
class _Keys:
    """The keys of one network, which all begin with `prefix`."""

    metadata: Mapping[str, MetadataValue]
    prefix: str

    def number(self, names: str) -> Setting | None:
        """The first of these keys that has a positive whole number. Mamba, for one, states 0 heads."""
        for name in names.split():
            value = self.metadata.get(self.prefix + name)
            if type(value) is int and value > 0:
                return Setting(self.prefix + name, value)
        return None

    def count(self, names: str) -> int:
        """0 if none of these keys has one."""
        setting = self.number(names)
        if setting is None:
            return 0
        return setting.value

    def stacks(self, table: Sequence[tuple[str, str]]) -> list[Stack]:
        return [Stack(count, prefix) for names, prefix in table if (count := self.number(names))]

    def token_ids(self, pattern: str) -> Iterator[Setting]:
        for key, value in self.metadata.items():
            if not re.fullmatch(re.escape(self.prefix) + pattern, key):
                continue
            tokens = value if isinstance(value, list) else [value]
            for token in tokens:
                if type(token) is int and token > 0 and token != _NO_TOKEN:
                    yield Setting(key, token)


def _of_gguf(keys: _Keys, architecture: str) -> Settings:
    token_list = None
    tokens = keys.metadata.get("tokenizer.ggml.tokens")
    if isinstance(tokens, StoredList) and tokens:
        token_list = Setting("tokenizer.ggml.tokens", len(tokens))
    heads = value_heads = keys.number("attention.head_count")
    if f"{keys.prefix}attention.head_count_kv" in keys.metadata:
        value_heads = keys.number("attention.head_count_kv")
    return Settings(
        is_plain=architecture in PLAIN_IN_GGUF,
        stacks=keys.stacks(_GGUF_STACKS),
        draft_layers=keys.count("nextn_predict_layers"),
        counts_draft_layers=True,
        token_list=token_list,
        vocabulary_size=keys.number("vocab_size"),
        special_tokens=list(_Keys(keys.metadata, "tokenizer.ggml.").token_ids(r"\w+_token_id")),
        heads=heads,
        value_heads=value_heads,
        head_size=keys.number("attention.value_length"),
    )


def _of_config(keys: _Keys, stacks: Sequence[tuple[str, str]]) -> Settings:
    model_type = keys.metadata[f"{keys.prefix}model_type"]
    # A model that brings its own code may keep the name of the architecture that it changes.
    has_own_code = any(key.startswith("config.auto_map.") for key in keys.metadata)
    return Settings(
        is_plain=str(model_type) in PLAIN_IN_CONFIG and not has_own_code,
        stacks=keys.stacks(stacks),
        draft_layers=keys.count("num_nextn_predict_layers num_mtp_layers num_mtp_modules mtp_num_hidden_layers"),
        counts_draft_layers=False,
        token_list=None,
        vocabulary_size=keys.number("vocab_size"),
        special_tokens=list(keys.token_ids("(bos|eos|pad|decoder_start)_token_id")),
        heads=keys.number("num_attention_heads"),
        value_heads=keys.number("num_key_value_heads"),
        head_size=keys.number("v_head_dim head_dim"),
    )
