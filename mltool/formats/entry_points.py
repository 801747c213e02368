"""Which file to start from, when the user names a folder, a checkpoint's prefix or one part of a model."""

from __future__ import annotations

import re

from mltool.errors import ModelError
from mltool.files.folders import Folder
from mltool.formats import transformers_folders
from mltool.formats.detection import FORMATS, imported, recognise
from mltool.formats.gguf.part_names import split_model_of
from mltool.formats.origin import Origin
from mltool.formats.sample import Sample
from mltool.formats.shard_names import shard_named
from mltool.support.wording import listed

_THE_FILE = "the file"
_ENTRY_NAMES = [name for row in sorted(FORMATS.values(), key=lambda row: row.entry_rank) for name in row.entry_names]
_ENTRY_ENDINGS = tuple(ending for row in FORMATS.values() for ending in row.entry_endings)
_WEIGHTS_OF_A_CONFIG = tuple(row.weights_of_config for row in FORMATS.values() if row.weights_of_config)
# A file of such a name is meant to be a model, even where its content is not recognised.
_TELLING_NAMES = (transformers_folders.SINGLE_FILE, "pytorch_model.bin", "Manifest.json")
# What is asked for where a server does not list a folder.
USUAL_NAMES = (
    *_ENTRY_NAMES,
    *_TELLING_NAMES,
    transformers_folders.INDEX,
    "pytorch_model.bin.index.json",
    "adapter_model.safetensors",
    *_WEIGHTS_OF_A_CONFIG,
    "model.onnx",
    "openvino_model.xml",
)
_INDICES = (".bin.index.json", ".weights.json")
_MODEL_ENDING = re.compile(r"\.(onnx|tflite|gguf|safetensors|np[yz]|pb|pbtxt|pth?|ckpt|h5|keras|mlmodel)\Z")
_NEVER_A_MODEL = re.compile(
    r"\.(md|txt|jinja|py|ya?ml|png|jpe?g|gif|pdf|wav)\Z"
    r"|(tokenizer|vocab|tokens|tokens_map|_config)\.(json|model)\Z|\ALICENSE"
)
MOST_FILES_SNIFFED = 2000
TRAINING_STATE = re.compile(r"(\A|/)(optimizer|scheduler|scaler|rng_state|training_args)[^/]*\Z")


def find_entry(path: str, folder: Folder, name: str | None) -> Origin:
    """`name` is the file or the prefix that the user gave, or None for the folder itself."""
    is_whole_folder = name is None
    if name is None:
        name = _model_in(folder)
    elif not folder.exists(name):
        name = f"{name}.index"
        if not folder.exists(name):
            raise ModelError("no such file or folder")
    label = name if is_whole_folder else _THE_FILE
    origin = Origin(path, folder, name, folder.open(name, label), is_whole_folder)
    for part in (part for row in FORMATS.values() for part in row.parts):
        if part.recognises(origin) and (entry := imported(part.entry)(origin)):
            origin.source.label = name  # It is no longer the file that messages are about.
            return origin.beside(entry, _THE_FILE)
    return origin


def _model_in(folder: Folder) -> str:
    names = [name for name in folder.names() if not name.startswith(".")]
    for name in _ENTRY_NAMES:
        if name in names:
            return name
    if loaded := _as_transformers_loads(folder):
        return loaded
    leaders = [name for name in names if name.endswith(_ENTRY_ENDINGS)]
    stems = _stems(leaders, _ENTRY_ENDINGS)
    others = [name for name in names[:MOST_FILES_SNIFFED] if not name.startswith(stems)]
    formats = formats_of(folder, others)
    candidates = leaders + [name for name, found in formats.items() if not FORMATS[found].yields]
    if not candidates:
        candidates = _without_shards(list(formats))
    candidates = _one_for_each_model(candidates)
    if len(candidates) > 1 and folder.exists(transformers_folders.CONFIG):
        for name in transformers_folders.PICKLES:
            if name in candidates:
                return name  # As transformers does where it finds no safetensors.
    if len(candidates) > 1:
        raise ModelError(f"this folder holds several models; give one of {listed(candidates)}")
    if candidates:
        return candidates[0]
    for name in _TELLING_NAMES:
        if folder.exists(name):
            return name  # Reading it tells what is wrong with it.
    if suspect := _unreadable_model(folder, others):
        return suspect  # Likewise.
    raise ModelError("no model in this folder; give the model's file, or the folder that holds it directly")


def _unreadable_model(folder: Folder, names: list[str]) -> str | None:
    """A file that is named as a model, such as a Git LFS pointer, or else one that cannot be opened."""
    for name in names:
        if _MODEL_ENDING.search(name) and not TRAINING_STATE.search(name):
            return name
    for name in names:
        try:
            folder.glance(name)
        except ModelError:
            return name
    return None


def _as_transformers_loads(folder: Folder) -> str | None:
    # With neither of these, a model.safetensors is only one model among the others.
    if not folder.exists(transformers_folders.CONFIG) and not folder.exists(transformers_folders.INDEX):
        return None
    name = transformers_folders.loaded_file(folder)
    if name and not folder.exists(name):
        raise ModelError(f"config.json names {name} in transformers_weights, but the folder has no such file")
    return name


def _one_for_each_model(names: list[str]) -> list[str]:
    """Any part of a split GGUF, and any shard, opens the whole. So the first stands for them all."""
    firsts: dict[str, str] = {}
    for name in names:
        shard = shard_named(name)
        model = shard.family if shard else split_model_of(name)
        firsts.setdefault(model, name)
    return list(firsts.values())


def _without_shards(names: list[str]) -> list[str]:
    """An index stands for its shards, and what a trainer keeps beside a model is no model."""
    names = [name for name in names if not TRAINING_STATE.search(name)]
    if any(weights in names for weights in _WEIGHTS_OF_A_CONFIG):
        names = [name for name in names if name != transformers_folders.CONFIG]  # It is read with those weights.
    stems = _stems(names, _INDICES)
    return [name for name in names if name.endswith(_INDICES) or not name.startswith(stems)]


def _stems(names: list[str], endings: tuple[str, ...]) -> tuple[str, ...]:
    """The names that have one of these endings, without it."""
    return tuple(name.removesuffix(ending) for name in names for ending in endings if name.endswith(ending))


def formats_of(folder: Folder, names: list[str]) -> dict[str, str]:
    """The format of each file, by its name. Files in no known format are left out."""
    if folder.is_remote:
        names = [name for name in names if not _NEVER_A_MODEL.search(name)]  # Each look costs a request.
    folder.will_open(names)
    return {name: found for name in names if (found := format_of(folder, name))}


def format_of(folder: Folder, name: str) -> str | None:
    try:
        format = recognise(Sample(folder.glance(name)))
    except ModelError:
        return None
    if format == "npz" and not name.endswith(".npz"):
        return None  # Any zip archive passes for an .npz at first sight.
    return format


def xml_of_weights(origin: Origin) -> str | None:
    """OpenVINO's weights have no sign of their own."""
    name = origin.name.removesuffix(".bin") + ".xml"
    if origin.folder.exists(name) and format_of(origin.folder, name) == "openvino" and not origin.sample.is_zip:
        return name
    return None
