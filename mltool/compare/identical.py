"""A shortcut for the constants that two versions of one model share. Its answer must be exactly the planner's.

The planner spends a hundred times as long on a pair as it takes to compare a small tensor, and an exported graph or a
mixture of experts has tens of thousands. Where the nodes, names and shapes are the same and nothing is quantized, it
could only pair the constants by name, and move none. So their bytes are compared first. Only a pair that differs, or
holds NaN, is left to be judged. If there is none, no plan is made at all.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from mltool.arrays.dtypes import DType
from mltool.arrays.quantization import can_be_quantized
from mltool.arrays.tensor import Tensor
from mltool.arrays.widening import holds_nan
from mltool.compare.coverage import counts_as_parameters
from mltool.compare.elements.equality import are_identical, begin_alike
from mltool.compare.results import Pair
from mltool.errors import ModelError
from mltool.formulas.expr import Stored
from mltool.model.graph import Graph
from mltool.model.model import Model
from mltool.support import progress
from mltool.support.lazy import np

FEWEST_CONSTANTS = 1000  # With fewer, the planner is fast enough.
_SAMPLE = 31  # About this many pairs are glanced at.
_SMALL_BYTES = 1 << 18  # A tensor up to this size is read whole. About as many bytes are searched for NaN at once.


@dataclass
class Copied:
    """The constants that ACTUAL has copied from EXPECTED."""

    pairs: dict[str, Pair] = field(default_factory=dict)  # By name, in the order of EXPECTED.
    is_whole: bool = False  # There are no others.
    parameters: int = 0  # Of the whole model.


def compare_as_copies(expected: Model, actual: Model) -> Copied:
    if not _have_one_design(expected, actual):
        return Copied()
    before, after = expected.graphs[0], actual.graphs[0]
    try:
        if _looks_trained(before, after):
            return Copied()
        return _compare_all(before, after)
    except (_OtherDesign, ModelError):  # The planner reports what cannot be read.
        return Copied()


class _OtherDesign(Exception):
    """More than values differs, and that may have a say in the verdict on any pair."""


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


def _looks_trained(before: Graph, after: Graph) -> bool:
    """Every pair of a sample differs, so the planner must read nearly all anyway. A wrong answer only costs time."""
    step = max(1, before.columns.kinds.count("constant") // _SAMPLE)
    return not any(itertools.starmap(begin_alike, _namesakes(before, after, step)))


def _compare_all(before: Graph, after: Graph) -> Copied:
    copied = Copied()
    small = _SmallTensors()
    large = []
    for left, right in _namesakes(before, after):
        copied.pairs[left.name] = _equal_pair(left)
        if counts_as_parameters(left.dtype, left.elements, before.holds_variables):
            copied.parameters += left.elements
        if left.storage.stored_bytes > _SMALL_BYTES:
            large.append((left, right))
        else:
            small.compare(left, right)
    unsettled = [*small.unsettled(), *_unsettled_among(large)]
    for name in unsettled:
        del copied.pairs[name]
    copied.is_whole = not unsettled
    return copied


def _namesakes(before: Graph, after: Graph, step: int = 1) -> Iterator[tuple[Tensor, Tensor]]:
    """Where both files are known to hold the same bytes, one tensor stands for both sides."""
    waiting = {name: row for row, name in after.constant_names()}
    if not len(waiting) == after.columns.kinds.count("constant") == before.columns.kinds.count("constant"):
        raise _OtherDesign
    for row, name in itertools.islice(before.constant_names(), 0, None, step):
        other_row = waiting.pop(name, None)
        if other_row is None:
            raise _OtherDesign
        left = right = before.tensor_at(row)
        if not before.has_the_constant_of(row, after, other_row):
            right = after.tensor_at(other_row)
        if left.name != name or left.dtype is not right.dtype or left.shape != right.shape:
            raise _OtherDesign
        if can_be_quantized(left.dtype) and (_is_quantized(before, row) or _is_quantized(after, other_row)):
            raise _OtherDesign
        yield left, right


def _is_quantized(graph: Graph, row: int) -> bool:
    constant = graph.node(row).constant
    return bool(constant and constant.require_quantization())


def _equal_pair(tensor: Tensor) -> Pair:
    name = tensor.name
    if not tensor.dtype.bits:
        return Pair(name, name, "equal", True, tensor.elements, paired_by="name", mismatches=0)
    # No mismatch, max_abs and rel_l2 of 0, and a cosine of 1. Keywords would be slower, once for each constant.
    return Pair(name, name, "equal", True, tensor.elements, None, (), "name", 0, None, 0.0, 0.0, 1.0)


def _are_identical(left: Tensor, right: Tensor) -> bool:
    return are_identical(Stored(left), Stored(right), nan_equal=False)


def _unsettled_among(pairs: list[tuple[Tensor, Tensor]]) -> Iterator[str]:
    progress.listener().expect(sum(left.storage.stored_bytes for left, _ in pairs))
    for left, right in pairs:
        if not _are_identical(left, right):
            progress.listener().expect(-left.storage.stored_bytes)  # The planner announces it anew.
            yield left.name


class _SmallTensors:
    """Those with equal bytes are searched for NaN together, since one call of numpy costs more than comparing them."""

    def __init__(self) -> None:
        self._unsettled: list[str] = []
        self._held: dict[DType, dict[str, bytes]] = defaultdict(dict)
        self._held_bytes = 0

    def compare(self, left: Tensor, right: Tensor) -> None:
        data = other_data = left.storage.plain_bytes()
        if right is not left:
            other_data = right.storage.plain_bytes()
        if data is None or other_data is None or not left.dtype.is_real:
            with progress.unreported():
                if not _are_identical(left, right):
                    self._unsettled.append(left.name)
        elif data != other_data:
            self._unsettled.append(left.name)
        elif left.dtype.kind == "float":
            self._held[left.dtype][left.name] = data
            self._held_bytes += len(data)
            if self._held_bytes > _SMALL_BYTES:
                self._search()

    def unsettled(self) -> list[str]:
        """The names of those that differ, or may hold NaN."""
        self._search()
        return self._unsettled

    def _search(self) -> None:
        for dtype, held in self._held.items():
            if holds_nan(np.frombuffer(b"".join(held.values()), dtype.held_as), dtype):
                self._unsettled += held
        self._held.clear()
        self._held_bytes = 0
