"""Which file to start from, when a path is a folder, a checkpoint's prefix or one part of a model."""

from __future__ import annotations

import os
import re

from mltool.errors import ModelError
from mltool.formats.detection import Sample, recognise
from mltool.formats.origin import Origin
from mltool.model.sources import File, Files
from mltool.wording import listed

_DATA_SHARD = re.compile(r"(.*)\.data-\d{5}-of-\d{5}", re.DOTALL)
_CHECKPOINT_STATE = re.compile(rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*+(all_)?model_checkpoint_path")
_PADDLE_PARAMETERS = re.compile(rb"\x00{16}.\x00\x00\x00\x08", re.DOTALL)
_LEADING_NAMES = ("saved_model.pb", "saved_model.pbtxt", "checkpoint", "__model__", "__model__.json")
_LEADING_ENDINGS = (".safetensors.index.json", ".index", ".pdmodel")
_MOST_FILES_SNIFFED = 2000


def entry_file(path: str, files: Files) -> str:
    if "\0" in path:
        raise ModelError("no such file or folder")
    if os.path.isdir(path):
        path = _model_in(path)
    elif not os.path.exists(path):
        if os.path.isfile(f"{path}.index"):
            return f"{path}.index"
        raise ModelError(
            "it is a link whose target does not exist" if os.path.islink(path) else "no such file or folder"
        )
    source = files.open(path)
    if shard := _DATA_SHARD.fullmatch(path):
        return _first_existing([f"{shard[1]}.index"], "it holds a checkpoint's values, whose names are in")
    if path.endswith(".pdiparams"):
        stem = path.removesuffix(".pdiparams")
        return _first_existing([f"{stem}.pdmodel", f"{stem}.json"], "it holds Paddle parameters, whose names are in")
    head = source.peek(0, 4096)
    if _CHECKPOINT_STATE.match(head):
        from mltool.formats.tensorflow.checkpoint import current_index

        return current_index(Origin(source, path))
    if _PADDLE_PARAMETERS.match(head):
        programs = [os.path.join(os.path.dirname(path), name) for name in ("__model__", "__model__.json", "model")]
        return next(filter(os.path.isfile, programs), path)
    return path


def looks_like_paddle_parameters(path: str) -> bool:
    sample = _sample(path)
    return bool(sample and _PADDLE_PARAMETERS.match(sample.head))


def _first_existing(paths: list[str], reason: str) -> str:
    found = next(filter(os.path.isfile, paths), None)
    if found is None:
        raise ModelError(f"{reason} {' or '.join(map(os.path.basename, paths))}, which is missing")
    return found


def _model_in(folder: str) -> str:
    names = sorted(entry.name for entry in os.scandir(folder) if entry.is_file() and not entry.name.startswith("."))
    candidates = [name for name in _LEADING_NAMES if name in names][:1]
    if not candidates:
        leaders = [name for name in names if name.endswith(_LEADING_ENDINGS)]
        others = [name for name in names[:_MOST_FILES_SNIFFED] if not _is_part_of(name, leaders)]
        candidates = leaders + [name for name in others if _is_model(os.path.join(folder, name))]
    if not candidates:
        raise ModelError("no model in this folder; give the model's file, or the folder that holds it directly")
    if len(candidates) > 1:
        raise ModelError(f"this folder holds several models; give one of {listed(candidates)}")
    return os.path.join(folder, candidates[0])


def _is_part_of(name: str, leaders: list[str]) -> bool:
    stems = (
        leader.removesuffix(ending) for leader in leaders for ending in _LEADING_ENDINGS if leader.endswith(ending)
    )
    return any(name.startswith(stem) for stem in stems)


def _is_model(path: str) -> bool:
    sample = _sample(path)
    format = sample and recognise(sample)
    # Any zip archive passes for an .npz at first sight, and PyTorch's are common beside safetensors.
    return bool(format) and (format != "npz" or path.endswith(".npz"))


def _sample(path: str) -> Sample | None:
    try:
        return Sample(File(path, os.path.basename(path)))
    except ModelError:
        return None
