"""The constants of one model, with what their graph and their names say about them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

from mltool.arrays import dtypes
from mltool.arrays.boxes import Shape
from mltool.arrays.quantization import can_be_quantized
from mltool.arrays.tensor import Tensor
from mltool.errors import ModelError
from mltool.formulas.expr import Expr, Stored
from mltool.model.graph import Constant, Graph, Node
from mltool.model.metadata import MetadataValue
from mltool.model.model import Model
from mltool.model.quantized_layers import QuantizedLayer
from mltool.model.semantics import (
    Arithmetic,
    Behaviour,
    Linear,
    Part,
    Passthrough,
    Plain,
    Scope,
    scope_of,
)
from mltool.weights import names
from mltool.weights.evaluation import Evaluator
from mltool.weights.flow import Flow, Reading
from mltool.weights.uses import Axes, LayerOp, WeightUse, agreed

_MOST_LABELS_FOR_A_SCOPE = 8
_SCALE_ROLES = ("_scale", "_zero_point", "scales", "zero_points", "_zp", "_quant")


class Weight:
    """One constant of a model, with its uses. It may be a mere shape or scale: see `is_parameter`."""

    def __init__(self, inventory: Inventory, constant: Constant) -> None:
        self.inventory, self.constant, self.name = inventory, constant, constant.name
        graph = constant.node.graph
        self.is_a_setting_of_a_layer = constant.node.row in graph.literal_rows  # Such as the mean in a Keras config.
        self.is_variable = graph.holds_variables and not self.is_a_setting_of_a_layer
        self.fault: ModelError | None = None  # Of its scales.
        may_be_quantized = can_be_quantized(constant.dtype) or constant.layer
        quantization = None
        if may_be_quantized and constant.name not in inventory.as_stored:
            try:
                quantization = constant.require_quantization()
            except ModelError as error:
                self.fault = error
        self.stored = Stored(constant, quantization, literal=constant.elements == 1 and not self.is_variable)
        self.shape, self.elements = self.stored.shape, self.stored.tensor.elements

    def __repr__(self) -> str:
        return f"<Weight {self.name!r}>"

    @property
    def own_names(self) -> tuple[str, ...]:
        return self.constant.own_names

    @property
    def graph_name(self) -> str:
        return self.constant.node.graph.name

    @property
    def long_axes(self) -> int:
        return sum(size > 1 for size in self.shape)

    @cached_property
    def all_uses(self) -> Sequence[WeightUse]:
        flow = self.inventory.flow
        readings = flow.readings.get(self.constant.node, ())
        return [self._use(flow, each) for each in readings if not flow.semantics.hides_its_uses(each.node)]

    def _use(self, flow: Flow, reading: Reading) -> WeightUse:
        order: Shape | None = tuple(range(len(self.shape)))
        for step in map(flow.behaviour, reading.via):
            order = _passed(order, step)
        behaviour = flow.behaviour(reading.node)
        if isinstance(behaviour, Linear):
            behaviour = behaviour.sublayers.get(reading.position, behaviour)
        return WeightUse(*reading, behaviour, order, reading.node in flow.constant_valued)

    @cached_property
    def uses(self) -> Sequence[WeightUse]:
        """Without those that take it as a size or a setting."""
        return [use for use in self.all_uses if not use.is_setting]

    @property
    def is_read(self) -> bool | None:
        """None where the model does not tell: in a weights file, or for a variable that no node stands for."""
        flow, node = self.inventory.flow, self.constant.node
        if node not in self.inventory.variables_in_graphs and not self.inventory.computes(node.graph):
            return None
        return bool(flow.readings.get(node)) or node in flow.results

    @cached_property
    def site_labels(self) -> list[str]:
        """The names of the nodes that compute with it."""
        semantics = self.inventory.model.semantics
        labels = []
        for use in self.uses:
            if use.sublayer:
                labels.append("/".join((*semantics.scope(use.node), use.sublayer.own_name, use.node.op)))
            else:
                labels += semantics.labels(use.node)
        return list(dict.fromkeys(labels))

    @cached_property
    def labels(self) -> list[str]:
        """Names that may tell which layer it belongs to."""
        passed = self.inventory.labels_of([self.constant.node, *(node for use in self.uses for node in use.via)])
        return list(dict.fromkeys([*self.constant.aliases, *self.name.split(";"), *passed, *self.site_labels]))

    @cached_property
    def scope(self) -> Scope:
        """The module that it most likely belongs to."""
        if not names.is_generated(self.name) and (own := scope_of(self.own_names[0])):
            return own
        last_labels = self.site_labels[-_MOST_LABELS_FOR_A_SCOPE:]
        return next(filter(None, map(scope_of, reversed(last_labels))), ())

    @cached_property
    def kernel_uses(self) -> list[WeightUse]:
        return [use for use in self.uses if use.linear]

    @cached_property
    def axes(self) -> Axes | None:
        """What its consumers say each axis is, if they say it and agree."""
        return agreed(use.axes for use in self.kernel_uses)

    @cached_property
    def linear(self) -> Linear | None:
        """The kind of op that it is the kernel of, if there is just one."""
        kinds = {use.linear.kind: use.linear for use in self.kernel_uses if use.linear and not use.is_inner}
        if len(kinds) != 1:
            return None
        return next(iter(kinds.values()))

    @cached_property
    def bias_of(self) -> list[Node]:
        """The linear ops that it is the bias of."""
        flow = self.inventory.flow
        uses = self.uses
        if self.long_axes > 1:
            uses = self._own_bias_uses()
        found = []
        for node, position, _, behaviour, _, is_inner in uses:
            if isinstance(behaviour, Linear) and position in behaviour.biases:
                found.append(node)
            elif isinstance(behaviour, Plain) and position in behaviour.biases:
                found += filter(None, (flow.linear_behind(node.input(at)) for at in (0, 1) if at != position))
            elif isinstance(behaviour, Arithmetic) and behaviour.symbol == "+" and not is_inner:
                others = (node.input(at) for at in behaviour.operands if at != position)
                found += filter(None, map(flow.linear_behind, others))
        return found

    def _own_bias_uses(self) -> list[WeightUse]:
        """A matrix that is added to a product is a mask or a table, unless its name or the op says otherwise."""
        is_named = names.part_in_name(self.own_names[0]) == "bias"
        return [use for use in self.uses if is_named or not isinstance(use.behaviour, Arithmetic)]

    @property
    def biased_layers(self) -> list[LayerOp]:
        """As `bias_of`, but with the sublayer in place of a node that has some."""
        sublayers = {use.node: use.sublayer for use in self.uses}
        return [sublayers.get(node) or node for node in self.bias_of]

    @property
    def layers(self) -> list[LayerOp]:
        """The ops whose kernel, bias or norm vector it is."""
        return [*self.biased_layers, *(use.layer for use in self.uses if use.linear or use.is_in_a_norm)]

    @cached_property
    def stated_part(self) -> Part | None:
        """What its consumers take it for, if they agree."""
        return agreed(use.part for use in self.uses)

    @property
    def part(self) -> Part | None:
        return self.stated_part or names.part_in_name(self.own_names[0])

    @cached_property
    def is_scale(self) -> bool:
        """A scale or a zero point that is in use."""
        if self.constant in self.inventory.scales:
            return True
        if self.long_axes > 1 or not self.all_uses:
            return False
        return all(_takes_a_scale(use) for use in self.all_uses)

    @property
    def quantization_kind(self) -> Hashable | None:
        """The kind of quantization, if it is a scale or the like of a layer in a weights file."""
        codes = self.inventory.codes_of_part.get(self.name)
        if codes is None:
            return None
        if found := codes.stored.quantization:
            return found.layout, found.codes.dtype, found.blocks, found.stores_zero_points, bool(found.groups)
        return codes  # It cannot be decoded, and so is like no other.

    @cached_property
    def holds_reals(self) -> bool:
        """Floats or quantized numbers, but no scale or setting. What cannot be read might be either."""
        dtype = self.constant.dtype
        if not (dtype.is_inexact or dtype not in dtypes.BY_NAME or self.stored.quantization or self.fault):
            return False
        return not self.is_scale and bool(self.uses or not self.all_uses)

    @cached_property
    def is_parameter(self) -> bool:
        """A single number is one only as a variable, or where an op takes it as a kernel, a bias or the like."""
        if not self.holds_reals:
            return False
        if self.constant.storage.fault or self.elements > 1:
            return True
        has_a_part = any(use.part and not use.is_arithmetic for use in self.uses)
        return self.elements == 1 and (self.is_variable or has_a_part or bool(self.shape and self.bias_of))

    @property
    def is_distinctive(self) -> bool:
        """Its values may tell what it is."""
        return self.elements > 1 and self.is_parameter

    @property
    def is_kernel(self) -> bool:
        return self.long_axes > 1 or bool(self.kernel_uses)

    @property
    def is_table(self) -> bool:
        """A model picks some of its rows."""
        if not self.uses:
            is_a_matrix = 1 < len(self.shape) < 4 and math.prod(self.shape[:-2]) == 1
            return is_a_matrix and names.names_a_table(self.own_names[0])
        return any(_picks_rows(use) for use in self.uses)


def _passed(order: Shape | None, step: Behaviour | None) -> Shape | None:
    """The order of the stored axes after one more step on the way to a use. None once a reshape hides it."""
    if order is None or not isinstance(step, Passthrough):
        return order
    if step.reshapes or (step.permutation and len(step.permutation) != len(order)):
        return None
    if step.permutation:
        return tuple(order[axis] for axis in step.permutation)
    return order


def _takes_a_scale(use: WeightUse) -> bool:
    return (use.node.roles[use.position] or "").lower().endswith(_SCALE_ROLES)


def _picks_rows(use: WeightUse) -> bool:
    if isinstance(use.behaviour, Plain):
        return use.position in use.behaviour.tables
    return bool(use.linear and use.linear.kind == "lookup")


class Inventory:
    """The weights of a model, and how they belong together."""

    def __init__(
        self, model: Model, as_stored: frozenset[str] = frozenset(), constants: Sequence[Constant] | None = None
    ) -> None:
        self.model, self.flow = model, Flow(model)
        self.as_stored = as_stored  # The names of codes that are not decoded. Their scales are then weights too.
        if constants is None:
            constants = model.constants
        self.weights = [Weight(self, constant) for constant in constants]

    @cached_property
    def op_counts(self) -> Counter[str]:
        return self.model.op_counts()

    @property
    def has_a_graph(self) -> bool:
        return bool(self.op_counts)

    def computes(self, graph: Graph) -> bool:
        """Whether it has ops, or results. A GraphDef of nothing but constants only stores them."""
        return graph in self._graphs_that_compute

    @cached_property
    def _graphs_that_compute(self) -> set[Graph]:
        with_ops = (graph for graph in self.model.graphs if any(graph.columns.ops))
        return {graph for graph in with_ops if "op" in graph.columns.kinds or graph.outputs}

    @cached_property
    def weight_of(self) -> dict[Tensor, Weight]:
        return {weight.constant: weight for weight in self.weights}

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.flow, lambda constant: self.weight_of[constant].stored)

    @cached_property
    def variables_in_graphs(self) -> set[Node]:
        return {value.node for value in self.flow.variables.values()}

    def settings_named(self, *words: str) -> list[MetadataValue]:
        """Those of config.json, also of a model within it, such as the decoder."""
        return [value for key, value in self._config.items() if key.rpartition(".")[2] in words]

    @cached_property
    def _config(self) -> dict[str, MetadataValue]:
        metadata = self.model.metadata
        return {key: metadata[key] for key in metadata if key.startswith("config.") and key.count(".") < 3}

    def named(self, name: str) -> Weight | None:
        """The one that has this name or alias."""
        found = self.model.constants_named(name)
        if len(found) != 1:
            return None
        return self.weight_of.get(found[0])

    def weights_in(self, expr: Expr) -> list[Weight]:
        found = (self.weight_of.get(leaf.constant) for leaf in expr.leaves())
        return list(dict.fromkeys(filter(None, found)))

    def labels_of(self, nodes: Iterable[Node]) -> list[str]:
        return list(dict.fromkeys(label for node in nodes for label in self.model.semantics.labels(node)))

    @cached_property
    def scales(self) -> set[Tensor]:
        quantized = [(weight.constant, weight.stored.quantization) for weight in self.weights]
        parts = ((constant, part.base or part) for constant, each in quantized if each for part in each.parameters)
        found = {part for constant, part in parts if part is not constant}
        names = [name for graph in self.model.graphs for name in graph.cache_scales]
        names += [name for _, layer in self._layers for name in layer.companions]
        return found.union(map(self.model.constant, names))

    @cached_property
    def _layers(self) -> list[tuple[Weight, QuantizedLayer]]:
        decoded = (weight for weight in self.weights if weight.name not in self.as_stored)
        return [(weight, layer) for weight in decoded if (layer := weight.constant.layer)]

    @cached_property
    def codes_of_part(self) -> dict[str, Weight]:
        """By the name of a scale, a zero point or the like, in a quantized weights file."""
        return {name: weight for weight, layer in self._layers for name in layer.parts.values()}

    @cached_property
    def kernels(self) -> dict[Node, Weight]:
        """By linear op."""
        return {use.node: weight for weight in self.weights if weight.holds_reals for use in weight.kernel_uses}

    @cached_property
    def operands(self) -> dict[Node, set[Weight]]:
        """By linear op, all that it takes where a kernel may be."""
        found = defaultdict(set)
        for weight in self.weights:
            for use in weight.kernel_uses:
                found[use.node].add(weight)
        return found

    @cached_property
    def scale_at(self) -> dict[LayerOp, Weight]:
        """The kernel of each linear op, and the scale of each norm."""
        reals = (weight for weight in self.weights if weight.holds_reals)
        return {use.layer: weight for weight in reals for use in weight.uses if use.part == "scale"}

    @cached_property
    def biases(self) -> dict[LayerOp, Weight]:
        """By linear op, or by norm."""
        found: dict[LayerOp, Weight] = {}
        for weight in (weight for weight in reversed(self.weights) if weight.holds_reals):
            found.update({use.node: weight for use in weight.uses if use.part == "bias" and use.is_in_a_norm})
            if weight.is_parameter:
                found.update(dict.fromkeys(weight.biased_layers, weight))
        # What an op itself reads as its bias comes before what is added later.
        for weight in (weight for weight in self.weights if weight.holds_reals):
            own_uses = (use for use in weight.uses if use.part == "bias" and use.node in weight.bias_of)
            found.update({use.layer: weight for use in own_uses})
        return found

    @cached_property
    def modules(self) -> dict[Scope, dict[str, Weight]]:
        """The weights with names of their own, by scope and last word."""
        modules: dict[Scope, dict[str, Weight]] = defaultdict(dict)
        for weight in self.weights:
            if weight.is_variable or not names.is_generated(weight.name):
                name = weight.own_names[0]
                modules[scope_of(name)].setdefault(names.last_word(name), weight)
        return dict(modules)

    def bias_for(self, scale: Weight) -> Weight | None:
        """The bias of the layer that has this kernel or scale."""
        layers = (use.layer for use in scale.uses if use.part == "scale")
        if found := next(filter(None, map(self.biases.get, layers)), None):
            return found
        if scale.uses or names.part_in_name(scale.own_names[0]) != "scale":
            return None
        return self.bias_in(scope_of(scale.own_names[0]))

    def scale_for(self, bias: Weight) -> Weight | None:
        """The kernel or scale of the layer that has this bias."""
        if bias.uses:
            layers = bias.biased_layers or [use.layer for use in bias.uses if use.part == "bias" and use.is_in_a_norm]
            return next(filter(None, map(self.scale_at.get, layers)), None)
        if names.part_in_name(bias.own_names[0]) != "bias":
            return None
        return self._part_in(scope_of(bias.own_names[0]), "scale")

    def bias_in(self, scope: Scope) -> Weight | None:
        return self._part_in(scope, "bias")

    def _part_in(self, scope: Scope, part: Part) -> Weight | None:
        found = [weight for word, weight in self.modules.get(scope, {}).items() if names.part_in_name(word) == part]
        if len(found) != 1:
            return None
        return found[0]
