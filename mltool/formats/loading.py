"""From whatever the user has in hand to a model."""

from __future__ import annotations

import dataclasses
import os
import stat
import weakref
from collections.abc import Mapping, Sequence

from mltool.errors import ModelError, OptionError
from mltool.files import urls
from mltool.files.folders import NoFolder
from mltool.files.local import LocalFolder
from mltool.files.sources import Memory, Source
from mltool.files.standard_input import drain, standard_input
from mltool.formats.detection import FORMATS, Format, detect, imported
from mltool.formats.entry_points import USUAL_NAMES, find_entry
from mltool.formats.origin import Origin
from mltool.formats.shard_names import note_on_lone_shard
from mltool.formats.transformers_folders import CONFIG, is_described_by_config
from mltool.model.model import Model


def load(
    source: object, format: str | None = None, shapes: Mapping[str, Sequence[int]] | None = None, *, copy: bool = True
) -> Model:
    """With `shapes`, even none, types and shapes are inferred from those of the inputs.

    A model never changes, so the caller's arrays are copied. One that is used at once can do without `copy`.
    """
    if format is not None and format not in FORMATS:
        raise OptionError(f"{format!r} is not a format; these are: {', '.join(FORMATS)}")
    if isinstance(source, Model | Mapping) and shapes is not None:
        raise OptionError("shapes are inferred as a model is read; give its path, its bytes or its message")
    if isinstance(source, Model):
        return source
    if isinstance(source, Mapping):
        from mltool.formats.in_memory import model_of_arrays

        return model_of_arrays(source, copy=copy)
    if isinstance(source, str | os.PathLike):
        origin = _open(os.fsdecode(source))
    elif isinstance(source, bytes | bytearray | memoryview):
        origin = _lone("<bytes>", Memory(bytes(source)))
    else:
        from mltool.formats.in_memory import serialized

        origin, format = serialized(source)
    model = read(origin, format, shapes)
    # Graphs and nodes refer to each other, so their files would stay open until the cycle collector runs.
    weakref.finalize(model, origin.folder.close)
    return model


def read(origin: Origin, format: str | None = None, shapes: Mapping[str, Sequence[int]] | None = None) -> Model:
    try:
        row = FORMATS[format or detect(origin)]
        model = _read(origin, row, shapes)
        model = _with_its_folder(model, origin, row)
    except ModelError as error:
        origin.folder.close()
        raise error.at(origin.path) from None
    if notes := origin.folder.notes():
        return _with_notes(model, notes)
    return model


def _with_notes(model: Model, notes: Sequence[str]) -> Model:
    return dataclasses.replace(model, notes=[*model.notes, *notes])


def _with_its_folder(model: Model, origin: Origin, format: Format) -> Model:
    """Add the settings that lie beside the model, and warn of weights there that it does not cover."""
    if not origin.is_whole_folder and not is_described_by_config(origin):
        if note := note_on_lone_shard(origin.name):
            return _with_notes(model, [note])
        return model
    if format.weights_of_config and origin.name in (format.weights_of_config, CONFIG):
        return model  # Its reader has read the config already, as the graph.
    from mltool.formats import left_out
    from mltool.formats.configs import with_config

    notes = left_out.notes_on(origin, model.format)
    return with_config(_with_notes(model, notes), origin)


def _read(origin: Origin, format: Format, shapes: Mapping[str, Sequence[int]] | None) -> Model:
    if shapes is not None and format.inferring_reader:
        inferred: Model = imported(format.inferring_reader)(origin, shapes)
        return inferred
    model: Model = imported(format.reader)(origin)
    if shapes is None:
        return model
    cause = f"shapes are inferred only for ONNX, and this is {model.format}"
    if shapes:
        raise ModelError(f"the sizes of its inputs cannot be fixed: {cause}")
    return _with_notes(model, [cause])


def _lone(path: str, source: Source) -> Origin:
    """For bytes that lie in no folder."""
    return Origin(path, NoFolder(source), "", source)


def _open(path: str) -> Origin:
    if urls.is_url(path):
        return _open_url(path)
    try:
        if path == "-":
            return _lone(path, standard_input())
        if os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode):
            with open(path, "rb") as pipe:
                return _lone(path, drain(pipe))
        if os.path.isdir(path):
            return find_entry(path, LocalFolder(path), None)
        if os.path.islink(path) and not os.path.exists(path):
            raise ModelError("it is a link whose target does not exist")
        folder, name = os.path.split(path)
        return find_entry(path, LocalFolder(folder), name)
    except OSError as error:
        raise ModelError(error.strerror or str(error), path) from None
    except ModelError as error:
        raise error.at(path) from None


def _open_url(url: str) -> Origin:
    from mltool.files.remote.opening import locate

    shown = urls.shown(url)
    try:
        return find_entry(shown, *locate(url, USUAL_NAMES))
    except ModelError as error:
        raise error.at(shown) from None
