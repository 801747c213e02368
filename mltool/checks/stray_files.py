"""The rule `stray-file`: weights beside a checkpoint that a loader would miss, or take in its place."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mltool.checks.findings import Finding
from mltool.model.model import Model

# By format: the single file that transformers prefers to an index, and what shards end in.
_CHECKPOINTS = {
    "safetensors": ("model.safetensors", re.compile(r".*\.safetensors")),
    "pytorch": ("pytorch_model.bin", re.compile(r"pytorch_model.*\.bin")),
}
_VARIANT = re.compile(r"(pytorch_)?model\.(?!safetensors|bin)\w+[-.]")  # Such as fp16. It is loaded only on request.
_NUMBERED = re.compile(r"-[0-9]+-of-[0-9]+\.")


def stray_findings(model: Model) -> Iterator[Finding]:
    if model.format not in _CHECKPOINTS:
        return
    folder = model.folder
    single, shard = _CHECKPOINTS[model.format]
    index = f"{single}.index.json"
    if not folder.uses(single) and not folder.uses(index):
        return  # The user asked about one file.
    for name in folder.names():
        if name.startswith(".") or folder.uses(name) or _VARIANT.match(name):
            continue
        if name.startswith("adapter_model.") and folder.exists("adapter_config.json"):
            cause = "is an adapter, which transformers applies to the model if PEFT is installed"
        elif name == single:
            cause = f"is what transformers loads, in place of the shards that {index} names"
        elif folder.uses(index) and shard.fullmatch(name):
            cause = f"is not named in {index}"
        elif name == index or (shard.fullmatch(name) and _NUMBERED.search(name)):
            cause = f"is passed over, since transformers loads {single}"
        else:
            continue
        yield Finding(model.path, "stray-file", "warning", name, cause, cause)
