"""A shortcut for a model that is a copy of the other. Its answer must be exactly the planner's.

The planner spends a hundred times as long on a pair as it takes to compare a small tensor, and an exported graph or a
mixture of experts has tens of thousands. Where the nodes, names and shapes are the same and nothing is quantized, it
could only pair the constants by name. So their bytes are compared first. At the first difference or NaN the shortcut
gives up, and the planner takes over.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import can_be_quantized
from mltool.arrays.tensor import Tensor
from mltool.arrays.widening import holds_nan
from mltool.compare.coverage import counts_as_parameters
from mltool.compare.elements.comparison import are_identical
from mltool.compare.results import Pair
from mltool.errors import ModelError
from mltool.formulas.expr import Stored
from mltool.model.graph import Graph
from mltool.model.model import Model
from mltool.support import progress
from mltool.support.lazy import np

FEWEST_CONSTANTS = 1000  # With fewer, the planner is fast enough.
_SMALL_BYTES = 1 << 18  # A tensor up to this size is read whole. About as many bytes are searched for NaN at once.


@dataclass
class Copied:
    """How far ACTUAL was found to be a copy. No constant in it holds NaN."""

    pairs: list[Pair] = field(default_factory=list)  # Empty unless all of ACTUAL is a copy.
    parameters: int = 0  # In those pairs.
    large_names: set[str] = field(default_factory=set)  # Of identical constants that should not be read again.


def compare_as_copies(expected: Model, actual: Model) -> Copied:
    copied = Copied()
    if not _have_one_design(expected, actual):
        return copied
    try:
        _compare_all(expected.graphs[0], actual.graphs[0], copied)
    except (_NoCopy, ModelError):  # The planner reports what cannot be read.
        return Copied(large_names=copied.large_names)
    return copied


class _NoCopy(Exception):
    """Something differs, or needs the planner's judgement."""


def _have_one_design(expected: Model, actual: Model) -> bool:
    for model in (expected, actual):
        if model.folder.is_remote:
            return False  # Requests take most of the time there, and only the planner's path fetches ahead.
        if len(model.graphs) != 1 or model.lost or not _has_only_plain_constants(model.graphs[0]):
            return False
    before, after = expected.graphs[0], actual.graphs[0]
    return before.columns.kinds.count("constant") >= FEWEST_CONSTANTS and before.has_the_nodes_of(after)


def _has_only_plain_constants(graph: Graph) -> bool:
    if graph.states_its_quantization:
        return False  # The config may call for codes where the file has floats, and only the planner says so.
    return not (graph.aliases or graph.literal_rows or graph.quantized_layers or graph.cache_scales)


def _compare_all(before: Graph, after: Graph, copied: Copied) -> None:
    waiting = {name: row for row, name in after.constant_names()}
    if not len(waiting) == after.columns.kinds.count("constant") == before.columns.kinds.count("constant"):
        raise _NoCopy
    small = _NanSearch()
    large = []
    for row, name in before.constant_names():
        other_row = waiting.pop(name, None)
        if other_row is None:
            raise _NoCopy
        left, right = before.tensor_at(row), after.tensor_at(other_row)
        if left.dtype is not right.dtype or left.shape != right.shape:
            raise _NoCopy
        if can_be_quantized(left.dtype) and (_is_quantized(before, row) or _is_quantized(after, other_row)):
            raise _NoCopy
        if left.storage.stored_bytes > _SMALL_BYTES:
            large.append((left, right))
        else:
            _compare_small(left, right, small)
        copied.pairs.append(_equal_pair(left))
        if counts_as_parameters(left.dtype, left.elements, before.holds_variables):
            copied.parameters += left.elements
    small.search()
    _compare_large(large, copied)


def _is_quantized(graph: Graph, row: int) -> bool:
    constant = graph.node(row).constant
    return bool(constant and constant.require_quantization())


def _equal_pair(tensor: Tensor) -> Pair:
    name = tensor.name
    if not tensor.dtype.bits:
        return Pair(name, name, "equal", True, tensor.elements, paired_by="name", mismatches=0)
    # No mismatch, max_abs and rel_l2 of 0, and a cosine of 1. Keywords would be slower, once for each constant.
    return Pair(name, name, "equal", True, tensor.elements, None, (), "name", 0, None, 0.0, 0.0, 1.0)


def _compare_small(left: Tensor, right: Tensor, search: _NanSearch) -> None:
    if left.dtype.is_real:
        data = left.storage.plain_bytes()
        if data is not None and data == right.storage.plain_bytes():
            search.add(data, left.dtype)
            return
    with progress.unreported():
        if not are_identical(Stored(left), Stored(right), nan_equal=False):
            raise _NoCopy


def _compare_large(pairs: list[tuple[Tensor, Tensor]], copied: Copied) -> None:
    unread = sum(left.storage.stored_bytes for left, _ in pairs)
    progress.listener().expect(unread)
    for left, right in pairs:
        if not are_identical(Stored(left), Stored(right), nan_equal=False):
            progress.listener().expect(-unread)  # The planner announces them anew.
            raise _NoCopy
        unread -= left.storage.stored_bytes
        copied.large_names.add(left.name)


class _NanSearch:
    """Collects the bytes of small tensors by dtype, since one call of numpy costs more than comparing them does."""

    def __init__(self) -> None:
        self._held: dict[DType, bytearray] = {}

    def add(self, data: bytes, dtype: DType) -> None:
        if dtype.kind != "float":
            return
        held = self._held.setdefault(dtype, bytearray())
        held += data
        if len(held) > _SMALL_BYTES:
            self.search()

    def search(self) -> None:
        while self._held:
            dtype, data = self._held.popitem()
            if holds_nan(np.frombuffer(data, dtype.held_as), dtype):
                raise _NoCopy
