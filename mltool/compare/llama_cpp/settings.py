"""The numbers that the converter's steps depend on. config.json has the first word, since it describes the source."""

from __future__ import annotations

import math
from collections.abc import Callable, Sized

from mltool.arrays.boxes import Shape
from mltool.formulas.expr import FormulaError, tuple_text
from mltool.model.metadata import MetadataValue
from mltool.model.model import Model

_SKIP_THE_PADDING_TOKEN = ("roberta", "xlm-roberta", "camembert")
_MOST_PADDING_ROWS = 256


def configured(checkpoint: Model, *words: str) -> MetadataValue | None:
    """Of the language model, which may lie within one that also sees or hears."""
    keys = (f"config.{inner}{word}" for inner in ("text_config.", "") for word in words)
    return next((found for key in keys if (found := checkpoint.metadata.get(key)) is not None), None)


class Settings:
    """Gives the text for each {word} of a row, for a weight of one shape."""

    def __init__(self, checkpoint: Model, gguf: Model, shape: Shape) -> None:
        self._checkpoint, self._gguf, self._shape = checkpoint, gguf, shape or (1,)

    def __getitem__(self, word: str) -> object:
        shape = self._shape
        words: dict[str, Callable[[], object]] = {
            "shape": lambda: tuple_text(shape),
            "rows": lambda: shape[0],
            "columns": lambda: math.prod(shape[1:]),
            "last": lambda: shape[-1],
            "half_of_last": lambda: shape[-1] // 2,
            "heads": self._heads,
            "key_heads": self._key_heads,
            "head_size": lambda: self._count("hidden_size", "embedding_length") // self._heads(),
            "unrotated_size": lambda: self._count("qk_nope_head_dim", ""),
            "first_position": self._first_position,
            "kept_rows": self._kept_rows,
            "shared": self._shared_expert_suffix,
            "groups": self._groups,
            "heads_of_a_group": self._heads_of_a_group,
            "query_and_key_of_a_group": self._query_and_key_of_a_group,
            "queries_and_keys": lambda: self._groups() * self._query_and_key_of_a_group(),
            "values_of_a_group": lambda: self._heads_of_a_group() * self._count("linear_value_head_dim", ""),
        }
        return words[word]()

    def _stated(self, config_keys: str, gguf_key: str) -> int | None:
        metadata = self._gguf.metadata
        found = configured(self._checkpoint, *config_keys.split())
        if found is None:
            found = metadata.get(f"{metadata['general.architecture']}.{gguf_key}")
        if isinstance(found, int) and found > 0:
            return found
        return None

    def _count(self, config_keys: str, gguf_key: str) -> int:
        found = self._stated(config_keys, gguf_key)
        if found is None:
            raise FormulaError(f"no config.json gives {config_keys.split()[0]}")
        return found

    def _heads(self) -> int:
        return self._count("num_attention_heads n_head n_heads", "attention.head_count")

    def _key_heads(self) -> int:
        keys = "num_key_value_heads num_kv_heads n_head_kv"
        if configured(self._checkpoint, "multi_query") and not configured(self._checkpoint, "new_decoder_architecture"):
            return 1
        if configured(self._checkpoint, "num_attention_heads") and not configured(self._checkpoint, *keys.split()):
            return self._heads()
        return self._stated(keys, "attention.head_count_kv") or self._heads()

    def _first_position(self) -> int:
        padding = configured(self._checkpoint, "pad_token_id")
        skips_it = configured(self._checkpoint, "model_type") in _SKIP_THE_PADDING_TOKEN
        if skips_it and isinstance(padding, int):
            return padding + 1
        return 0

    def _shared_expert_suffix(self) -> str:
        if configured(self._checkpoint, "num_local_experts"):
            return "_shexp"
        return ""

    def _kept_rows(self) -> int:
        """Rows that only pad the table to a round size may go."""
        rows = self._shape[0]
        tables = self._gguf.constants_named("token_embd.weight")
        tokens = self._gguf.metadata.get("tokenizer.ggml.tokens")
        if not tables or not tables[0].shape:
            return rows
        kept = tables[0].shape[0]
        if 0 < rows - kept <= _MOST_PADDING_ROWS and isinstance(tokens, Sized) and len(tokens) >= kept:
            return kept
        return rows

    def _groups(self) -> int:
        return self._count("linear_num_key_heads", "ssm.group_count")

    def _heads_of_a_group(self) -> int:
        return self._count("linear_num_value_heads", "ssm.time_step_rank") // self._groups()

    def _query_and_key_of_a_group(self) -> int:
        return 2 * self._count("linear_key_head_dim", "ssm.state_size")
