"""The forms in which Keras saves a model, each brought to the same parts: a config and one tree of weights."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from mltool import limits
from mltool.arrays.storage import Checked
from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.formats.keras.hdf5 import Tree, joined, read_tree
from mltool.formats.origin import Origin, decode_text, parse_json
from mltool.model.model import LostWeights
from mltool.support.wording import byte_size, listed

if TYPE_CHECKING:
    from mltool.formats.archives import Archive

CONFIG, METADATA, WEIGHTS = "config.json", "metadata.json", "model.weights.h5"
_INDEX, _PICKLED_WEIGHTS = "model.weights.json", "model.weights.npz"
_SHARD = re.compile(r"(.*)_\d{5}\.weights\.h5", re.DOTALL)
_VOCABULARIES = ("vocabulary.txt", "vocabulary.json", "vocabulary.spm", "merges.txt")
# One checksum covers all weights. Past this size, reading one tensor would have to wait too long for it.
_LARGEST_CHECKED = 256 * limits.MIB


@dataclass
class Saved:
    """The parts of a model. Either of the config and the weights may be absent."""

    tree: Tree = field(default_factory=Tree)
    config: Any = None
    stated: dict[str, Any] = field(default_factory=dict)  # The version of Keras, the date, and how it was trained.
    assets: dict[str, str] = field(default_factory=dict)  # The size and the digest of each other file, by its name.
    notes: list[str] = field(default_factory=list)
    lost: LostWeights | None = None


def read_saved(origin: Origin) -> Saved:
    if origin.sample.is_zip:
        return _from_archive(origin.sample.archive)
    if origin.sample.is_json:
        content = _json(origin.source, "it")
        if "weight_map" in content:
            return Saved(_from_shards(content, origin.folder.open))
        return _from_config(origin, content)
    if origin.name == WEIGHTS and origin.folder.exists(CONFIG):
        config = _json(origin.folder.open(CONFIG), CONFIG)
        if "class_name" in config:
            return _from_config(origin, config)
    return _from_hdf5(origin)


def _json(source: Source, what: str) -> dict[str, Any]:
    if source.size > limits.HEADER_BYTES:
        raise ModelError(f"{what} is past the limit of {byte_size(limits.HEADER_BYTES)} for JSON")
    return _parsed(decode_text(source.read(0, source.size)), what)


def _parsed(text: str, what: str) -> dict[str, Any]:
    content = parse_json(text, what)
    if not isinstance(content, dict):
        raise ModelError(f"{what} is not a JSON object")
    return content


def _from_hdf5(origin: Origin) -> Saved:
    tree = read_tree(origin.source)
    saved = Saved(tree)
    for key in ("keras_version", "backend"):
        if text := tree.text("", key):
            saved.stated[key] = text
    if text := tree.text("", "model_config"):
        saved.config = _parsed(text, "its model_config")
    if text := tree.text("", "training_config"):
        saved.stated["compile_config"] = _parsed(text, "its training_config")
    shard = _SHARD.fullmatch(origin.name)
    if shard:
        index = f"{shard[1]}.weights.json"
        if origin.folder.exists(index):
            saved.notes.append(f"this is one shard; give {index} for the whole model")
    return saved


def _from_config(origin: Origin, config: dict[str, Any]) -> Saved:
    """A .keras folder, or the text of `model.to_json()`."""
    saved = Saved(config=config)
    folder = origin.folder
    if origin.name not in (CONFIG, WEIGHTS):
        saved.lost = LostWeights("it is only a model's config")
        return saved
    if folder.exists(METADATA):
        saved.stated = _json(folder.open(METADATA), METADATA)
    if folder.exists(WEIGHTS):
        _add_weights(saved, WEIGHTS, lambda: read_tree(folder.open(WEIGHTS)))
    elif folder.exists(_INDEX):
        _add_weights(saved, _INDEX, lambda: _from_shards(_json(folder.open(_INDEX), _INDEX), folder.open))
    else:
        saved.lost = LostWeights(f"there is no {WEIGHTS} beside {CONFIG}")
    # A layer's assets lie under the path of its group.
    names = (joined("assets", group, name) for group in saved.tree.groups for name in _VOCABULARIES)
    saved.assets = {name: _digest(folder.open(name)) for name in names if folder.exists(name)}
    return saved


def _add_weights(saved: Saved, name: str, read: Callable[[], Tree]) -> None:
    """The graph is still worth an answer where the weights are damaged."""
    try:
        saved.tree = read()
    except ModelError as error:
        saved.lost = LostWeights(f"{name}: {error.cause}", damaged=True)


def _from_archive(archive: Archive) -> Saved:
    members = {member.filename: member for member in archive.members}

    def open_member(name: str) -> Source:
        if name not in members:
            raise ModelError(f"the archive has no {name}")
        return archive.open(members[name])

    def json_member(name: str) -> dict[str, Any]:
        content = _json(open_member(name), name)
        if not archive.checksum_holds(members[name]):
            raise ModelError(f"{name} does not match its checksum; the file is damaged, so copy or save it again")
        return content

    def checked_weights() -> Tree:
        tree = read_tree(open_member(WEIGHTS))
        if members[WEIGHTS].file_size > _LARGEST_CHECKED:
            return tree
        is_intact = cache(lambda: archive.checksum_holds(members[WEIGHTS]))
        for tensor in tree.datasets.values():
            tensor.storage = Checked(tensor.storage, is_intact, tensor.storage.stored_bytes)
        return tree

    saved = Saved(config=json_member(CONFIG))
    if METADATA in members:
        saved.stated = json_member(METADATA)
    if WEIGHTS in members:
        _add_weights(saved, WEIGHTS, checked_weights)
    elif _INDEX in members:
        _add_weights(saved, _INDEX, lambda: _from_shards(json_member(_INDEX), open_member))
    elif _PICKLED_WEIGHTS in members:
        saved.lost = LostWeights(f"{_PICKLED_WEIGHTS} holds pickles; save the model with the default format of weights")
    else:
        saved.lost = LostWeights(f"the archive has no {WEIGHTS}")
    known = (CONFIG, METADATA, WEIGHTS, _INDEX, _PICKLED_WEIGHTS)
    for name in members:
        if name not in known and not _SHARD.fullmatch(name):
            saved.assets[name] = _digest(open_member(name))
    return saved


def _digest(source: Source) -> str:
    """A vocabulary is no weight, but another one makes another model."""
    digest = hashlib.sha256()
    for block in source.blocks(0, source.size):
        digest.update(block)
    return f"{source.size:,} bytes, sha256 {digest.hexdigest()}"


def _from_shards(index: dict[str, Any], open_file: Callable[[str], Source]) -> Tree:
    files_by_group = _weight_map(index)
    whole = Tree()
    for name in dict.fromkeys(name for names in files_by_group.values() for name in names):
        source = open_file(name)
        try:
            _merge(whole, read_tree(source))
        except ModelError as error:
            raise ModelError(f"{name}: {error.cause}") from None
    for group, names in files_by_group.items():
        if group.strip("/") not in whole.groups:
            raise ModelError(f"its index puts {group} in {listed(names)}, but no shard has that group")
    return whole


def _weight_map(index: dict[str, Any]) -> dict[str, list[str]]:
    weight_map = index.get("weight_map")
    if not isinstance(weight_map, dict):
        raise ModelError("its weight_map is not a JSON object")
    files_by_group = {}
    for group, files in weight_map.items():
        if not isinstance(files, list):
            files = [files]  # Early versions gave a group one file.
        if not all(isinstance(name, str) for name in files):
            raise ModelError(f"its weight_map gives no names of files for {group}")
        files_by_group[group] = files
    return files_by_group


def _merge(whole: Tree, shard: Tree) -> None:
    """A layer may lie in two shards, of which only the first has its name."""
    for path, attributes in shard.groups.items():
        whole.groups.setdefault(path, {}).update(attributes)
    for path, tensor in shard.datasets.items():
        if path in whole.datasets:
            raise ModelError(f"{path} is in another shard as well")
        whole.datasets[path] = tensor
