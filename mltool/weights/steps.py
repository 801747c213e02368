"""The scales and shifts by constants that stand right before and after a linear op."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from mltool.arrays.boxes import Shape
from mltool.formulas.arithmetic import Applied, combine
from mltool.formulas.expr import Expr
from mltool.formulas.moves import reshape
from mltool.lazy import np
from mltool.model.graph import Node
from mltool.model.semantics import Arithmetic, BatchNorm, Linear, Part, Passthrough, Plain
from mltool.weights.evaluation import Evaluated, Place
from mltool.weights.inventory import Inventory, Weight

_MOST_STEPS = 6
_MOST_CHANNELS = 1 << 20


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

    def equals(self, other: Step) -> bool:
        """Within what quantizing it may have changed."""
        if self.is_norm and other.is_norm:
            return True
        own, theirs = (step.terms[step.is_norm] for step in (self, other))  # Of a norm, the scale.
        if (own.is_scale, own.expr.elements) != (theirs.is_scale, theirs.expr.elements):
            return False
        first, second = (term.expr.array().reshape(-1).astype(np.float64) for term in (own, theirs))
        with np.errstate(all="ignore"):
            if own.symbol != theirs.symbol:
                second = 1 / second if own.is_scale else -second
            return bool(first.any() and np.abs(first - second).max() <= 0.01 * np.abs(first).max())


def norm_terms(vectors: dict[Part, Term], epsilon: float) -> tuple[Term, ...]:
    """Less the mean, times the scale, plus beta."""
    flat = {part: term._replace(expr=reshape(term.expr, (-1,))) for part, term in vectors.items()}
    variance, gamma = flat["variance"], flat.get("scale")
    factor = combine("/", gamma.expr if gamma else 1, Applied("sqrt", combine("+", variance.expr, epsilon)))
    sources = [gamma, variance] if gamma else [variance]
    weights = tuple(dict.fromkeys(weight for term in sources for weight in term.weights))
    scale = Term("*", factor, weights, frozenset().union(*(term.places for term in sources)))
    beta = [flat["bias"]._replace(symbol="+")] if "bias" in flat else []
    return flat["mean"]._replace(symbol="-"), scale, *beta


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


def _step_at(inventory: Inventory, node: Node, position: int) -> Step | None:
    """What the node does to the value that it reads at this position."""
    behaviour = inventory.flow.behaviour(node)
    if isinstance(behaviour, BatchNorm):
        return norm_step(inventory, node, behaviour) if position == behaviour.data else None
    if not isinstance(behaviour, Arithmetic) or position not in behaviour.operands:
        return None
    left, right = behaviour.operands
    if position == right and behaviour.symbol in "-/":
        return None
    found = inventory.evaluator.at(node, right if position == left else left)
    term = found and Term.of(behaviour.symbol, found, inventory)
    if not term or not _is_real(term):
        return None
    return Step((term,), axes_after=axes_after_the_long_one(term.expr.shape) if behaviour.broadcasts else None)


def axes_after_the_long_one(shape: Shape) -> int | None:
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    return len(shape) - 1 - long_axes[0] if len(long_axes) == 1 else None


class _Channels:
    """Follows the axis of a linear op's channels through transposes, by the number of axes that come after it."""

    def __init__(self, inventory: Inventory, op: Node) -> None:
        self._flow = inventory.flow
        behaviour, kernel = self._flow.behaviour(op), inventory.kernels.get(op)
        self._after: int | None = None
        if isinstance(behaviour, Linear) and kernel and kernel.kernel_uses[0].position:
            is_last = behaviour.kind == "matrix" or behaviour.channels_last
            self._after = 0 if is_last else len(kernel.shape) - 2 if kernel.axes else None

    def passes(self, nodes: Iterable[Node], *, backwards: bool = False) -> None:
        for step in map(self._flow.behaviour, nodes):
            if self._after is None or not isinstance(step, Passthrough):
                continue
            if step.reshapes or self._after >= len(step.permutation or [0] * (self._after + 1)):
                self._after = None
            elif order := step.permutation:
                axis = len(order) - 1 - self._after
                self._after = len(order) - 1 - (order[axis] if backwards else order.index(axis))

    def suit(self, step: Step) -> bool:
        return None in (self._after, step.axes_after) or self._after == step.axes_after


def _changes_nothing(step: Step) -> bool:
    term = step.terms[0]
    return not term.weights and term.expr.elements == 1 and math.isclose(term.expr.array().item(), term.is_scale)


def steps_after(inventory: Inventory, op: Node, *, past_scales: bool = False) -> list[Step]:
    """As long as nothing else reads the result. `past_scales` goes on past a factor that is computed at run time."""
    if isinstance(linear := inventory.flow.behaviour(op), Linear) and linear.activated:
        return []
    flow, node, steps = inventory.flow, op, []
    channels = _Channels(inventory, op)
    for _ in range(_MOST_STEPS):
        readers = [each for each in flow.readings.get(node, ()) if not flow.reads_only_the_shape(each)]
        if len(readers) != 1 or node in flow.results:
            break
        node, position, via = readers[0]
        channels.passes(via)
        behaviour = flow.behaviour(node)
        if (step := _step_at(inventory, node, position)) and channels.suit(step):
            steps.append(step)
        elif behaviour == Plain(moves_pixels=True) and not position:
            continue  # TensorFlow does a dilated convolution as a plain one on rearranged pixels.
        elif not (past_scales and isinstance(behaviour, Arithmetic) and behaviour.symbol == "*"):
            break
    return [step for step in steps if not _changes_nothing(step)]


def steps_before(inventory: Inventory, op: Node) -> list[Step]:
    """The nearest first."""
    flow, channels, is_padded = inventory.flow, _Channels(inventory, op), False
    steps: list[Step] = []
    behaviour = flow.behaviour(op)
    reader = op, behaviour.data if isinstance(behaviour, Linear) else 0
    for _ in range(_MOST_STEPS):
        if (value := reader[0].input(reader[1])) is None:
            break
        *via, node = (each.node for each in flow.steps_back(value))
        channels.passes(via, backwards=True)
        if flow.behaviour(node) == Plain(pads=True):
            reader, is_padded = (node, 0), True
            continue
        varying = [at for at, given in enumerate(node.inputs) if given and not flow.is_constant(given)]
        step = _step_at(inventory, node, varying[0]) if len(varying) == 1 else None
        if step is None or not channels.suit(step):
            break
        if not _changes_nothing(step) and not (step.only_shifts and not step.terms[0].expr.array().any()):
            if is_padded and not step.only_scales:
                break
            steps.append(step._replace(read_at=frozenset([reader])))
        reader = node, varying[0]
    return steps
