"""The module that a layer came from, as OpenVINO's converters write it into the layer's name."""

from __future__ import annotations

import re

_LONGEST_NAME = 1000
# From torch: `__module.blocks.0.fc/aten::linear/MatMul`. An op of the model itself has no module.
_FROM_TORCH = re.compile(r"(?:__module\.?(?P<module>[^/]*)/)?\w+::\w+/(?P<op>[^/]*).*")
# What converters and NNCF add to the name of a layer, for the layers that they put beside it.
_ADDED = re.compile(r"(/WithoutBiases|/f[qc]_(weights|input|output)_\d+|/zero_point/subtract|_nncf_codebook)(/.*)?$")


def label_of(name: str) -> str:
    """In the form `/module/op`, or else the name of the source's node or weight."""
    name = name[-_LONGEST_NAME:].removesuffix("_compressed")
    if found := _FROM_TORCH.fullmatch(name):
        return f"/{found['module'] or ''}/{found['op']}"
    return _ADDED.sub("", name).removeprefix("self.")
