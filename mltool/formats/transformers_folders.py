"""Which file of a folder transformers would load."""

from __future__ import annotations

import json

from mltool.errors import ModelError
from mltool.files.folders import Folder
from mltool.formats.origin import Origin

CONFIG = "config.json"
SINGLE_FILE = "model.safetensors"
INDEX = "model.safetensors.index.json"
PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")


def loaded_file(folder: Folder) -> str | None:
    """None if it would find no safetensors. A file that the config names need not exist."""
    if named := _named_in_config(folder):
        return named
    # The single file wins, even where shards were saved over it later.
    return next(filter(folder.exists, (SINGLE_FILE, INDEX)), None)


def is_described_by_config(origin: Origin) -> bool:
    """Whether this file stands for the whole model of its folder, as a lone shard or an export does not."""
    if origin.name in (SINGLE_FILE, INDEX, *PICKLES):
        return True
    is_safetensors = origin.name.endswith((".safetensors", ".safetensors.index.json"))
    return is_safetensors and origin.name == _named_in_config(origin.folder)


def _named_in_config(folder: Folder) -> str | None:
    if not folder.exists(CONFIG):
        return None
    try:
        settings = json.loads(Origin(CONFIG, folder, CONFIG, folder.glance(CONFIG)).text())
    except (ModelError, ValueError, RecursionError):
        return None  # It gets its warning when it is read as metadata.
    match settings:
        case {"transformers_weights": str(name)}:
            return name
    return None
