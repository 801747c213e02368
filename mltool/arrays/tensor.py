"""A tensor is a dtype, a shape and a place in a file. Listing one never decodes it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from copy import copy as shallow_copy
from functools import lru_cache
from typing import TypeVar

from mltool import limits
from mltool.arrays import dtypes, streaming
from mltool.arrays.bands import chunks_by_bands
from mltool.arrays.boxes import Box, Shape, read_box
from mltool.arrays.dtypes import DType
from mltool.arrays.printing import DEFAULT_MAX_VALUES, debug_string, python_values
from mltool.arrays.storage import InMemory, Storage, Unreadable, string_array
from mltool.arrays.widening import widened
from mltool.errors import MltoolError, ModelError, OptionError
from mltool.files.sources import Extent
from mltool.support import progress
from mltool.support.lazy import Array, np
from mltool.support.wording import shape_text

Result = TypeVar("Result")

_STRING_KINDS = "USOT"  # numpy's letters for text, bytes, objects and text of any length.


class Tensor:
    """Named values of one dtype and shape. One with a fault can be listed, and fails only when it is read."""

    __slots__ = ("aliases", "base", "dtype", "elements", "name", "path", "shape", "storage")

    def __init__(self, name: str, dtype: DType, shape: Shape, storage: Storage, path: str | None = None) -> None:
        self.name = name
        self.dtype = dtype
        self.shape = shape
        self.storage = storage
        self.elements: int = element_count(shape)
        self.aliases: tuple[str, ...] = ()
        self.path = path  # Of its model, for errors.
        self.base: Tensor | None = None  # The stored tensor that this one was derived from.

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r} {self.dtype} {shape_text(self.shape)}>"

    @property
    def own_names(self) -> tuple[str, ...]:
        """The one that users know comes first. That is an alias, since the stored name is then a generated one."""
        return (*self.aliases, self.name)

    def numpy(self) -> Array:
        """All the values, as an array of the tensor's shape. Strings are `bytes` objects."""
        self.require_expandable()
        _begin_pass(self.extents())
        return self.read(0, self.elements).reshape(self.shape).copy()

    def debug_string(self, max_values: int | None = DEFAULT_MAX_VALUES) -> str:
        """The first `max_values` values (all, for None) in nested brackets, with `...` if some are left out."""
        first = self.first_values(max_values)
        if first is None:
            return debug_string(None, self.dtype, self.shape)
        return debug_string(python_values(first, self.dtype), self.dtype, self.shape)

    def first_values(self, max_values: int | None) -> Array | None:
        """At most `max_values` elements, widened, or None for a dtype that has nothing to show."""
        count = self.elements
        if max_values is not None:
            if max_values < 0:
                raise OptionError(f"max_values must be 0 or more, not {max_values}")
            count = min(max_values, count)
        if count > limits.PRINTED_VALUES:
            raise self.error(f"{count:,} values are past the limit of {limits.PRINTED_VALUES:,}; slice or save them")
        _begin_pass(self.extents(count))
        values = np.empty(0)
        if max_values != 0:  # With 0 nothing is read, so that a tensor with a fault can still be listed.
            values = self.read_widened(0, count)
        if self.dtype.kind == "opaque":
            return None
        return values

    @property
    def dense_bytes(self) -> int:
        """The size of the values held side by side in their dtype."""
        if self.dtype.bits:
            return self.dtype.size_of(self.elements)
        if self.dtype is not dtypes.STRING or self.storage.fault:
            return self.storage.stored_bytes
        try:
            strings = self.in_stored_order()
            return sum(sum(map(len, strings.read(start, stop))) * repeat for start, stop, repeat in strings.spans())
        except ModelError:
            return self.storage.stored_bytes  # Whoever needs the values reports the fault.

    def read(self, start: int, stop: int) -> Array:
        try:
            values = self.storage.read(start, stop)
            if stop - start == self.elements:
                self.storage.verify()
        except ModelError as error:
            raise error.at(self.path, self.name) from None
        return values

    def fill_in_turn(self, start: int, target: Array, times: int) -> Generator[None]:
        """As `Storage.fill_in_turn`. Within a pass, which has tested the checksum."""
        try:
            yield from self.storage.fill_in_turn(start, target, times)
        except ModelError as error:
            raise error.at(self.path, self.name) from None

    def read_widened(self, start: int, stop: int) -> Array:
        return widened(self.as_bits().read(start, stop), self.dtype)

    def require_readable(self) -> None:
        self.as_bits().read(0, 0)

    def as_bits(self) -> Tensor:
        """A float that numpy lacks as its bits, for `widened` or for a digest. Any other tensor is itself."""
        if not self.dtype.is_held_as_bits:
            return self
        unsigned = dtypes.UINT16 if self.dtype.bits == 16 else dtypes.UINT8
        storage = self.storage.as_bits(unsigned)
        storage.stored_bytes = self.storage.stored_bytes
        return self.derived(unsigned, self.shape, storage)

    def read_box(self, shape: Shape, box: Box) -> Array:
        """A box of the elements, taken to have `shape`."""
        return self._located(lambda: read_box(self.storage, shape, box))

    def extents(self, count: int | None = None) -> list[Extent]:
        """The bytes of its first `count` values, or of all, where they have to be fetched from a server."""
        remote = [extent for extent in self.storage.extents() if extent.source.is_remote and extent.size]
        if count is None or not remote:
            return remote
        if count == 0:
            return []
        share = min(1, count / self.elements)
        return [extent._replace(size=math.ceil(extent.size * share)) for extent in remote]

    def begin_pass(self) -> None:
        """To be called before every element is read. It tests the checksum, and lets a remote file fetch ahead."""
        _begin_pass(self.extents())
        self._located(self.storage.verify)

    def repeats_from(self) -> int | None:
        return self._located(self.storage.repeats_from)

    def require_expandable(self, elements: int | None = None) -> None:
        count = self.elements if elements is None else elements
        if self.storage.fault:
            raise self.error(self.storage.fault)
        self._located(lambda: streaming.check_expansion(count, self.storage.stored_bytes))

    def spans(self) -> Iterator[streaming.ElementSpan]:
        repeats_from = self.repeats_from()
        if repeats_from is None:
            self.require_expandable()
        else:
            self.require_expandable(min(repeats_from, self.elements))
        return streaming.spans(self.elements, repeats_from, self.most_at_once)

    def most_at_once(self, start: int) -> int:
        return self._located(lambda: self.storage.most_at_once(start))

    @property
    def is_scattered(self) -> bool:
        """Whether it is stored with its axes in another order, and is too large for that not to matter."""
        if self.storage.transposition is None:
            return False
        return self.elements > min(streaming.CHUNK, self.most_at_once(0)) and self.repeats_from() is None

    def in_stored_order(self) -> Tensor:
        """The same values in the order that is cheapest to read, for work that does not ask where each lies."""
        transposition = self.storage.transposition
        if transposition is None or not self.is_scattered:
            return self
        self.require_expandable()
        self.begin_pass()
        stored = shallow_copy(transposition.stored)
        stored.stored_bytes = self.storage.stored_bytes  # Progress counts a compressed member as it is in the file.
        return self.derived(self.dtype, transposition.stored_shape, stored)

    def scan(self, work: Callable[[Array, streaming.ElementSpan], Result]) -> Iterator[Result]:
        """Apply `work` to every widened chunk, on all cores. A repeated value comes once, with its count."""
        listener = progress.listener()
        bits = self.as_bits()

        def visit(values: Array, span: streaming.ElementSpan) -> Result:
            self.report_progress(span, listener)
            with np.errstate(all="ignore"):
                return work(widened(values, self.dtype), span)

        spans = self.spans()
        self.begin_pass()
        if self.is_scattered:
            return itertools.starmap(visit, bits.read_spans(spans))
        return streaming.in_parallel(lambda span: visit(bits.read(span.start, span.stop), span), spans)

    def chunks(self) -> Iterator[Array]:
        """Every element in order, a chunk at a time."""
        self.require_expandable()
        self.begin_pass()
        for values, span in self.read_spans(streaming.spans(self.elements, None, self.most_at_once)):
            yield values
            self.report_progress(span)

    def read_spans(self, spans: Iterable[streaming.ElementSpan]) -> Iterator[tuple[Array, streaming.ElementSpan]]:
        """The values of spans that cover the tensor, in order. A scattered tensor is cut at places of its own."""
        transposition = self.storage.transposition
        if transposition is None or not self.is_scattered:
            yield from ((self.read(span.start, span.stop), span) for span in spans)
            return
        start = 0
        try:
            for values in chunks_by_bands(self.storage, transposition.shape):
                yield values, streaming.ElementSpan(start, start + len(values))
                start += len(values)
        except ModelError as error:
            raise error.at(self.path, self.name) from None

    def report_progress(self, span: streaming.ElementSpan, listener: progress.Listener | None = None) -> None:
        """Worker threads are given the listener, since they do not share the caller's context."""
        share = (span.stop - span.start) * span.repeat / (self.elements or 1)
        (listener or progress.listener()).advance(round(self.storage.stored_bytes * share))

    def encoded_bytes(self) -> Tensor:
        """The bytes of a tensor whose storage has them."""
        encoded = self.storage.encoded or Unreadable("its bytes are not its values")
        return self.derived(dtypes.UINT8, (encoded.stored_bytes,), encoded)

    def derived(self, dtype: DType, shape: Shape, storage: Storage) -> Tensor:
        """Another view of these values, whose errors still name this tensor."""
        view = Tensor(self.name, dtype, shape, storage, self.path)
        view.base = self.base or self
        return view

    def error(self, cause: str) -> ModelError:
        return ModelError(cause).at(self.path, self.name)

    def _located(self, action: Callable[[], Result]) -> Result:
        try:
            return action()
        except ModelError as error:
            raise error.at(self.path, self.name) from None


