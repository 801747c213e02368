"""Formulas that only rearrange their operands. Each function checks its arguments as numpy would."""

from __future__ import annotations

import bisect
import itertools
import math
import operator
from collections.abc import Sequence

from mltool.arrays import streaming
from mltool.arrays.boxes import ELEMENTS_WORTH_A_READ, Box, Shape, coordinates_of, positions_in, shape_of, strides_of
from mltool.arrays.tensor import Tensor
from mltool.formulas.expr import ATOM, Expr, FormulaError, Number, Numbers, Stored, axis_in, tuple_text
from mltool.support.lazy import Array, np

_Place = tuple[Tensor, Shape] | None

_MOST_OVERREAD = 4  # A box of a reshaped tensor may read this many times its own elements at once.


class Transposed(Expr):
    """Axis i of the result is axis `order[i]` of the operand."""

    def __init__(self, inner: Expr, order: Shape) -> None:
        super().__init__(tuple(inner.shape[axis] for axis in order), [inner])
        self.inner = inner
        self.order = order
        self._inverse = tuple(order.index(axis) for axis in range(len(order)))

    def numbers(self, box: Box) -> Numbers:
        found = self.inner.numbers(tuple(box[axis] for axis in self._inverse))
        return found.moved(lambda array: array.transpose(self.order))

    @property
    def fastest_axis(self) -> int:
        return self._inverse[self.inner.fastest_axis]

    def locate(self, index: Shape) -> _Place:
        return self.inner.locate(tuple(index[axis] for axis in self._inverse))

    def formula(self) -> str:
        if self.order == (1, 0):
            return f"{self.inner.text(ATOM)}.T"
        return f"transpose({self.inner.formula()}, {tuple_text(self.order)})"


class Reshaped(Expr):
    """A box of the result is read as the smallest box of the operand that holds it."""

    def __init__(self, inner: Expr, shape: Shape) -> None:
        super().__init__(shape, [inner])
        self.inner = inner
        self.view: Stored | None = None
        if isinstance(inner, Stored) and inner.quantization is None and not inner.is_computed:
            self.view = inner.viewed(shape)
        self._groups: list[tuple[list[int], list[int]]] = []
        if self.elements:
            self._groups = _shared_groups(shape, inner.shape)

    def numbers(self, box: Box) -> Numbers:
        if self.view:
            return self.view.numbers(box)
        inner_box = [range(1)] * len(self.inner.shape)
        extents = []  # For each group of axes, how many elements are read,
        picks = []  # and which of them belong to the box.
        for own, others in self._groups:
            sizes = tuple(self.inner.shape[axis] for axis in others)
            strides = strides_of(tuple(self.shape[axis] for axis in own))
            coordinates = np.unravel_index(positions_in([box[axis] for axis in own], strides).reshape(-1), sizes)
            ranges = [range(int(each.min()), int(each.max()) + 1) for each in coordinates]
            local = [each - extent.start for each, extent in zip(coordinates, ranges, strict=True)]
            picks.append(np.ravel_multi_index(local, shape_of(tuple(ranges))))
            extents.append(math.prod(map(len, ranges)))
            for axis, extent in zip(others, ranges, strict=True):
                inner_box[axis] = extent
        if math.prod(extents) > _MOST_OVERREAD * max(math.prod(shape_of(box)), streaming.CHUNK):
            return self._in_halves(box)

        def pick(array: Array) -> Array:
            array = array.reshape(extents)
            for axis, chosen in enumerate(picks):
                if len(chosen) < extents[axis]:
                    array = array.take(chosen, axis)
            return array.reshape(shape_of(box))

        return self.inner.numbers(tuple(inner_box)).moved(pick)

    def _in_halves(self, box: Box) -> Numbers:
        """The box is spread thinly over the operand, so reading it at once would take too much memory."""
        spreading = (axis for own, _ in self._groups for axis in own[:-1] if len(box[axis]) > 1)
        axis = next(spreading, None)
        if axis is None:
            axis = max(range(len(box)), key=lambda each: len(box[each]))
        middle = len(box[axis]) // 2
        halves = [_replaced(box, axis, half) for half in (box[axis][:middle], box[axis][middle:])]
        return _joined([self.numbers(half) for half in halves], axis)

    @property
    def fastest_axis(self) -> int:
        for own, others in self._groups:
            if self.inner.fastest_axis in others:
                return own[-1]
        return len(self.shape) - 1

    def locate(self, index: Shape) -> _Place:
        position = sum(map(operator.mul, index, strides_of(self.shape)))
        return self.inner.locate(coordinates_of(position, self.inner.shape))

    def formula(self) -> str:
        return f"reshape({self.inner.formula()}, {tuple_text(self.shape)})"


