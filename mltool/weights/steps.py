"""The scales and shifts by constants that stand right before and after a linear op."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from mltool.arrays.boxes import Shape
from mltool.formulas.arithmetic import Applied, combine
from mltool.formulas.expr import Expr
from mltool.formulas.moves import reshape
from mltool.model.graph import Node
from mltool.model.semantics import Arithmetic, BatchNorm, Linear, Part, Passthrough, Plain
from mltool.support.lazy import np
from mltool.weights.evaluation import Evaluated, Place
from mltool.weights.inventory import Inventory, Weight
from mltool.weights.uses import WeightUse

_MOST_STEPS = 6
_MOST_CHANNELS = 1 << 20
_QUANTIZATION_SLACK = 0.01  # A share of the largest magnitude.


class Term(NamedTuple):
    """One of + - * / with a number, or with a number for each channel."""

    symbol: str
    expr: Expr
    weights: tuple[Weight, ...]
    places: frozenset[Place] = frozenset()

    @classmethod
    def of(cls, symbol: str, found: Evaluated, inventory: Inventory) -> Term:
        weights = (weight for weight in inventory.weights_in(found.expr) if weight.is_parameter)
        return cls(symbol, found.expr, tuple(weights), found.places)

    @property
    def is_scale(self) -> bool:
        return self.symbol in "*/"


class Step(NamedTuple):
    """What one node does. A batch norm has three terms, or two if it has no beta."""

    terms: tuple[Term, ...]
    note: str = ""
    read_at: frozenset[Place] = frozenset()  # Of a step before the op: the one reader of its result that was followed.
    axes_after: int | None = None  # Where a vector is broadcast: how many axes come after the one that it runs along.

    @property
    def is_norm(self) -> bool:
        return len(self.terms) > 1

    @property
    def only_shifts(self) -> bool:
        return not any(term.is_scale for term in self.terms)

    @property
    def only_scales(self) -> bool:
        return all(term.is_scale for term in self.terms)

    @property
    def is_one_factor(self) -> bool:
        return self.terms[0].is_scale and self.terms[0].expr.elements == 1

    @property
    def _main_term(self) -> Term:
        """Its only term or, of a norm, the scale."""
        if self.is_norm:
            return self.terms[1]
        return self.terms[0]

    def equals(self, other: Step) -> bool:
        """Whether both do the same, within what quantizing may have changed. `/ 2` equals `* 0.5`."""
        if self.is_norm and other.is_norm:
            return True
        own, theirs = self._main_term, other._main_term
        if (own.is_scale, own.expr.elements) != (theirs.is_scale, theirs.expr.elements):
            return False
        first, second = (term.expr.array().reshape(-1).astype(np.float64) for term in (own, theirs))
        with np.errstate(all="ignore"):
            if own.symbol != theirs.symbol:
                second = 1 / second if own.is_scale else -second
            return bool(first.any() and np.abs(first - second).max() <= _QUANTIZATION_SLACK * np.abs(first).max())


def norm_terms(vectors: dict[Part, Term], epsilon: float) -> tuple[Term, ...]:
    """The terms of (x - mean) * (gamma / sqrt(variance + epsilon)) + beta."""
    flat = {part: term._replace(expr=reshape(term.expr, (-1,))) for part, term in vectors.items()}
    sources = [flat["variance"]]
    gamma: Expr | int = 1
    if "scale" in flat:
        sources.insert(0, flat["scale"])
        gamma = flat["scale"].expr
    factor = combine("/", gamma, Applied("sqrt", combine("+", flat["variance"].expr, epsilon)))
    weights = tuple(dict.fromkeys(weight for term in sources for weight in term.weights))
    scale = Term("*", factor, weights, frozenset().union(*(term.places for term in sources)))
    terms = [flat["mean"]._replace(symbol="-"), scale]
    if "bias" in flat:
        terms.append(flat["bias"]._replace(symbol="+"))
    return tuple(terms)


def norm_step(inventory: Inventory, node: Node, norm: BatchNorm) -> Step | None:
    vectors: dict[Part, Term] = {}
    for position, part in norm.parts.items():
        if found := inventory.evaluator.at(node, position):
            vectors[part] = Term("+", found.expr, tuple(inventory.weights_in(found.expr)), found.places)
        elif node.input(position):
            return None
    sizes = {term.expr.elements for term in vectors.values()}
    if len(sizes) != 1 or not {"mean", "variance"} <= vectors.keys() or not all(map(_is_real, vectors.values())):
        return None
    return Step(norm_terms(vectors, norm.epsilon), f"folded with {node.name} (epsilon {norm.epsilon:.6g})")


def _is_real(term: Term) -> bool:
    is_small = term.expr.elements <= _MOST_CHANNELS
    return is_small and all(leaf.dtype.is_real and not leaf.tensor.storage.fault for leaf in term.expr.leaves())


def _term_at(inventory: Inventory, node: Node, position: int, symbol: str) -> Term | None:
    """None unless the node reads real constants at this position."""
    found = inventory.evaluator.at(node, position)
    if found is None:
        return None
    term = Term.of(symbol, found, inventory)
    if not _is_real(term):
        return None
    return term


def _step_at(inventory: Inventory, node: Node, position: int) -> Step | None:
    """What the node does to the value that it reads at this position."""
    behaviour = inventory.flow.behaviour(node)
    if isinstance(behaviour, BatchNorm) and position == behaviour.data:
        return norm_step(inventory, node, behaviour)
    if not isinstance(behaviour, Arithmetic) or position not in behaviour.operands:
        return None
    left, right = behaviour.operands
    if position == right and behaviour.symbol in "-/":
        return None  # c - x is no shift, and c / x is no scale.
    other = right if position == left else left
    term = _term_at(inventory, node, other, behaviour.symbol)
    if term is None:
        return None
    if not behaviour.broadcasts:
        return Step((term,))
    return Step((term,), axes_after=axes_after_the_long_one(term.expr.shape))


def _steps_at(inventory: Inventory, node: Node, position: int, *, whole: bool) -> list[Step]:
    """The node's steps, first to last.

    With `whole`, there are none unless they are all that the node does. Without it they may be only how the node ends,
    as a layer norm ends with its scale and its bias.
    """
    behaviour = inventory.flow.behaviour(node)
    if isinstance(behaviour, Linear):
        if whole:
            return []
        return _own_bias(inventory, node, behaviour)
    if not isinstance(behaviour, Plain):
        if step := _step_at(inventory, node, position):
            return [step]
        return []
    if position or not behaviour.ends_with_its_parts or (whole and not behaviour.is_only_its_parts):
        return []
    steps = []
    for at, part in sorted(behaviour.parts.items(), key=lambda each: each[1] != "scale"):  # The scale comes first.
        symbol = "*" if part == "scale" else "+"
        term = _term_at(inventory, node, at, symbol)
        if term is None:
            return []
        steps.append(Step((term,), axes_after=axes_after_the_long_one(term.expr.shape)))
    return steps


def _own_bias(inventory: Inventory, node: Node, op: Linear) -> list[Step]:
    """A dense layer's last step. TFLite moves it into the bias of a dense layer that comes right after."""
    if op.kind != "matrix" or op.activated or op.sublayers or op.beta != 1 or len(op.biases) != 1:
        return []
    term = _term_at(inventory, node, op.biases[0], "+")
    if term is None or len(term.expr.shape) != 1:
        return []
    return [Step((term,), axes_after=0)]