def _begin_pass(extents: Iterable[Extent]) -> None:
    for extent in extents:
        file, offset, size = extent.source.in_file(extent.offset, extent.size)
        file.begin_pass(offset, size)


@lru_cache(maxsize=1024)  # A model has many tensors of few shapes.
def element_count(shape: Shape) -> int:
    """0 for a shape that is not valid."""
    if shape_fault(shape):
        return 0
    return math.prod(shape)


@lru_cache(maxsize=1024)
def _shared(shape: Shape) -> Shape:
    """One object for equal shapes."""
    return shape


def shape_fault(shape: Shape) -> str | None:
    if len(shape) > limits.RANK:
        return f"its shape has {len(shape)} dimensions, past the limit of {limits.RANK}"
    if shape and min(shape) < 0:
        return f"its shape {shape_text(shape)} has a negative dimension"
    if math.prod(filter(None, shape)) > limits.ELEMENTS:
        return f"its shape {shape_text(shape)} has more elements than any file can hold"
    return None


def stored_tensor(name: str, dtype: DType, sizes: Iterable[int], locate: Callable[[int], Storage]) -> Tensor:
    """A tensor as a file declares it. `locate` gets the element count; if anything is wrong, only reading fails."""
    shape = _shared(tuple(sizes))
    count = element_count(shape)
    fault = None
    if not count:  # It is empty, or not valid.
        fault = shape_fault(shape)
    if not fault and dtype.kind == "opaque" and dtype not in dtypes.BY_NAME:
        fault = f"its element type is {dtype}, which mltool cannot read"
    if fault:
        return Tensor(name, dtype, shape, Unreadable(fault))
    try:
        storage = locate(count)
    except ModelError as error:
        storage = Unreadable(error.cause)
    return Tensor(name, dtype, shape, storage)


