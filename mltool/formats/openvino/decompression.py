"""A compressed weight stores no scale. The ops after it say what its codes are worth:

    Const -> Convert -> [Subtract a zero point | Gather from a codebook] -> Multiply by a scale -> [Reshape]

The Reshape merges groups into rows. NNCF writes this chain for all its modes, and so does a folded FakeQuantize.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from mltool.arrays.boxes import Shape
from mltool.arrays.dequantization import dequantized
from mltool.arrays.quantization import Palette, Quantization, can_be_quantized, quantization
from mltool.arrays.tensor import Tensor, tensor_of
from mltool.errors import ModelError
from mltool.formats.openvino.element_types import NF4
from mltool.formats.operands import small_integers
from mltool.model.graph import Constant, Graph, Node, Use, Value
from mltool.model.passthrough import origin_of

_NF4_PALETTE = Palette(
    (
        *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635),
        *(-0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725),
        *(0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
    )
)
_MOST_CONVERTS = 4
_WIDEST_CODES = 32  # Bits.
_WIDEST_CODEBOOK_INDEX = 8  # Bits.


@dataclass
class _Chain:
    """The steps from a constant of codes towards its real values. Each is all that computes with the one before."""

    codes: Constant
    end: Node  # The last node so far.
    steps: dict[Node, int] = field(default_factory=dict)  # The position at which each reads the weight. No Convert.
    scale: Constant | None = None
    scale_is_compressed: bool = False  # As in NVFP4, where one more scale serves the whole tensor.
    zero_point: Constant | None = None
    codebook: Constant | None = None
    group_axis: int | None = None  # The Reshape merges this axis with the next.

    def add(self, use: Use) -> None:
        self.steps[use.node] = use.position
        self.end = use.node

    def next_use(self, op: str) -> Use | None:
        """The next step, if an op of this type is all that computes with the weight, after any Converts."""
        node = self.end
        for _ in range(_MOST_CONVERTS):
            uses = [use for use in node.uses_by_slot.get(0, ()) if use.node.op != "ShapeOf"]
            if len(uses) != 1:
                return None
            node = uses[0].node
            if node.op == op:
                return uses[0]
            if node.op != "Convert":
                return None
        return None


class Decompressions:
    """The chains of one graph. Finding them needs no weights, but for the sizes that a Reshape reads."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def _chains(self) -> dict[Node, _Chain]:
        """By the node of their codes."""
        constants = (self._graph.node(row).constant for row, _ in self._graph.constant_names())
        candidates = [each for each in constants if each and _may_be_codes(each)]
        chains = {}
        for codes in candidates:
            if chain := _chain_after(codes, {}):
                chains[codes.node] = chain
        # A scale may itself be the result of a chain. So the codes that are left get another try, with those as scales.
        compressed_scales = {chain.end: chain.codes for chain in chains.values() if chain.group_axis is None}
        for codes in candidates:
            if codes.node in chains:
                continue
            if chain := _chain_after(codes, compressed_scales):
                chains[codes.node] = chain
        return chains

    @cached_property
    def steps(self) -> dict[Node, int]:
        """The nodes whose work a quantization includes, each with the position at which it reads the weight."""
        return {node: position for chain in self._chains.values() for node, position in chain.steps.items()}

    def quantization_of(self, constant: Constant) -> Quantization | None:
        if not _may_be_codes(constant):
            return None
        chain = self._chains.get(constant.node)
        palette = None
        if constant.node.attributes.get("element_type") == NF4:
            palette = _NF4_PALETTE
        if chain is None or chain.scale is None:
            if palette is None:
                return None
            return replace(quantization(constant, tensor_of("scale", 1.0), None), palette=palette)
        scale: Tensor = chain.scale
        if chain.scale_is_compressed:
            scale = dequantized(scale, self.quantization_of(chain.scale))
        if chain.codebook:
            palette = _palette_of(chain.codebook, constant)
        return replace(_fitted(chain, scale), palette=palette)


def _may_be_codes(constant: Constant) -> bool:
    return can_be_quantized(constant.dtype) and constant.dtype.bits <= _WIDEST_CODES and constant.elements > 0


def _converts(node: Node) -> int | None:
    """For the walk backwards: only a Convert hands its input on."""
    if node.op == "Convert":
        return 0
    return None


