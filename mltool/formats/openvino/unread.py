"""The elements of the XML that mltool has no meaning for. They are named in a warning, and `diff` compares them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from mltool.formats.openvino.layers import Layer
from mltool.formats.openvino.port_maps import WIRING

_PARTS_OF_A_BODY = {"layers", "edges", "rt_info"}
_PARTS_OF_A_MODEL = {*_PARTS_OF_A_BODY, "meta_data", "quantization_parameters"}
_PARTS_OF_A_LAYER = {"data", "input", "output", "rt_info", *WIRING}.union(*WIRING.values())
_DIGITS = 16


def of_model(root: Element) -> list[Element]:
    return [each for each in root if each.tag not in _PARTS_OF_A_MODEL]


def of_layer(layer: Layer) -> list[Element]:
    found = []
    for part in layer.element:
        if part.tag not in _PARTS_OF_A_LAYER:
            found.append(part)
        elif part.tag == "data":
            found += part  # It should have nothing but attributes.
        elif part.tag in WIRING:
            found += [each for each in part if each.tag not in _PARTS_OF_A_BODY]
    return found


def digest(elements: Iterable[Element]) -> str:
    """Of their tags, attributes and text, however those are indented."""
    found = hashlib.sha256()
    for element in elements:
        for each in element.iter():
            text = (each.text or "").strip()
            found.update(repr((each.tag, sorted(each.items()), text, len(each))).encode())
    return found.hexdigest()[:_DIGITS]
