"""The constants of one model, with what their graph and their names say about them."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.arrays.quantization import can_be_quantized
from mltool.arrays.tensor import Tensor
from mltool.compare.operands import Operand, operand_of
from mltool.errors import ModelError
from mltool.model.graph import Constant, Node, Value
from mltool.model.model import Model
from mltool.model.semantics import Addition, BatchNorm, Behaviour, Linear, Part, Passthrough, Scaling, Sizing
from mltool.model.walks import origin_of, reaches_of

Words: TypeAlias = tuple[str, ...]

_PARTS: dict[str, Part] = {
    **dict.fromkeys(
        ("weight", "weights", "kernel", "depthwise_kernel", "depthwise_weights", "gamma", "scale"), "factor"
    ),
    **dict.fromkeys(("bias", "biases", "beta", "offset"), "addend"),
    **dict.fromkeys(("running_mean", "moving_mean", "_mean", "mean"), "mean"),
    **dict.fromkeys(("running_var", "moving_variance", "_variance", "variance", "var"), "variance"),
}
_MOST_WORDS = 24


def words_of(label: str) -> Words:
    """`/layers/layers.0/q_proj/MatMul` is `layers 0 q_proj MatMul`."""
    words = filter(None, re.split(r"[/.]", label.removesuffix(":0")))
    return tuple(word for word, _ in itertools.groupby(words))[-_MOST_WORDS:]


class Use(NamedTuple):
    """A node that computes with a constant, which may reach it through casts, transposes and the like."""

    node: Node
    position: int
    behaviour: Behaviour | None
    axes: Shape | None  # The stored axis behind each that the node sees, unless a reshape hides that.


class Entry:
    def __init__(self, inventory: Inventory, tensor: Constant) -> None:
        self.inventory, self.tensor, self.node, self.name = inventory, tensor, tensor.node, tensor.name
        self.borrowed_labels: list[str] = []
        self._operand: Operand | None = None

    @property
    def operand(self) -> Operand:
        if self._operand is None:
            self._operand = operand_of(self.tensor)
        return self._operand

    @property
    def shape(self) -> Shape:
        return self.coded.shape

    @property
    def coded(self) -> Tensor:
        """The tensor in the shape of its real values. Comparing it reports a quantization that cannot be read."""
        try:
            return self.operand.tensor
        except ModelError:
            return self.tensor

    @property
    def is_variable(self) -> bool:
        return self.node.graph.holds_variables

    @property
    def own_names(self) -> tuple[str, ...]:
        return (*self.tensor.aliases, self.name)

    @cached_property
    def last_word(self) -> str:
        return "".join(words_of(self.own_names[0])[-1:])

    @cached_property
    def _reach(self) -> tuple[list[Use], list[Node]]:
        """The uses, and the nodes passed on the way to them."""
        semantics, uses = self.inventory.semantics, []
        passed: dict[Node, None] = {}
        for node, position, via in reaches_of(self.node, semantics.hands_on):
            behaviour = semantics.behaviour(node)
            axes: Shape | None = tuple(range(len(self.shape)))
            passed.update(dict.fromkeys(via))
            if not isinstance(behaviour, Sizing):
                uses.append(
                    Use(node, position, behaviour, functools.reduce(_passed, map(semantics.behaviour, via), axes))
                )
        return uses, list(passed)

    @property
    def uses(self) -> Sequence[Use]:
        return self._reach[0]

    @property
    def labels(self) -> list[str]:
        """Names that may tell which layer the constant belongs to."""
        nodes = (self.node, *self._reach[1], *(use.node for use in self.uses))
        found = (label for node in nodes for label in self.inventory.semantics.labels(node))
        return list(dict.fromkeys([*self.tensor.aliases, *self.name.split(";"), *found, *self.borrowed_labels]))

    @cached_property
    def kernel_in(self) -> list[Use]:
        return [use for use in self.uses if isinstance(use.behaviour, Linear) and use.position in use.behaviour.kernels]

    @cached_property
    def bias_of(self) -> list[Node]:
        """The products that the constant is the bias of."""
        products = []
        for node, position, behaviour, _ in self.uses:
            if isinstance(behaviour, Linear) and position in behaviour.biases:
                products.append(node)
            elif isinstance(behaviour, Addition) and position < 2:
                products += filter(None, [self.inventory.product_behind(node.input(1 - position))])
        return products

    @cached_property
    def part(self) -> Part | None:
        parts = self.inventory.parts_in_norms.get(self) or {part for use in self.uses if (part := _part_in(use))}
        return next(iter(parts)) if len(parts) == 1 else None if parts else _PARTS.get(self.last_word)

    @property
    def has_layer_role(self) -> bool:
        return self.is_variable or bool(self.kernel_in or self.bias_of)

    @cached_property
    def holds_reals(self) -> bool:
        """Floats or quantized numbers, but no scale or zero point. What cannot be read might be either."""
        dtype = self.tensor.dtype
        if not (dtype.is_inexact or dtype not in dtypes.BY_NAME or self._is_quantized()):
            return False
        only_sets_up = bool(self.uses) and all(isinstance(use.behaviour, Passthrough) for use in self.uses)
        return not only_sets_up and self.node not in self.inventory.quantization_parameters

    def _is_quantized(self) -> bool:
        try:
            return self.operand.quantization is not None
        except ModelError:
            return True

    @cached_property
    def is_weight(self) -> bool:
        elements = self.tensor.elements
        if self.tensor.storage.fault and self.holds_reals:
            return True
        return elements > 0 and self.holds_reals and (elements > 1 or self.has_layer_role)


def named_part(label: str) -> Part | None:
    return _PARTS.get("".join(words_of(label)[-1:]))


def _passed(axes: Shape | None, step: Behaviour | None) -> Shape | None:
    if (
        axes is None
        or not isinstance(step, Passthrough)
        or step.reshapes
        or (step.permutation and len(step.permutation) != len(axes))
    ):
        return None
    return tuple(axes[axis] for axis in step.permutation) if step.permutation else axes


def _part_in(use: Use) -> Part | None:
    match use.behaviour:
        case Linear(kernels=kernels, biases=biases):
            return "factor" if use.position in kernels else "addend" if use.position in biases else None
        case Scaling():
            return "factor"
        case Addition():
            return "addend"
    return None


class Inventory:
    def __init__(self, model: Model) -> None:
        self.model, self.semantics = model, model.semantics
        self.entries = [Entry(self, tensor) for tensor in model.constants]

    @cached_property
    def entry_of(self) -> dict[Tensor, Entry]:
        return {entry.tensor: entry for entry in self.entries}

    def origin_of(self, value: Value) -> Node:
        """The node that gives this value, before any casts, transposes and the like."""
        return origin_of(value, self.semantics.hands_on).node

    def product_behind(self, value: Value | None, *, past_bias: bool = False, steps: int = 3) -> Node | None:
        """The product whose result this is, perhaps cast or scaled and, if `past_bias`, with a constant added."""
        if value is None or not steps:
            return None
        node = self.origin_of(value)
        behaviour = self.semantics.behaviour(node)
        if isinstance(behaviour, Linear):
            return node
        if isinstance(behaviour, Addition if past_bias else Scaling):
            found = (self.product_behind(given, steps=steps - 1) for given in node.inputs[:2])
            return next(filter(None, found), None)
        return None

    @cached_property
    def quantization_parameters(self) -> set[Node]:
        return {
            stored.node
            for entry in self.entries
            if can_be_quantized(entry.tensor.dtype)
            for part in self._parameters_of(entry)
            if isinstance(stored := part.base or part, Constant) and stored is not entry.tensor
        }

    def _parameters_of(self, entry: Entry) -> Iterator[Tensor]:
        try:
            quantization = entry.operand.quantization
        except ModelError:
            return  # Comparing the tensor reports this.
        if quantization:
            yield from quantization.parameters

    @cached_property
    def kernels(self) -> dict[Node, Entry]:
        """By product."""
        return {use.node: entry for entry in self.entries for use in entry.kernel_in if entry.is_weight}

    @cached_property
    def biases(self) -> dict[Node, Entry]:
        """By product."""
        return {product: entry for entry in self.entries for product in entry.bias_of if entry.is_weight}

    @cached_property
    def norms(self) -> list[tuple[Node, BatchNorm]]:
        return [
            (node, norm) for node in self.model.nodes if isinstance(norm := self.semantics.behaviour(node), BatchNorm)
        ]

    @cached_property
    def parts_in_norms(self) -> dict[Entry | None, set[Part]]:
        parts: dict[Entry | None, set[Part]] = {}
        for _, norm in self.norms:
            for part, value in norm.vectors.items():
                parts.setdefault(self.entry_behind(value), set()).add(part)
        return parts

    def entry_behind(self, value: Value) -> Entry | None:
        constant = self.origin_of(value).constant
        return self.entry_of.get(constant) if constant else None

    def bias_for(self, kernel: Entry) -> Entry | None:
        return next(filter(None, (self.biases.get(use.node) for use in kernel.kernel_in)), None)