def axes_after_the_long_one(shape: Shape) -> int | None:
    """2 for [64, 1, 1], and 0 for [1, 64]. None unless just one axis is longer than 1."""
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    if len(long_axes) != 1:
        return None
    return len(shape) - 1 - long_axes[0]


class _Channels:
    """Follows the axis of a linear op's channels through transposes, by the number of axes that come after it."""

    def __init__(self, inventory: Inventory, op: Node) -> None:
        self._flow = inventory.flow
        behaviour = self._flow.behaviour(op)
        kernel = inventory.kernels.get(op)
        self._after: int | None = None  # None where it is not known.
        if isinstance(behaviour, Linear) and kernel and kernel.kernel_uses[0].position:
            if behaviour.kind == "matrix" or behaviour.channels_last:
                self._after = 0
            elif kernel.axes:
                self._after = len(kernel.shape) - 2  # The spatial axes follow the channels.

    def passes(self, nodes: Iterable[Node], *, backwards: bool = False) -> None:
        for step in map(self._flow.behaviour, nodes):
            if self._after is None or not isinstance(step, Passthrough):
                continue
            order = step.permutation
            if step.reshapes or (order and self._after >= len(order)):
                self._after = None
            elif order:
                axis = len(order) - 1 - self._after
                moved_to = order[axis] if backwards else order.index(axis)
                self._after = len(order) - 1 - moved_to

    def suit(self, step: Step) -> bool:
        """False only if the step's vector is known to run along another axis."""
        return None in (self._after, step.axes_after) or self._after == step.axes_after