def tensor_of(name: str, values: object, *, copy: bool = False) -> Tensor:
    """A tensor that holds an array, or anything that numpy makes one of. Without `copy` it may share their memory."""
    if isinstance(values, Tensor):
        return Tensor(name, values.dtype, values.shape, values.storage)
    try:
        array = np.asarray(values)
    except UnicodeDecodeError:  # Text and bytes in one list.
        array = np.array(values, dtype=object)
    except (TypeError, ValueError, RuntimeError) as error:
        raise MltoolError(f"{name}: cannot make an array of it: {error}") from None
    if array.dtype.kind in _STRING_KINDS:
        # numpy's own string types drop trailing NULs, so start from what was given.
        items = np.array(values, dtype=object).reshape(-1).tolist()
        if not all(isinstance(item, str | bytes) for item in items):
            raise MltoolError(f"{name}: its values are neither all numbers nor all strings")
        encoded = [item if isinstance(item, bytes) else item.encode("utf-8", "surrogatepass") for item in items]
        return Tensor(name, dtypes.STRING, array.shape, InMemory(string_array(encoded)))
    dtype = dtypes.BY_NAME.get(array.dtype.name)
    if dtype is None:
        raise MltoolError(f"{name}: arrays of {array.dtype} are not supported")
    held = np.array(array, dtype.numpy, order="C", copy=copy or None)  # With None, numpy copies only if it must.
    return Tensor(name, dtype, array.shape, InMemory(held))


def absent_tensor(name: str, fault: str) -> Tensor:
    """Stands for a tensor of which not even the dtype is known. Reading it reports the fault."""
    return Tensor(name, dtypes.unknown("none"), (), Unreadable(fault))


def detached(tensor: Tensor) -> Tensor:
    """Its names, dtype and shape, without the file behind them."""
    storage = Unreadable("its values were left behind when it was pickled; load the model to read them")
    storage.stored_bytes = tensor.dense_bytes
    result = Tensor(tensor.name, tensor.dtype, tensor.shape, storage, tensor.path)
    result.aliases = tensor.aliases
    return result


def familiar_name(tensor: Tensor) -> str:
    """The one that users know it by."""
    return tensor.own_names[0]
