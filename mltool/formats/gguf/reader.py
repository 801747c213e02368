"""A GGUF model, in one file or in several."""

from __future__ import annotations

import re
from collections import Counter

from mltool.arrays.tensor import Tensor
from mltool.formats.gguf.file import GgufFile
from mltool.formats.gguf.splits import SPLIT_KEYS, files_of_model, stated_part_count
from mltool.formats.origin import Origin
from mltool.model.metadata import Metadata
from mltool.model.model import Model
from mltool.model.weights_graph import Weights
from mltool.support.wording import listed

_MAIN_KEYS = re.compile(r"general\.(architecture|size_label|file_type)|tokenizer\.ggml\.(model|pre|[be]os_token_id)")


def read(origin: Origin) -> Model:
    files = files_of_model(origin)
    first = files[0]
    rows = [(file, listing) for file in files for listing in file.listings]

    def tensor_at(row: int) -> Tensor:
        file, listing = rows[row]
        return file.tensor(listing)

    notes = []
    if len(first.stated) < len(first.entries):
        repeated = [key for key, count in Counter(key for key, _ in first.entries).items() if count > 1]
        notes.append(f"its metadata has {listed(repeated, 3)} more than once, which llama.cpp refuses")
    is_whole = len(files) == stated_part_count(first)
    if not is_whole:
        notes.append(
            f"it is one of {stated_part_count(first)} parts of a model; only this part is read, since the others are "
            f"found by names such as NAME-00001-of-{stated_part_count(first):05}.gguf"
        )
    names = (first.stated.get("general.architecture"), first.stated.get("general.name"))
    return Model(
        origin.path,
        origin.folder,
        "gguf",
        [Weights((listing.name for _, listing in rows), tensor_at)],
        producer=", ".join(name for name in names if isinstance(name, str)) or None,
        stated=_metadata(first, is_whole),
        notes=notes,
    )


def _metadata(file: GgufFile, is_whole: bool) -> Metadata:
    architecture = file.stated.get("general.architecture")
    metadata = Metadata()
    for key, value in file.entries:
        if is_whole and key in SPLIT_KEYS:
            continue  # They describe the files. The model is the same however it is split.
        metadata.add(key, value, main=key.startswith(f"{architecture}.") or bool(_MAIN_KEYS.fullmatch(key)))
    return metadata
