"""The module that a layer came from, as OpenVINO's converters write it into the layer's name."""

from __future__ import annotations

import re

from mltool.model.graph import Node

_LONGEST_NAME = 1000
# From torch: `__module.blocks.0.fc/aten::linear/MatMul`. An op of the model itself has no module.
_FROM_TORCH = re.compile(r"(?:__module\.?(?P<module>[^/]*)/)?\w+::\w+/(?P<op>[^/]*).*")
# What converters and NNCF add to the name of a layer, for the layers that they put beside it.
_ADDED = re.compile(r"(/WithoutBiases|/f[qc]_(weights|input|output)_\d+|/zero_point/subtract|_nncf_codebook)(/.*)?$")


def _named_part(node: Node) -> Node:
    """ONNX's layer norm becomes MVN, Multiply and Add, of which only the last keeps its name."""
    if node.op != "Multiply" or not node.name.startswith("Multiply_"):
        return node
    follows_a_norm = any(producer.op == "MVN" for producer in node.producers)
    adds = [consumer for consumer in node.consumers if consumer.op == "Add"]
    if follows_a_norm and len(adds) == 1 and "Normalization" in adds[0].name:
        return adds[0]
    return node


def label_of(node: Node) -> str:
    """In the form `/module/op`, or else the name of the source's node or weight."""
    name = _named_part(node).name[-_LONGEST_NAME:].removesuffix("_compressed")
    if found := _FROM_TORCH.fullmatch(name):
        return f"/{found['module'] or ''}/{found['op']}"
    return _ADDED.sub("", name).removeprefix("self.")


def module_label_of(node: Node) -> str:
    """A convolution loses its name when a batch norm is folded into it. The Add that follows has the norm's."""
    if "Convolution" in node.op and node.name.startswith("Multiply_"):
        adds = [consumer for consumer in node.consumers if consumer.op == "Add"]
        if len(adds) == 1:
            return label_of(adds[0])
    return label_of(node)
