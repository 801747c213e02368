"""The names that llama.cpp's converter gives to a checkpoint's weights."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mltool.formats.gguf.package import gguf_package

_LAYER = re.compile(r"(?<=\.)[0-9]{1,9}(?=\.)")
_WRAPPERS = re.compile(r"language_model\.|text_model\.|thinker\.")
_OUTER_MODULE = re.compile(r"^(model|transformer|bert|roberta|distilbert)\.")
_OTHER_ENDINGS = {".gamma": ".weight", ".beta": ".bias", "correction_bias": "correction.bias"}


def layer_in(name: str) -> str | None:
    found = _LAYER.search(name)
    if found is None:
        return None
    return found[0]


class TensorNames:
    """The gguf package's map for one architecture, or for Llama if it has none. Layer 0 stands for every layer."""

    def __init__(self, architecture: str) -> None:
        gguf = gguf_package()
        known = {name: each for each, name in gguf.MODEL_ARCH_NAMES.items() if each in gguf.MODEL_TENSORS}
        self._map = gguf.TensorNameMap(known.get(architecture, gguf.MODEL_ARCH.LLAMA), 1)

    def of(self, name: str) -> str | None:
        for spelling in _spellings(_LAYER.sub("0", name, 1)):
            if found := self._map.get_name(spelling, (".weight", ".bias")):
                return str(found).replace("blk.0.", f"blk.{layer_in(name)}.")
        return None


def _spellings(name: str) -> Iterator[str]:
    """A checkpoint may have the language model within another, or lack the module that holds its layers."""
    name = _WRAPPERS.sub("", name)
    for old, new in _OTHER_ENDINGS.items():
        if name.endswith(old):
            name = name.removesuffix(old) + new
    inner = _OUTER_MODULE.sub("", name)
    yield from (name, inner, f"model.{inner}", f"transformer.{inner}")
