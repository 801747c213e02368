"""From a file, or from an index of shards, to a model."""

from __future__ import annotations

import os
from functools import partial

from mltool.arrays.tensor import absent_tensor
from mltool.errors import ModelError
from mltool.formats.origin import Origin
from mltool.formats.pytorch.containers import unpickle
from mltool.formats.pytorch.graph import graph_of
from mltool.formats.pytorch.naming import Contents, Walk
from mltool.formats.pytorch.script_code import CODE_KEY
from mltool.formats.pytorch.tensors import Rebuilt
from mltool.formats.safetensors import ShardIndex
from mltool.formats.shard_names import read_unindexed, shard_named
from mltool.model.model import Model, PickledName


def read(origin: Origin) -> Model:
    imports: list[PickledName] = []
    if origin.sample.is_json:
        contents = _read_shards(origin, imports)
    elif origin.is_whole_folder and (shard := shard_named(origin.name)):
        contents = Contents()
        read_shard = partial(_tensors_of_shard, origin, imports, contents)
        contents.tensors = read_unindexed(origin.folder, shard, read_shard, contents.notes)
    else:
        contents = _read_file(origin, imports)
    producer = "paddle" if contents.program_names else None
    return Model(
        origin.path,
        origin.folder,
        "pytorch",
        [graph_of(origin, contents)],
        producer=producer,
        stated=contents.metadata,
        notes=contents.notes,
        pickled_names=imports,
        training_state=contents.training_state,
        unsaved_buffers=contents.unsaved_buffers,
    )


def _read_file(origin: Origin, imports: list[PickledName], shard: str | None = None) -> Contents:
    saved = unpickle(origin.sample)
    imports += [PickledName(name, shard) for name in saved.ledger.names]
    stem, suffix = os.path.splitext(origin.name)
    contents = Walk(saved, stem or "#0", is_paddle=suffix in (".pdparams", ".pdopt")).contents()
    if saved.code_digest:
        contents.metadata.add(CODE_KEY, saved.code_digest)
    contents.notes = [*dict.fromkeys(saved.notes), *contents.notes]
    return contents


def _read_shards(origin: Origin, imports: list[PickledName]) -> Contents:
    whole = Contents()
    index = ShardIndex(origin, whole.metadata)
    held = {}
    for shard in index.shards:
        try:
            held[shard] = _tensors_of_shard(origin, imports, whole, shard)
        except ModelError as error:
            index.record_fault(shard, error)
    whole.tensors = index.gathered(held, whole.notes)
    for name, cause in index.lost(whole.tensors).items():
        whole.tensors[name] = Rebuilt(absent_tensor(name, cause), name)
    return whole


def _tensors_of_shard(origin: Origin, imports: list[PickledName], whole: Contents, shard: str) -> dict[str, Rebuilt]:
    """Its metadata and its notes go to the whole."""
    part = _read_file(origin.beside(shard), imports, shard)
    for key, value in part.metadata.values.items():
        whole.metadata.add(key, value)
    whole.notes += [f"{shard}: {note}" for note in part.notes]
    return part.tensors
