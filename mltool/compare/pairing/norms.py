"""The batch norms of a model, and the arithmetic of folding one into a kernel and a bias."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from mltool.arrays.boxes import Shape
from mltool.arrays.tensor import tensor_of
from mltool.compare.inventory import Entry, Inventory, Words, named_part, words_of
from mltool.compare.operands import Operand
from mltool.lazy import Array, np
from mltool.model.semantics import Part
from mltool.tensors.dequantization import Spread

_USUAL_EPSILONS = (1e-5, 1e-3, 1e-4, 1e-6, 2e-5, 1.001e-5)

_MOST_CHANNELS = 1 << 20


@dataclass(frozen=True, eq=False)
class Norm:
    """A norm may have been built without a scale, or without an offset."""

    name: str
    scope: Words
    vectors: dict[Part, Entry]
    epsilons: tuple[float, ...]  # Those that it may have.
    kernel: Entry | None = None  # The one that feeds it, if there is a graph to say so.
    is_in_graph: bool = False

    @property
    def channels(self) -> int:
        return self.vectors["mean"].coded.elements

    def _vector(self, part: Part, otherwise: float = 0) -> Array:
        return _numbers(self.vectors[part]) if part in self.vectors else np.full(self.channels, float(otherwise))

    def factors(self, epsilon: float) -> Array:
        with np.errstate(all="ignore"):
            factors: Array = self._vector("factor", 1) / np.sqrt(self._vector("variance") + epsilon)
        return factors

    def folded_bias(self, factors: Array, bias: Entry | None) -> Operand:
        old = _numbers(bias) if bias else np.zeros(self.channels)
        mean, offset = self._vector("mean"), self._vector("addend")
        with np.errstate(all="ignore"):
            values = (old - mean) * factors + offset
            sizes = (np.abs(old) + np.abs(mean)) * np.abs(factors) + np.abs(offset)
        like = bias or self.vectors["mean"]
        tensor = tensor_of(like.name, values.reshape(like.shape))
        return Operand(tensor, like.operand.reals.dtype, term_sizes=tensor_of(like.name, sizes))


def _numbers(entry: Entry) -> Array:
    return entry.operand.reals.numpy().reshape(-1).astype(np.float64)


def folded_kernel(kernel: Entry, factors: Array, blocks: Shape) -> Operand:
    return dataclasses.replace(kernel.operand, factor=Spread(tensor_of(kernel.name, factors), kernel.shape, blocks))


def channel_blocks(shape: Shape, channels: int, letters: str | None = None) -> list[Shape]:
    """The ways in which a kernel's output channels may lie: along each axis, how many positions share a channel.

    `letters` says what each axis is, where a consumer tells. Without it, a norm that was multiplied in along a
    square kernel's input channels cannot be told from a right one.
    """
    last = len(shape) - 1
    options = [(0,), (last,), (last - 1, last), (1,), (last - 1,)] if last > 0 else []  # Two for a depthwise kernel.
    ways = [
        tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        for axes in options
        if math.prod(shape[axis] for axis in axes) == channels
        and (letters is None or all(letters[axis] == "O" or shape[axis] == 1 for axis in axes))
    ]
    if letters and letters.startswith("IOS") and channels % shape[1] == 0 and shape[0] * shape[1] % channels == 0:
        ways.append((shape[0] * shape[1] // channels, 1, *shape[2:]))  # A transposed convolution, in groups.
    return list(dict.fromkeys(ways))


def find_norms(inventory: Inventory) -> list[Norm]:
    norms = list(filter(_is_whole, _from_nodes(inventory)))
    seen = {norm.vectors["mean"] for norm in norms}
    for norm in filter(_is_whole, _from_names(inventory)):
        if norm.vectors["mean"] not in seen:
            seen.add(norm.vectors["mean"])
            norms.append(norm)
    return norms


def _is_whole(norm: Norm) -> bool:
    if not {"mean", "variance"} <= norm.vectors.keys() or not 0 < norm.channels <= _MOST_CHANNELS:
        return False
    return all(
        entry.coded.elements == norm.channels and entry.tensor.dtype.is_real and entry.holds_reals
        for entry in norm.vectors.values()
    )


def _from_nodes(inventory: Inventory) -> Iterator[Norm]:
    for node, norm in inventory.norms:
        vectors = {part: entry for part, value in norm.vectors.items() if (entry := inventory.entry_behind(value))}
        if len(vectors) == len(norm.vectors):
            product = inventory.product_behind(norm.data, past_bias=True)
            kernel = inventory.kernels.get(product) if product else None
            yield Norm(node.name, words_of(node.name)[:-1], vectors, (norm.epsilon,), kernel, is_in_graph=True)


def _stated_epsilons(inventory: Inventory) -> tuple[float, ...]:
    """A SavedModel's norms read variables that cannot be traced to its checkpoint, but they do state an epsilon."""
    norms = (norm for _, norm in inventory.norms if "variance" in norm.vectors)
    stated = {norm.epsilon for norm in norms if not inventory.origin_of(norm.vectors["variance"]).inputs}
    return tuple(sorted(stated))


def _from_names(inventory: Inventory) -> Iterator[Norm]:
    scopes: dict[Words, dict[Part, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    spellings, epsilons = {}, _stated_epsilons(inventory) or _USUAL_EPSILONS
    for entry in inventory.entries:
        for name in entry.own_names if len(entry.shape) == 1 else ():
            if part := named_part(name):
                scopes[words_of(name)[:-1]][part].append(entry)
                spellings[words_of(name)[:-1]] = name[: max(name.rfind("."), name.rfind("/"), 0)]
    for scope, parts in scopes.items():
        if all(len(set(entries)) == 1 for entries in parts.values()):
            yield Norm(spellings[scope], scope, {part: entries[0] for part, entries in parts.items()}, epsilons)
