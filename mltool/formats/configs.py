"""The settings that Hugging Face's libraries keep in a folder, beside the weights."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from mltool.errors import ModelError
from mltool.formats.origin import Origin
from mltool.model.metadata import Metadata
from mltool.model.model import Model

CONFIG_FILES = ("config.json", "adapter_config.json")
_MAIN_KEYS = {
    f"config.{key}"
    for keys in (
        "model_type architectures dtype torch_dtype quantization_config.quant_method tie_word_embeddings",
        "num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads",
        "n_layer n_embd n_head num_layers d_model num_heads encoder_layers decoder_layers",
        "num_local_experts num_experts vocab_size max_position_embeddings rope_theta rope_parameters.rope_theta",
        "peft_type base_model_name_or_path r lora_alpha target_modules use_rslora use_dora modules_to_save",
    )
    for key in keys.split()
}


def with_config(model: Model, origin: Origin) -> Model:
    """Add the folder's configs as metadata. A broken one is only noted, since the weights are still worth an answer."""
    metadata = Metadata(dict(model.stated.values), list(model.stated.main_keys))
    notes = list(model.notes)
    for name in filter(origin.folder.exists, CONFIG_FILES):
        try:
            metadata.add_tree("config", parsed_config(origin.beside(name)), _MAIN_KEYS.__contains__)
        except ModelError as error:
            notes.append(f"{name} is left out of the metadata: {error.cause}")
    return dataclasses.replace(model, stated=metadata, notes=notes)


def parsed_config(config: Origin) -> dict[str, Any]:
    """As transformers reads it: NaN is a number, and of two equal keys the last counts."""
    try:
        settings = json.loads(config.text())
    except (ValueError, RecursionError) as error:
        raise ModelError(f"it is not valid JSON: {error}") from None
    if not isinstance(settings, dict):
        raise ModelError("it is not a JSON object")
    return settings