def constant_behind(value: Value | None) -> Constant | None:
    """A constant as it is, or converted to another type."""
    if value is None:
        return None
    return origin_of(value, _converts).node.constant


def _chain_after(codes: Constant, compressed_scales: dict[Node, Constant]) -> _Chain | None:
    chain = _Chain(codes, codes.node)
    if use := chain.next_use("Gather"):
        chain.codebook = _codebook(use, codes)
        if chain.codebook is None:
            return None
        chain.add(use)
    elif use := chain.next_use("Subtract"):
        chain.zero_point = constant_behind(use.node.input(1))
        if use.position != 0 or chain.zero_point is None or not _broadcasts(use.node):
            return None
        chain.add(use)
    use = chain.next_use("Multiply")
    if use is None or use.position > 1 or not _broadcasts(use.node):
        return None
    if use.position == 1 and codes.dtype.kind == "float":
        return None  # It is the scale, in a type of 8 bits.
    scale = use.node.input(1 - use.position)
    if scale is None:
        return None
    source = origin_of(scale, _converts).node
    chain.scale = source.constant or compressed_scales.get(source)
    chain.scale_is_compressed = source in compressed_scales
    if not _parameters_fit(chain):
        return None
    chain.add(use)
    if use := chain.next_use("Reshape"):
        chain.group_axis = _merged_axis(chain, use)
        if chain.group_axis is not None:
            chain.add(use)
    return chain


def _broadcasts(node: Node) -> bool:
    return node.attributes.get("auto_broadcast", "numpy") in ("numpy", "none")


def _codebook(gather: Use, codes: Constant) -> Constant | None:
    table = constant_behind(gather.node.input(0))
    is_an_index = codes.dtype.startswith("uint") and codes.dtype.bits <= _WIDEST_CODEBOOK_INDEX
    if gather.position != 1 or table is None or not is_an_index:
        return None
    if table.dtype.kind != "float" or len(table.shape) != 1 or not table.elements:
        return None
    return table


def _with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _parameters_fit(chain: _Chain) -> bool:
    """Whether the scale broadcasts to the codes, with one zero point for each scale or one for all."""
    shape = chain.codes.shape
    scale = chain.scale
    if scale is None or len(scale.shape) > len(shape):
        return False
    if scale.dtype.kind != "float" and not chain.scale_is_compressed:
        return False  # This is arithmetic on integers.
    grid = _with_rank(scale.shape, len(shape))
    if any(count not in (1, size) for count, size in zip(grid, shape, strict=True)):
        return False
    if chain.zero_point is None:
        return True
    return _with_rank(chain.zero_point.shape, len(shape)) in (grid, (1,) * len(shape))


def _merged(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])


def _merged_axis(chain: _Chain, reshape: Use) -> int | None:
    """The axis that counts the groups, if the Reshape does no more than join each group to the next."""
    assert chain.scale
    shape = chain.codes.shape
    grid = _with_rank(chain.scale.shape, len(shape))
    sizes = small_integers(reshape.node.input(1))
    if sizes is None or reshape.position != 0:
        return None
    for axis in range(len(shape) - 1):
        has_a_scale_for_each_group = grid == (*shape[: axis + 1], 1, *shape[axis + 2 :])
        if has_a_scale_for_each_group and sizes == _merged(shape, axis):
            return axis
    return None


def _fitted(chain: _Chain, scale: Tensor) -> Quantization:
    """With the codes in the shape that the chain ends in."""
    codes = chain.codes
    axis = chain.group_axis
    grid = _with_rank(scale.shape, len(codes.shape))
    if axis is None:
        return quantization(codes, scale.derived(scale.dtype, grid, scale.storage), chain.zero_point)
    rows = codes.derived(codes.dtype, _merged(codes.shape, axis), codes.storage)
    scale = scale.derived(scale.dtype, _merged(grid, axis), scale.storage)
    return quantization(rows, scale, chain.zero_point, axis, codes.shape[axis + 1])


def _palette_of(codebook: Constant, codes: Constant) -> Palette:
    count = 1 << int(codes.dtype.bits)
    entries = [float(entry) for entry in codebook.read(0, min(count, codebook.elements))]
    if not all(map(math.isfinite, entries)):
        raise ModelError(f"its codebook {codebook.name} has an entry that is not finite")
    # A Gather gives zero for an index past the end.
    return Palette((*entries, *[0.0] * (count - len(entries))))
