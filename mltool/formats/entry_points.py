"""Which file to start from, when the user names a folder, a checkpoint's prefix or one part of a model."""

from __future__ import annotations

from mltool.errors import ModelError
from mltool.files.folders import Folder
from mltool.formats.detection import FORMATS, imported, recognise
from mltool.formats.origin import Origin
from mltool.formats.sample import Sample
from mltool.wording import listed

_THE_FILE = "the file"
_ENTRY_NAMES = [name for row in sorted(FORMATS.values(), key=lambda row: row.entry_rank) for name in row.entry_names]
_ENTRY_ENDINGS = tuple(ending for row in FORMATS.values() for ending in row.entry_endings)
_MOST_FILES_SNIFFED = 2000


def find_entry(path: str, folder: Folder, name: str | None) -> Origin:
    """`name` is the file or the prefix that the user gave, or None for the folder itself."""
    is_whole_folder = name is None
    if name is None:
        name = _model_in(folder)
    elif not folder.exists(name):
        name = f"{name}.index"
        if not folder.exists(name):
            raise ModelError("no such file or folder")
    origin = Origin(path, folder, name, folder.open(name, _THE_FILE), is_whole_folder)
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
    leaders = [name for name in names if name.endswith(_ENTRY_ENDINGS)]
    stems = tuple(name.removesuffix(ending) for name in leaders for ending in _ENTRY_ENDINGS if name.endswith(ending))
    others = [name for name in names[:_MOST_FILES_SNIFFED] if not name.startswith(stems)]
    candidates = leaders + [name for name in others if _is_model(folder, name)]
    if not candidates:
        raise ModelError("no model in this folder; give the model's file, or the folder that holds it directly")
    if len(candidates) > 1:
        raise ModelError(f"this folder holds several models; give one of {listed(candidates)}")
    return candidates[0]


def _is_model(folder: Folder, name: str) -> bool:
    try:
        format = recognise(Sample(folder.glance(name)))
    except ModelError:
        return False
    # Any zip archive passes for an .npz at first sight, and PyTorch's are common beside safetensors.
    return bool(format) and (format != "npz" or name.endswith(".npz"))
