"""A layer's attributes are all text. This gives each the type that it looks like, or that its name calls for."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping

from mltool.formats.openvino.document import INTEGER, split_list
from mltool.formats.openvino.element_types import NF4, dtype_named
from mltool.model.attributes import Attribute, Float32, Symbol

_FLOAT = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|inf|nan)")
_BOOLEANS = {"true": True, "false": False, "True": True, "False": False}
ANY_RANK = "..."  # In place of a shape whose rank is not known.

# The names that decide the type. A list of one number looks like a number, and an empty one like empty text.
_LISTS = re.compile(
    r"strides|dilations|kernel|pads_(begin|end)|output_padding|axes|rates|sizes|order|(\w+_)?shape|\w+_mask"
    r"|activations(_alpha|_beta)?|(min|max|fixed)_size|(aspect|fixed)_ratio|density|variance|anchors|mask"
)
_TEXTS = re.compile(r"variable_id|equation|\w*name")
_TYPES = re.compile(r"\w+_type|\w*precision")


def typed_attributes(stated: Mapping[str, str]) -> dict[str, Attribute]:
    return {name: typed(name, text) for name, text in stated.items()}


def typed(name: str, text: str) -> Attribute:
    if _TEXTS.fullmatch(name) or text == ANY_RANK:
        return text
    if _TYPES.fullmatch(name) and text != NF4:  # NF4 keeps its spelling, since its dtype is only that of its codes.
        dtype = dtype_named(text)
        if dtype:
            return Symbol(str(dtype), text)
    items = tuple(map(_item, split_list(text)))
    if _LISTS.fullmatch(name):
        return items
    if not items or any(not isinstance(item, int | float) for item in items):
        return text
    if len(items) == 1:
        return items[0]
    return items


def _item(text: str) -> Attribute:
    if text == "?":
        return None  # A free size.
    if INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return _float(float(text))
    return _BOOLEANS.get(text, text)


def _float(number: float) -> float:
    """A float32 is written with all the digits of a float64, so that 1e-5 becomes 9.9999997473787516e-06."""
    try:
        (narrowed,) = struct.unpack("f", struct.pack("f", number))
    except OverflowError:
        return number
    if narrowed == number:
        return Float32(number)
    return number