def _shared_groups(left: Shape, right: Shape) -> list[tuple[list[int], list[int]]]:
    """The axes of two shapes, in runs that hold the same elements. Axes of length 1 are left out."""
    # A run ends where both shapes have come to the same number of elements.
    left_ends = list(itertools.accumulate(left, operator.mul))
    right_ends = list(itertools.accumulate(right, operator.mul))
    cuts = sorted({1} | (set(left_ends) & set(right_ends)))

    def within(shape: Shape, ends: list[int], low: int, high: int) -> list[int]:
        return [axis for axis, end in enumerate(ends) if low < end <= high and shape[axis] > 1]

    return [(within(left, left_ends, *run), within(right, right_ends, *run)) for run in itertools.pairwise(cuts)]


class Sliced(Expr):
    """The elements of the operand that lie in `selection`, whose ranges may have any step."""

    def __init__(self, inner: Expr, selection: Box) -> None:
        super().__init__(shape_of(selection), [inner])
        self.inner = inner
        self.selection = selection

    def numbers(self, box: Box) -> Numbers:
        chosen = [axis[part.start : part.stop] for axis, part in zip(self.selection, box, strict=True)]
        bounds = tuple(range(min(each[0], each[-1]), max(each[0], each[-1]) + 1) for each in chosen)
        steps = tuple(slice(None, None, each.step) for each in chosen)
        return self.inner.numbers(bounds).moved(lambda array: array[steps])

    @property
    def fastest_axis(self) -> int:
        return self.inner.fastest_axis

    def locate(self, index: Shape) -> _Place:
        return self.inner.locate(tuple(axis[at] for axis, at in zip(self.selection, index, strict=True)))

    def formula(self) -> str:
        items = [_slice_text(extent, size) for extent, size in zip(self.selection, self.inner.shape, strict=True)]
        while len(items) > 1 and items[-1] == ":":
            items.pop()
        return f"{self.inner.text(ATOM)}[{', '.join(items)}]"


def _slice_text(extent: range, size: int) -> str:
    if extent == range(size):
        return ":"
    if extent == range(size)[::-1]:
        return "::-1"
    text = f"{extent.start}:"
    if extent.stop >= 0:  # In a slice, a negative stop would count from the end.
        text += str(extent.stop)
    if extent.step != 1:
        text += f":{extent.step}"
    return text


class Joined(Expr):
    """Its operands, one after another along an axis."""

    def __init__(self, parts: Sequence[Expr], axis: int) -> None:
        self._starts = list(itertools.accumulate((part.shape[axis] for part in parts), initial=0))
        super().__init__((*parts[0].shape[:axis], self._starts[-1], *parts[0].shape[axis + 1 :]), parts)
        self.axis = axis

    def numbers(self, box: Box) -> Numbers:
        wanted = box[self.axis]
        found = []
        for index in range(self._part_at(wanted.start), self._part_at(wanted.stop - 1) + 1):
            start, stop = self._starts[index : index + 2]
            extent = range(max(wanted.start, start) - start, min(wanted.stop, stop) - start)
            if extent:
                found.append(self.operands[index].numbers(_replaced(box, self.axis, extent)))
        return _joined(found, self.axis)

    def _part_at(self, position: int) -> int:
        return bisect.bisect_right(self._starts, position) - 1

    @property
    def fastest_axis(self) -> int:
        return self.operands[0].fastest_axis

    def locate(self, index: Shape) -> _Place:
        part = self._part_at(index[self.axis])
        local = (*index[: self.axis], index[self.axis] - self._starts[part], *index[self.axis + 1 :])
        return self.operands[part].locate(local)

    def formula(self) -> str:
        stacked = [part.inner for part in self.operands if isinstance(part, Reshaped) and self._adds_the_axis(part)]
        if len(stacked) == len(self.operands):
            return self._call_text("stack", stacked)
        return self._call_text("concat", self.operands)

    def _call_text(self, word: str, parts: Sequence[Expr]) -> str:
        return f"{word}({', '.join(part.formula() for part in parts)}, axis={self.axis})"

    def _adds_the_axis(self, part: Reshaped) -> bool:
        return part.shape == (*part.inner.shape[: self.axis], 1, *part.inner.shape[self.axis :])


