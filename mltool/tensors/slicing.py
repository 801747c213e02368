"""Parts of a tensor, written as numpy writes them: `0, 2:5, ..., ::-1`."""

from __future__ import annotations

import re
from types import EllipsisType
from typing import TypeAlias

from mltool.arrays.tensor import Tensor
from mltool.arrays.views import part_of
from mltool.errors import OptionError
from mltool.support.wording import counted, shape_text

Index: TypeAlias = tuple[int | slice | EllipsisType, ...]

_NUMBER = r"[+-]?[0-9]{1,20}"
_ITEM = re.compile(
    rf"\s*(?P<start>{_NUMBER})?\s*(?P<range>:\s*(?P<stop>{_NUMBER})?\s*(?::\s*(?P<step>{_NUMBER})?\s*)?)?"
)


def parse_index(text: str) -> Index:
    inner = text.strip()
    if inner.startswith("[") and inner.endswith("]"):
        inner = inner[1:-1]
    index = tuple(_item(part) for part in inner.strip().removesuffix(",").split(","))
    if index.count(...) > 1:
        raise OptionError("a slice can have only one ...")
    return index


def _item(text: str) -> int | slice | EllipsisType:
    if text.strip() == "...":
        return ...
    parts = _ITEM.fullmatch(text)
    if not parts or not (parts["start"] or parts["range"]):
        raise OptionError(f"{text.strip()!r} is neither an index nor a range; write a slice as '0, 2:5'")
    if not parts["range"]:
        return int(parts["start"])
    start, stop, step = map(_optional_integer, parts.group("start", "stop", "step"))
    if step == 0:
        raise OptionError("the step of a slice cannot be 0")
    return slice(start, stop, step)


def _optional_integer(digits: str | None) -> int | None:
    if digits is None:
        return None
    return int(digits)


def sliced(tensor: Tensor, index: Index) -> Tensor:
    if not tensor.elements:
        tensor.require_readable()  # A shape that is not valid is reported as that.
    spare = len(tensor.shape) - sum(item is not ... for item in index)
    if spare < 0:
        given = counted(len(tensor.shape) - spare, "axis", "axes")
        raise tensor.error(f"the slice has {given}, but the shape is {shape_text(tensor.shape)}")
    if ... not in index:
        index = (*index, ...)
    at = index.index(...)
    items = [item for item in (*index[:at], *[slice(None)] * spare, *index[at:]) if item is not ...]
    selection = []
    shape = []
    for axis, (item, size) in enumerate(zip(items, tensor.shape, strict=True)):
        if isinstance(item, slice):
            chosen = range(size)[item]
            if len(chosen) <= 1:  # Its step says nothing, and may be too large for numpy.
                chosen = range(chosen.start, chosen.start + len(chosen))
            selection.append(chosen)
            shape.append(len(chosen))
        elif -size <= item < size:
            selection.append(range(item % size, item % size + 1))
        else:
            raise tensor.error(f"index {item} is outside axis {axis} of the shape {shape_text(tensor.shape)}")
    return tensor.derived(tensor.dtype, tuple(shape), part_of(tensor.storage, tensor.shape, tuple(selection)))
