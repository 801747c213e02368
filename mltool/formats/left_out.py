"""Weights that lie beside a model and are not read with it. An answer about a folder does not cover them."""

from __future__ import annotations

import re

from mltool.formats import transformers_folders
from mltool.formats.entry_points import MOST_FILES_SNIFFED, TRAINING_STATE, formats_of
from mltool.formats.origin import Origin
from mltool.support.wording import listed

# By name, since mltool does not read all of these, and one may be only a Git LFS pointer.
_WEIGHTS = re.compile(
    r"\.(safetensors|safetensors\.index\.json|gguf|onnx|tflite|npz|pt|pth|ckpt|h5|keras|msgpack|ot)\Z"
    r"|(pytorch|adapter|openvino)_model[^/]*\.bin\Z"
)


def notes_on(origin: Origin, format: str) -> list[str]:
    if origin.is_whole_folder:
        return _notes_on_folder(origin, format)
    return _notes_on_file(origin)


def _notes_on_folder(origin: Origin, format: str) -> list[str]:
    """For a folder that the user named, once its model has been read."""
    folder = origin.folder
    unread = [name for name in folder.names() if not name.startswith(".") and not folder.uses(name)]
    left_out = {name for name in unread if _has_name_of_weights(name)}
    if format == "safetensors":
        # Other formats may open their files later, and keep parts of themselves in subfolders.
        sniffed = [name for name in unread[:MOST_FILES_SNIFFED] if not TRAINING_STATE.search(name)]
        left_out.update(formats_of(folder, [name for name in sniffed if name not in left_out]))
        left_out.update(name for name in folder.names_below() if _has_name_of_weights(name) and not folder.uses(name))
    if not left_out:
        return []
    # Other safetensors come first: they may be more of this model, where the rest are mostly copies of it.
    names = sorted(left_out, key=lambda name: (".safetensors" not in name, "/" in name, name))
    notes = [f"the model in {origin.name} is read; other weights in the folder are left out: {listed(names)}"]
    if folder.exists("adapter_config.json") and any(name.startswith("adapter_model.") for name in names):
        notes.append("transformers would apply the adapter in this folder to the model, if PEFT is installed")
    return notes


def _notes_on_file(origin: Origin) -> list[str]:
    """For a file that the user named, and that looks like the model of its folder."""
    loaded = transformers_folders.loaded_file(origin.folder)
    if loaded in (None, origin.name):
        return []
    return [f"transformers would load {loaded} from this folder instead, and that file is left out"]


def _has_name_of_weights(name: str) -> bool:
    return bool(_WEIGHTS.search(name)) and not TRAINING_STATE.search(name)
