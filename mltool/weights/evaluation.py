"""What a graph computes from constants alone, as formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from mltool.errors import ModelError
from mltool.formulas.expr import Expr, FormulaError, Stored
from mltool.model.graph import Constant, Node, Value
from mltool.model.semantics import Passthrough
from mltool.weights.flow import Flow

Place: TypeAlias = tuple[Node, int]  # A node, and the position of one of its inputs.

_MOST_STEPS = 400
_DEEPEST = 60
_LARGEST_RESULT = 1 << 32
# What a computation raises where a node's inputs or attributes are not what its op calls for.
_MALFORMED = (FormulaError, ModelError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


class Evaluated(NamedTuple):
    """A formula, and the inputs of nodes that went into it."""

    expr: Expr
    places: frozenset[Place]


class Evaluator:
    """Each value is worked out once. One that needs an op which the format does not know is None."""

    def __init__(self, flow: Flow, stored: Callable[[Constant], Stored]) -> None:
        self._flow, self._stored = flow, stored
        self._known: dict[Value, Evaluated | None] = {}

    def at(self, node: Node, position: int) -> Evaluated | None:
        """What a node reads at this position. That input is among the places of the result."""
        value = node.input(position)
        if not value or not self._flow.is_constant(value):
            return None
        found = self._of(value, 0)
        if found is None:
            return None
        return Evaluated(found.expr, found.places | {(node, position)})

    def _of(self, value: Value, depth: int) -> Evaluated | None:
        if depth > _DEEPEST:
            return None
        if value not in self._known:
            self._known[value] = None  # A cycle ends here.
            try:
                found = self._evaluate(value, depth)
            except _MALFORMED:
                return None
            if found and found.expr.size <= _MOST_STEPS and 0 < found.expr.elements <= _LARGEST_RESULT:
                self._known[value] = found
        return self._known[value]

    def _evaluate(self, value: Value, depth: int) -> Evaluated | None:
        bound = self._flow.bound(value)
        if bound != value:
            return self._of(bound, depth + 1)
        node = value.node
        if node.constant:
            return Evaluated(self._stored(node.constant), frozenset())
        behaviour = self._flow.behaviour(node)
        compute = self._flow.semantics.computation(node)
        if compute is None:  # Only an op that hands its input on as it is can still be followed.
            if not isinstance(behaviour, Passthrough):
                return None
            source = node.input(behaviour.source)
            if source is None or behaviour.reshapes or behaviour.permutation:
                return None
            return self._of(source, depth + 1)
        operands = [given and self._of(given, depth + 1) for given in node.inputs]  # None for an omitted input.
        if any(given and not operand for given, operand in zip(node.inputs, operands, strict=True)):
            return None
        places = {(node, position) for position in range(len(operands))}
        places.update(*(operand.places for operand in operands if operand))
        exprs = [operand.expr if operand else None for operand in operands]
        return Evaluated(compute(value, exprs), frozenset(places))
