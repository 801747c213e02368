"""The constants of one model, with what their graph and their names say about them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

from mltool.compare.operands import Operand, operand_of
from mltool.errors import ModelError
from mltool.model import dtypes
from mltool.model.behaviours import Addition, BatchNorm, Behaviour, Part, Passthrough, Product, Scaling, Sizing
from mltool.model.boxes import Shape
from mltool.model.graph import Node, Value
from mltool.model.model import Model
from mltool.model.quantization import can_be_quantized
from mltool.model.tensor import Tensor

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
_MOST_STEPS_BACK = 6
_MOST_STEPS_FORWARD = 16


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
    def __init__(self, inventory: Inventory, tensor: Tensor) -> None:
        assert tensor.node is not None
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
        return self.node.graph.is_variable(self.node)

    @property
    def own_names(self) -> tuple[str, ...]:
        return (*self.tensor.aliases, self.name)

    @cached_property
    def last_word(self) -> str:
        return "".join(words_of(self.own_names[0])[-1:])

    @cached_property
    def _reach(self) -> tuple[list[Use], list[Node]]:
        """The uses, and the nodes passed on the way to them."""
        uses: list[Use] = []
        queue: list[tuple[Node, Shape | None, int]] = [(self.node, tuple(range(len(self.shape))), 0)]
        seen = {self.node}
        for carrier, axes, steps in queue:
            for node, position in self.inventory.readers.get(carrier, ()):
                behaviour = node.behaviour
                if isinstance(behaviour, Sizing):
                    continue
                if (
                    not isinstance(behaviour, Passthrough)
                    or behaviour.source != position
                    or steps == _MOST_STEPS_FORWARD
                ):
                    uses.append(Use(node, position, behaviour, axes))
                elif node not in seen:
                    seen.add(node)
                    queue.append((node, _passed(axes, behaviour), steps + 1))
        return uses, [node for node, _, _ in queue[1:]]

    @property
    def uses(self) -> Sequence[Use]:
        return self._reach[0]

    @property
    def labels(self) -> list[str]:
        """Names that may tell which layer the constant belongs to."""
        nodes = (self.node, *self._reach[1], *(use.node for use in self.uses))
        found = (label for node in nodes for label in node.graph.labels_of(node))
        return list(dict.fromkeys([*self.tensor.aliases, *self.name.split(";"), *found, *self.borrowed_labels]))

    @cached_property
    def kernel_in(self) -> list[Use]:
        return [
            use for use in self.uses if isinstance(use.behaviour, Product) and use.position in use.behaviour.kernels
        ]

    @cached_property
    def bias_of(self) -> list[Node]:
        """The products that the constant is the bias of."""
        products = []
        for node, position, behaviour, _ in self.uses:
            if isinstance(behaviour, Product) and position in behaviour.biases:
                products.append(node)
            elif isinstance(behaviour, Addition) and position < 2:
                products += filter(None, [product_behind(node.input(1 - position))])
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


def _passed(axes: Shape | None, step: Passthrough) -> Shape | None:
    if axes is None or step.reshapes or (step.permutation and len(step.permutation) != len(axes)):
        return None
    return tuple(axes[axis] for axis in step.permutation) if step.permutation else axes


def _part_in(use: Use) -> Part | None:
    match use.behaviour:
        case Product(kernels=kernels, biases=biases):
            return "factor" if use.position in kernels else "addend" if use.position in biases else None
        case Scaling():
            return "factor"
        case Addition():
            return "addend"
    return None


def origin_of(value: Value) -> Node:
    """The node that gives this value, before any casts, transposes and the like."""
    for _ in range(_MOST_STEPS_FORWARD):
        step = value.node.behaviour
        if not isinstance(step, Passthrough) or not (source := value.node.input(step.source)):
            break
        value = source
    return value.node


def product_behind(value: Value | None, *, past_bias: bool = False, steps: int = _MOST_STEPS_BACK) -> Node | None:
    """The product whose result this is, perhaps cast or scaled and, if `past_bias`, with a constant added."""
    if value is None or not steps:
        return None
    node, behaviour = value.node, value.node.behaviour
    if isinstance(behaviour, Product):
        return node
    if isinstance(behaviour, Passthrough):
        return product_behind(node.input(behaviour.source), past_bias=past_bias, steps=steps - 1)
    if isinstance(behaviour, Addition if past_bias else Scaling):
        found = (product_behind(given, steps=steps - 1) for given in node.inputs[:2])
        return next(filter(None, found), None)
    return None


class Inventory:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.entries = [Entry(self, tensor) for tensor in model.constants]

    @cached_property
    def entry_of(self) -> dict[Tensor, Entry]:
        return {entry.tensor: entry for entry in self.entries}

    @cached_property
    def readers(self) -> dict[Node, list[tuple[Node, int]]]:
        """For each node, the nodes that take it as a data input, and at which position."""
        readers: dict[Node, list[tuple[Node, int]]] = {}
        for node in self.model.nodes:
            for position, value in enumerate(node.inputs):
                if value:
                    readers.setdefault(value.node, []).append((node, position))
        return readers

    @cached_property
    def quantization_parameters(self) -> set[Node]:
        return {
            part.node
            for entry in self.entries
            if can_be_quantized(entry.tensor.dtype)
            for part in self._parameters_of(entry)
            if part.node and part.node is not entry.node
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
        return [(node, norm) for node in self.model.nodes if isinstance(norm := node.behaviour, BatchNorm)]

    @cached_property
    def parts_in_norms(self) -> dict[Entry | None, set[Part]]:
        parts: dict[Entry | None, set[Part]] = {}
        for _, norm in self.norms:
            for part, value in norm.vectors.items():
                parts.setdefault(self.entry_behind(value), set()).add(part)
        return parts

    def entry_behind(self, value: Value) -> Entry | None:
        constant = origin_of(value).constant
        return self.entry_of.get(constant) if constant else None

    def bias_for(self, kernel: Entry) -> Entry | None:
        return next(filter(None, (self.biases.get(use.node) for use in kernel.kernel_in)), None)