class Taken(Expr):
    """The operand's slices along an axis, in the order of `indices`."""

    def __init__(self, inner: Expr, indices: Sequence[int], axis: int) -> None:
        super().__init__((*inner.shape[:axis], len(indices), *inner.shape[axis + 1 :]), [inner])
        self.inner = inner
        self.indices = indices
        self.axis = axis

    def numbers(self, box: Box) -> Numbers:
        extent = box[self.axis]
        needed, places = np.unique(self.indices[extent.start : extent.stop], return_inverse=True)
        found = [self._slices(box, group) for group in _neighbours(needed, math.prod(map(len, box)) // len(extent))]
        return _joined(found, self.axis).moved(lambda array: array.take(places, self.axis))

    def _slices(self, box: Box, ascending: Array) -> Numbers:
        """They are read as one, with whatever lies between them."""
        first, last = int(ascending[0]), int(ascending[-1])
        found = self.inner.numbers(_replaced(box, self.axis, range(first, last + 1)))
        if len(ascending) == last + 1 - first:
            return found
        return found.moved(lambda array: array.take(ascending - first, self.axis))

    @property
    def fastest_axis(self) -> int:
        return self.inner.fastest_axis

    def locate(self, index: Shape) -> _Place:
        return self.inner.locate((*index[: self.axis], self.indices[index[self.axis]], *index[self.axis + 1 :]))

    def formula(self) -> str:
        return f"take({self.inner.formula()}, {tuple_text(self.indices)}, axis={self.axis})"


def _neighbours(ascending: Array, slice_elements: int) -> list[Array]:
    """The indices in groups that are cheaper to read at once, and that each lie within one chunk."""
    skipped = np.diff(ascending) - 1
    is_far = skipped > ELEMENTS_WORTH_A_READ // slice_elements
    enters_a_chunk = np.diff(ascending // max(1, streaming.CHUNK // slice_elements)) > 0
    return np.split(ascending, np.flatnonzero(is_far | enters_a_chunk) + 1)


def _replaced(box: Box, axis: int, extent: range) -> Box:
    return (*box[:axis], extent, *box[axis + 1 :])


def _joined(parts: list[Numbers], axis: int) -> Numbers:
    if len(parts) == 1:
        return parts[0]

    def joined_field(field: int) -> Array | None:
        """A part that lacks the field, as a plain one beside a quantized one does, has zeros there."""
        if all(part[field] is None for part in parts):
            return None
        arrays = []
        for part in parts:
            array = part[field]
            if array is None:
                arrays.append(np.zeros(part.values.shape))
            else:
                arrays.append(np.broadcast_to(array, part.values.shape))
        return np.concatenate(arrays, axis)

    values = np.concatenate([part.values for part in parts], axis)
    return Numbers(values, *map(joined_field, range(1, len(Numbers._fields))))


def transpose(expr: Expr, order: Sequence[int] | None = None) -> Expr:
    axes = range(len(expr.shape))
    if order is None:
        order = axes[::-1]
    chosen = tuple(axis_in(expr.shape, axis) for axis in order)
    if sorted(chosen) != list(axes):
        raise FormulaError(f"{tuple_text(chosen)} is no order of the axes of the shape {list(expr.shape)}")
    if isinstance(expr, Transposed):
        return transpose(expr.inner, [expr.order[axis] for axis in chosen])
    if chosen == tuple(axes):
        return expr
    return Transposed(expr, chosen)


def reshape(expr: Expr, sizes: Sequence[int]) -> Expr:
    """One size may be -1."""
    shape = list(sizes)
    known = math.prod(size for size in shape if size != -1)
    if shape.count(-1) == 1 and known > 0:
        shape[shape.index(-1)] = expr.elements // known
    if math.prod(shape) != expr.elements or min(shape, default=0) < 0:
        raise FormulaError(f"the shape {list(expr.shape)} cannot become {list(sizes)}")
    if isinstance(expr, Reshaped):
        expr = expr.inner
    if expr.shape == tuple(shape):
        return expr
    return Reshaped(expr, tuple(shape))


def part(expr: Expr, axis: int, extent: range) -> Expr:
    """A slice along one axis."""
    axis = axis_in(expr.shape, axis)
    if extent == range(expr.shape[axis]):
        return expr
    if isinstance(expr, Sliced) and expr.selection[axis] == range(expr.inner.shape[axis]):
        return Sliced(expr.inner, _replaced(expr.selection, axis, extent))
    return Sliced(expr, _replaced(tuple(map(range, expr.shape)), axis, extent))


def split(expr: Expr, axis: int, count: int) -> list[Expr]:
    size, rest = divmod(expr.shape[axis_in(expr.shape, axis)], count)
    if rest:
        raise FormulaError(f"axis {axis} of the shape {list(expr.shape)} has no {count} equal parts")
    return [part(expr, axis, range(index * size, (index + 1) * size)) for index in range(count)]


def concat(parts: Sequence[Expr], axis: int) -> Expr:
    axis = axis_in(parts[0].shape, axis)
    others = {(len(each.shape), each.shape[:axis], each.shape[axis + 1 :]) for each in parts}
    if len(others) > 1:
        raise FormulaError(f"the shapes {_shapes_text(parts)} differ along other axes than {axis}")
    if len(parts) == 1:
        return parts[0]
    return Joined(parts, axis)


def _shapes_text(parts: Sequence[Expr]) -> str:
    return " and ".join(dict.fromkeys(str(list(each.shape)) for each in parts))


def stack(parts: Sequence[Expr], axis: int) -> Expr:
    if len({each.shape for each in parts}) > 1:
        raise FormulaError(f"the shapes {_shapes_text(parts)} differ")
    shape = parts[0].shape
    axis = axis_in((*shape, 1), axis)
    return concat([Reshaped(each, (*shape[:axis], 1, *shape[axis:])) for each in parts], axis)


def take(expr: Expr, indices: Sequence[int], axis: int) -> Expr:
    axis = axis_in(expr.shape, axis)
    size = expr.shape[axis]
    if not all(-size <= index < size for index in indices):
        raise FormulaError(f"an index lies outside axis {axis} of the shape {list(expr.shape)}")
    chosen = [index % size for index in indices]
    if chosen and chosen == list(range(chosen[0], chosen[0] + len(chosen))):
        return part(expr, axis, range(chosen[0], chosen[0] + len(chosen)))
    return Taken(expr, chosen, axis)


def repeated_to(expr: Expr, shape: Shape) -> Expr:
    """All of it, again and again, as for each example of a batch."""
    times = math.prod(shape) // expr.elements
    if times > 1:
        expr = take(reshape(expr, (1, *expr.shape)), [0] * times, 0)
    return reshape(expr, shape)


def pad(expr: Expr, shape: Shape) -> Expr:
    """With zeros at the end of each axis."""
    for axis, size in enumerate(shape):
        if missing := size - expr.shape[axis]:
            expr = concat([expr, Number(0, (*expr.shape[:axis], missing, *expr.shape[axis + 1 :]))], axis)
    return expr
