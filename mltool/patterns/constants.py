"""Comparing a tensor's values with what a pattern asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mltool.arrays.boxes import Shape, strides_of
from mltool.arrays.dtypes import DType
from mltool.arrays.printing import python_values, value_text
from mltool.arrays.tensor import Tensor
from mltool.arrays.widening import widened
from mltool.patterns.base import Search
from mltool.patterns.literals import (
    NEAR,
    UNKNOWN_SIZE,
    Anything,
    Exactly,
    ListOf,
    Near,
    NoneOf,
    OneOf,
    Wanted,
    choices_of,
    rounded,
)
from mltool.support.lazy import Array, np
from mltool.support.wording import shape_text

Cause = Callable[[], str]

VALUES_SHOWN = 8  # Of a tensor, in the sentence of a mismatch.
_BLOCK = 4096  # Elements that are read at once.


def why_not(wanted: Wanted, tensor: Tensor, search: Search) -> Cause | None:
    """A single value must be that of every element. A list also needs the same shape."""
    if isinstance(wanted, Anything):
        return None
    if isinstance(wanted, OneOf) and _offers_list(wanted):
        singles, choices = _singles_and_wholes(wanted)
        if singles:
            choices = [OneOf(singles), *choices]
        if all(why_not(choice, tensor, search) for choice in choices):
            return _other_values(wanted, tensor)
        return None
    if tensor.dtype.kind == "opaque":
        tensor.require_readable()
        return _other_values(wanted, tensor)
    if not isinstance(wanted, ListOf):
        return _every_element(wanted, tensor)
    if spelt_out := flattened(wanted):
        return element_by_element(*spelt_out, tensor)
    if tensor.shape and wanted.accepts(_Rows(_Elements(tensor, search), tensor.shape, 0), tensor.dtype):
        return None
    return _other_values(wanted, tensor)


def why_not_other(unwanted: Wanted, tensor: Tensor, search: Search) -> Cause | None:
    """For `!=`. Every element must differ from a single value. From a list, the tensor must differ as a whole."""
    singles, wholes = _singles_and_wholes(unwanted)
    if tensor.dtype.kind == "opaque":
        tensor.require_readable()
        return _other_values(f"other than {unwanted}", tensor)
    if not all(why_not(whole, tensor, search) for whole in wholes):
        return _other_values(f"other than {unwanted}", tensor)
    if singles:
        return _every_element(NoneOf(singles), tensor)
    return None


def _singles_and_wholes(wanted: Wanted) -> tuple[list[Wanted], list[Wanted]]:
    """Its choices: those that an element is held against, and those that the whole tensor is."""
    choices = choices_of(wanted)
    singles = [choice for choice in choices if not isinstance(choice, ListOf | Anything)]
    return singles, [choice for choice in choices if isinstance(choice, ListOf | Anything)]


def flattened(wanted: Wanted) -> tuple[list[Wanted], Shape] | None:
    """The elements and shape of a list that gives each element, with no `...` or `_`."""
    if isinstance(wanted, Anything) or _offers_list(wanted):
        return None
    if not isinstance(wanted, ListOf):
        return [wanted], ()
    rows = [row for item in wanted.items if item and (row := flattened(item))]
    shapes = {shape for _, shape in rows}
    if len(rows) < len(wanted.items) or len(shapes) > 1:
        return None
    elements = [element for row_elements, _ in rows for element in row_elements]
    row_shape = next(iter(shapes), ())
    return elements, wanted.shape or (len(rows), *row_shape)


def _offers_list(wanted: Wanted) -> bool:
    return isinstance(wanted, OneOf) and any(isinstance(choice, ListOf | Anything) for choice in wanted.choices)


def element_by_element(elements: list[Wanted], shape: Shape | None, tensor: Tensor) -> Cause | None:
    if len(elements) != tensor.elements:
        return lambda: (
            f"was looking for tensor with {len(elements)} elements, found tensor with {tensor.elements} elements"
        )
    if shape is not None and shape != tensor.shape:
        return lambda: (
            f"was looking for tensor with shape {shape_text(shape)}, found tensor with shape {shape_text(tensor.shape)}"
        )
    values = python_values(tensor.read_widened(0, tensor.elements), tensor.dtype)
    for index, (element, value) in enumerate(zip(elements, values, strict=True)):
        if not element.accepts(value, tensor.dtype):
            return _mismatch_at(index, element, value, tensor)
    return None


def _every_element(wanted: Wanted, tensor: Tensor) -> Cause | None:
    if not tensor.elements:
        tensor.require_readable()
        return lambda: f"expected {wanted} but the constant has no elements"
    (first,) = python_values(tensor.read_widened(0, 1), tensor.dtype)
    if not wanted.accepts(first, tensor.dtype):
        return _mismatch_at(0, wanted, first, tensor)
    if tensor.elements == 1:
        return None
    tensor.begin_pass()
    for chunk, (start, _, _) in tensor.as_bits().read_spans(tensor.spans()):
        values = widened(chunk, tensor.dtype)
        for index in _telling_elements(wanted, values, tensor.dtype):
            value = values[index : index + 1].tolist()[0]
            if not wanted.accepts(value, tensor.dtype):
                return _mismatch_at(start + index, wanted, value, tensor)
    return None


def _telling_elements(wanted: Wanted, values: Array, dtype: DType) -> Iterable[int]:
    """Positions that speak for all: if any element fails, one of these does."""
    if not dtype.is_real:
        return _first_of_each(values)
    if isinstance(wanted, OneOf):
        return _first_of_each(values)  # A tensor that passes has few values, and one that fails stops early.
    with np.errstate(all="ignore"):
        if isinstance(wanted, NoneOf):
            suspects = np.flatnonzero(_is_close_to_any(wanted.choices, values.astype(np.float64), dtype))
            return (int(suspects[at]) for at in _first_of_each(values[suspects]))
        # All else asks for an interval, so the extremes and a NaN are enough.
        return sorted({int(values.argmin()), int(values.argmax()), int(np.isnan(values).argmin())})


def _first_of_each(values: Array) -> Iterable[int]:
    return map(int, np.sort(np.unique(values, return_index=True)[1]))


def _is_close_to_any(choices: Sequence[Wanted], values: Array, dtype: DType) -> Array:
    """A quick test that misses no element which one of the choices accepts."""
    close: Array = np.isnan(values)
    for choice in choices:
        if isinstance(choice, Near):
            close |= np.abs(values - choice.number) <= NEAR * abs(choice.number)
            close |= values == float(rounded(choice.number, dtype))
        elif isinstance(choice, Exactly) and not isinstance(choice.literal, str):
            number = UNKNOWN_SIZE if choice.literal is None else choice.literal.real
            close |= (values == float(number)) | (values == float(rounded(number, dtype)))
    return close


def _mismatch_at(index: int, wanted: Wanted, value: object, tensor: Tensor) -> Cause:
    return lambda: (
        f"mismatch in constant tensor at index {index} expected = {wanted} actual = {value_text(value, tensor.dtype)}"
    )


def _other_values(wanted: Wanted | str, tensor: Tensor) -> Cause:
    return lambda: f"expected the value {wanted} but found {tensor.debug_string(VALUES_SHOWN)}"


class _Elements:
    """A tensor's elements, read a block at a time. Each look costs the search a step."""

    def __init__(self, tensor: Tensor, search: Search) -> None:
        self._tensor = tensor
        self._search = search
        self._start = 0
        self._values: list[Any] = []

    def at(self, index: int) -> Any:
        self._search.spend()
        if not 0 <= index - self._start < len(self._values):
            stop = min(index + _BLOCK, self._tensor.elements)
            self._values = python_values(self._tensor.read_widened(index, stop), self._tensor.dtype)
            self._start = index
        return self._values[index - self._start]

    def skip(self) -> None:
        self._search.spend()


class _Rows(Sequence[Any]):
    """A tensor as nested lists that are read only where they are looked at."""

    def __init__(self, elements: _Elements, shape: Shape, start: int) -> None:
        self._elements = elements
        self._shape = shape
        self._start = start

    def __len__(self) -> int:
        return max(0, self._shape[0])

    def __getitem__(self, index: Any) -> Any:
        start = self._start + index * strides_of(self._shape)[0]
        if len(self._shape) == 1:
            return self._elements.at(start)
        self._elements.skip()
        return _Rows(self._elements, self._shape[1:], start)
