"""The files of a Hugging Face folder that decide how text becomes tokens, and when generation stops."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from mltool.errors import ModelError
from mltool.formats.configs import CONFIG_FILES, parsed_config
from mltool.formats.origin import Origin
from mltool.model.metadata import Metadata, MetadataValue
from mltool.model.model import Model

_TEMPLATE = "chat_template.jinja"
_SETTINGS = ("generation_config", "tokenizer_config", "special_tokens_map", "added_tokens", "preprocessor_config")
_WHOLE_FILES = ("tokenizer.model", "spiece.model", "vocab.txt", "vocab.json", "merges.txt")


def tokenizer_settings(model: Model) -> dict[str, str]:
    """The first and last token and the chat template, where each is one text."""
    found = {}
    config = _parsed(model, "tokenizer_config.json")
    for key in ("bos_token", "eos_token", "chat_template"):
        match config.get(key):
            case str(text) | {"content": str(text)}:
                found[key] = text
    if model.folder.exists(_TEMPLATE):
        found["chat_template"] = _beside(model, _TEMPLATE).whole_text()
    return found


def folder_settings(model: Model) -> dict[str, MetadataValue]:
    """All of these files as metadata, each under its own name. Empty unless a config.json describes the model."""
    for name in filter(model.folder.uses, CONFIG_FILES):
        _parsed(model, name)  # Loading only warns of a broken one, but two of those must not pass for equal.
    if not any(key.startswith("config.") for key in model.metadata):
        return {}
    found = Metadata()
    for name in _SETTINGS:
        if settings := _parsed(model, f"{name}.json"):
            found.add_tree(name, settings)
    if model.folder.exists(_TEMPLATE):
        found.values["tokenizer_config.chat_template"] = _beside(model, _TEMPLATE).whole_text()
    if tokenizer := _parsed(model, "tokenizer.json"):
        found.add_tree("tokenizer", _with_flat_lists(tokenizer))
    for name in filter(model.folder.exists, _WHOLE_FILES):
        found.add(f"sha256.{name}", _digest(_beside(model, name)))
    return found.values


def _with_flat_lists(tokenizer: dict[str, Any]) -> dict[str, Any]:
    """The vocabulary and the merges as one list each, rather than a key for every token."""
    inner = tokenizer.get("model")
    if not isinstance(inner, dict):
        return tokenizer
    flat = dict(inner)
    vocabulary = inner.get("vocab")
    if isinstance(vocabulary, dict) and all(isinstance(number, int) for number in vocabulary.values()):
        flat["vocab"] = _tokens_in_order(vocabulary)
    elif isinstance(vocabulary, list):
        flat["vocab"] = [json.dumps(entry, ensure_ascii=False) for entry in vocabulary]
    merges = inner.get("merges")
    if isinstance(merges, list):
        # Older versions write a merge as one text, and newer ones as a pair.
        flat["merges"] = [" ".join(map(str, merge)) if isinstance(merge, list) else str(merge) for merge in merges]
    return tokenizer | {"model": flat}


def _tokens_in_order(vocabulary: dict[str, int]) -> list[str]:
    """A token whose id is not its position in the list says so."""
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    for position, token in enumerate(tokens):
        if vocabulary[token] != position:
            tokens[position] = f"{token} as {vocabulary[token]}"
    return tokens


def _digest(file: Origin) -> str:
    """In a text file, the kind of line end does not count."""
    if file.name.endswith(".model"):
        return hashlib.sha256(file.whole_bytes()).hexdigest()
    return hashlib.sha256(file.text().encode()).hexdigest()


def _beside(model: Model, name: str) -> Origin:
    return Origin(model.path, model.folder, name, model.folder.open(name))


def _parsed(model: Model, name: str) -> dict[str, Any]:
    try:
        if not model.folder.exists(name):
            return {}
        return parsed_config(_beside(model, name))
    except ModelError as error:
        raise ModelError(f"{name}: {error.cause}", model.path) from None