def _changes_nothing(step: Step) -> bool:
    term = step.terms[0]
    if term.weights or term.expr.elements != 1:
        return False
    neutral = 1 if term.is_scale else 0
    return math.isclose(term.expr.array().item(), neutral)


def steps_after(inventory: Inventory, kernel: WeightUse, *, past_scales: bool = False) -> list[Step]:
    """As long as nothing else reads the result. `past_scales` goes on past a factor that is computed at run time."""
    if kernel.linear and kernel.linear.activated:
        return []
    flow = inventory.flow
    node = kernel.node
    steps = []
    channels = _Channels(inventory, kernel.node)
    for _ in range(_MOST_STEPS):
        readers = [each for each in flow.readings.get(node, ()) if not flow.reads_only_the_shape(each)]
        if len(readers) != 1 or node in flow.results:
            break
        node, position, via = readers[0]
        channels.passes(via)
        behaviour = flow.behaviour(node)
        own_steps = _steps_at(inventory, node, position, whole=True)
        if own_steps and all(map(channels.suit, own_steps)):
            steps += own_steps
        elif behaviour == Plain(moves_pixels=True) and not position:
            continue  # TensorFlow does a dilated convolution as a plain one on rearranged pixels.
        elif not (past_scales and isinstance(behaviour, Arithmetic) and behaviour.symbol == "*"):
            break
    return [step for step in steps if not _changes_nothing(step)]


def steps_before(inventory: Inventory, kernel: WeightUse) -> list[Step]:
    """The nearest first."""
    flow = inventory.flow
    channels = _Channels(inventory, kernel.node)
    is_padded = False
    steps: list[Step] = []
    reader, position = kernel.node, 0
    if kernel.linear:
        position = kernel.linear.data
    for _ in range(_MOST_STEPS):
        value = reader.input(position)
        if value is None:
            break
        *via, node = (each.node for each in flow.steps_back(value))
        channels.passes(via, backwards=True)
        behaviour = flow.behaviour(node)
        if behaviour == Plain(pads=True):
            reader, position = node, 0
            is_padded = True
            continue
        varying = [at for at, given in enumerate(node.inputs) if given and not flow.is_constant(given)]
        if len(varying) != 1:
            break
        own_steps = _steps_at(inventory, node, varying[0], whole=False)
        if not own_steps or not all(map(channels.suit, own_steps)):
            break
        for step in reversed(own_steps):
            if _changes_nothing(step) or (step.only_shifts and not step.terms[0].expr.array().any()):
                continue
            if is_padded and not step.only_scales:
                return steps  # The padding is not shifted, so a shift before it cannot be folded.
            steps.append(step._replace(read_at=frozenset([(reader, position)])))
        if isinstance(behaviour, Linear) or (isinstance(behaviour, Plain) and not behaviour.is_only_its_parts):
            break  # What it does before those steps is no scale or shift.
        reader, position = node, varying[0]
    return steps
